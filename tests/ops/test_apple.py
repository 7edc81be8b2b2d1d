"""Prediction asks nothing of an Apple GPU that torch lacks there, or is known to get wrong.

Meta tensors stand in for its own: they take a GPU's paths, and have real strides.
"""

import math
from contextlib import nullcontext
from importlib.resources import files

import pytest
import torch
import yaml
from support import PHOTO, TINY, assert_same
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mask2camouflage import Predictor
from mask2camouflage.inference import pipeline
from mask2camouflage.inspection.subject import Subject
from mask2camouflage.modeling.fast.forms import fast_form
from mask2camouflage.modeling.fast.precision import precision_name
from mask2camouflage.ops.apple import safely_on

MPS, META = torch.device("mps"), torch.device("meta")
LAYOUT_MATTERS = ("convolution", "batch_norm", "group_norm", "pool", "upsample", "embedding_bag")
RESNET = ["MODEL.TRUNK.NAME", "test_resnet", "MODEL.VIEWS.WIDTH", 8]
CLASSES = ["MODEL.CLASSES", [[1, "a"], [2, "b"]], "MODEL.MASK2CAMOUFLAGE.CLASS_READER", True]
ONE_BLOCK = ["MODEL.TRUNK.BLOCKS", [1], "INPUT.SQUARE_SIZE", 112, "MODEL.WEIGHTS", ""]
PYRAMID = ["MODEL.TRUNK.NAME", "test_vit", "MODEL.TRUNK.BLOCKS", [1], "MODEL.STANET.PIXELS", True]
PYRAMID += ["MODEL.PYRAMID.CHANNELS", [8, 16, 16, 24], "INPUT.SQUARE_SIZE", 64]
MODELS = {
    "R50": (TINY, []),
    "DINOv2": ("dinov2_small", [*ONE_BLOCK, *CLASSES]),
    "STANet": ("stanet/R18_reduced", [*RESNET, "INPUT.SQUARE_SIZE", 64]),
    "STANet on a ViT": ("stanet/R18_reduced", PYRAMID),
}


@pytest.fixture(scope="module")
def on_mps():
    """The operators with a kernel for it, by the table that torch's dispatcher is made from."""
    text = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text()
    entries = {x["func"].partition("(")[0]: x for x in yaml.load(text, yaml.CSafeLoader)}

    def runs(entry):
        keys = {key.strip() for keys in entry.get("dispatch", ()) for key in keys.split(",")}
        if any(key == "MPS" or key.startswith("Composite") for key in keys):
            return True
        delegate = entry.get("structured_delegate")
        return runs(entries[delegate]) if delegate else not keys

    return {name for name, entry in entries.items() if runs(entry)}


class Faults(TorchDispatchMode):
    def __init__(self, on_mps):
        super().__init__()
        self.on_mps, self.found, self.seen = on_mps, set(), set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        inputs = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor) and x.is_meta]
        outputs = [x for x in tree_leaves(result) if isinstance(x, Tensor) and x.is_meta]
        if not inputs + outputs:
            return result
        self.seen.add(name := operator.name().removeprefix("aten::"))
        strided = any(x.storage_offset() or not x.is_contiguous() for x in inputs)
        faults = {
            "has no kernel": name not in self.on_mps,
            "is in float64": any(x.dtype == torch.float64 for x in inputs + outputs),
            "reads a view": strided and any(word in name for word in LAYOUT_MATTERS),
            # pytorch/pytorch#96056 and #190064
            "pools unevenly": "adaptive" in name
            and any(side % n for side, n in zip(args[0].shape[2:], args[1], strict=False)),
            # pytorch/pytorch#194922
            "pads large frames": name == "constant_pad_nd"
            and args[0].ndim > 4
            and math.prod(args[0].shape[-2:]) >= 2**16,
        }
        self.found |= {f"{name} {fault}" for fault, present in faults.items() if present}
        return result


@pytest.fixture(autouse=True)
def meta_has_no_autocast(monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())


def watch(model, options, on_mps, guard):
    subject = Subject.named(model, None, options)
    network = subject.untrained().to(META)
    steps = pipeline.Pipeline(subject.cfg, network.size_divisibility)
    images, valid = subject.first_look(network, PHOTO[:25])
    padded = images.shape[2:]
    with torch.no_grad(), Faults(on_mps) as faults, guard:
        network = fast_form(network, subject.cfg.TEST.PRECISION)
        batch = steps.normalise([torch.zeros(3, *valid, dtype=torch.uint8)] * 2, padded, META)
        steps.postprocess.score(network(batch), padded, valid, (25, 64))
    return faults


@pytest.mark.parametrize("name", MODELS)
def test_every_operator_is_sound_there(name, on_mps):
    faults = watch(*MODELS[name], on_mps, safely_on(MPS))
    assert "convolution" in faults.seen and not faults.found


def test_the_watch_sees_faults(on_mps):
    x = torch.ones(1, 4, 3, 3, device=META)
    with Faults(on_mps) as faults:
        torch.nn.functional.adaptive_max_pool2d(x[:, 1:], 2).double()
        torch.linalg.eig(x)
    kinds = {fault.partition(" ")[2] for fault in faults.found}
    assert kinds == {"has no kernel", "is in float64", "reads a view", "pools unevenly"}


def test_plain_layouts_change_no_result(tiny_weights, predictor, monkeypatch):
    expected, devices = predictor(PHOTO), []
    monkeypatch.setattr(pipeline, "safely_on", lambda x: devices.append(x) or safely_on(MPS))
    assert_same(Predictor(tiny_weights, device="cpu")(PHOTO), expected)
    assert devices


def test_attention_gets_plain_heads():
    class Layouts(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if "attention" in operator.name():
                plain.extend(x.is_contiguous() for x in args[:3])
            return operator(*args, **(kwargs or {}))

    plain, heads = [], torch.randn(2, 3, 4, 8).transpose(1, 2)
    with Layouts(), safely_on(MPS):
        torch.nn.functional.scaled_dot_product_attention(heads, heads, value=heads)
    assert plain == [True] * 3


def test_it_runs_in_float32():
    assert {precision_name(precision, MPS) for precision in ("auto", "int8")} == {"float32"}
