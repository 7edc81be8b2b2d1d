"""The forms that run off the CPU. Meta tensors take those paths, and hold no numbers to read."""

from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from support import TINY, randomise
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mask2camouflage.config import prediction_config, read_config
from mask2camouflage.config.zoo import find_config
from mask2camouflage.modeling.build import build_network
from mask2camouflage.modeling.fast.forms import fast_form

OP = "MODEL.MASK2CAMOUFLAGE.DEFORMABLE_OP"
SMALL_TRUNK = ["MODEL.TRUNK.NAME", "test_resnet"]
NETWORKS = {
    "portable": (TINY, [OP, "portable"]),
    "triton": (TINY, [OP, "triton"]),
    "paper": ("R50_paper", [*SMALL_TRUNK, "MODEL.MASK2CAMOUFLAGE.ENCODER_LAYERS", 1]),
    "stanet": ("stanet/R18_reduced", SMALL_TRUNK),
    "pyramid": ("stanet/dinov2_small", ["MODEL.TRUNK.BLOCKS", [1]]),
    "dinov2": (
        "dinov2_small",
        [
            *("MODEL.TRUNK.BLOCKS", [1, 2], "MODEL.TRUNK.TUNED_BLOCKS", 1),
            *("MODEL.CLASSES", [[1, "moth"], [2, "owl"]]),
            *("MODEL.MASK2CAMOUFLAGE.CLASS_READER", True),
        ],
    ),
}


def network_of(name, options):
    options = ["MODEL.TRUNK.PRETRAINED", False, *options]
    return build_network(prediction_config(read_config(find_config(name)), options))


class NoHostData(TorchFunctionMode):
    """Given the meta device, these would skip the copy that a GPU needs."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        makers = (torch.tensor, torch.as_tensor, torch.asarray, torch.Tensor.new_tensor)
        assert function not in makers, "made on the host"
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else args[1:2]
            assert not any(isinstance(x, list) for x in index), "made on the host"
        return function(*args, **(kwargs or {}))


class OnDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)]
        assert all(x.is_meta for x in tensors if x.ndim), f"{operator} uses the host"
        return result


@pytest.mark.parametrize(
    "trip",
    [
        lambda x: x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x[[0, 2]],
        lambda x: x + torch.arange(3).to(x.device),
        lambda x: x + torch.tensor([1, 2, 3], device=x.device),
    ],
)
def test_each_kind_of_round_trip_is_noticed(trip):
    x = torch.empty(3, device="meta")
    with pytest.raises((AssertionError, RuntimeError)), NoHostData(), OnDevice():
        trip(x)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_pass_never_visits_the_host(name, training, monkeypatch):
    """So a CUDA graph can capture it."""
    if name == "triton":
        pytest.importorskip("triton")
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # Meta has none.
    network = network_of(*NETWORKS[name]).to("meta")
    network = network.train() if training else fast_form(network)
    images = torch.empty(2, 3, *[6 * network.size_divisibility] * 2, device="meta")
    with NoHostData(), OnDevice():
        outputs = network(images)
    assert all(x.is_meta for x in outputs.values())


def test_a_gpus_forms_give_the_cpus_outputs_and_gradients():
    network = randomise(network_of(TINY, ["MODEL.TRUNK.FROZEN_NORMS", True])).train()
    images, results = torch.randn(2, 3, 64, 96), []
    for device in (nullcontext(), mock.patch.object(torch.Tensor, "is_cpu", False)):
        with device:
            masks = network(images)["mask_logits"]
        results.append([masks, *torch.autograd.grad(masks.sum(), network.backbone.parameters())])
    assert not torch.equal(results[0][0], results[1][0])
    for cpus, gpus in zip(*results, strict=True):
        assert_close(gpus, cpus, atol=2e-3 * cpus.abs().max().item() + 1e-5, rtol=0)
