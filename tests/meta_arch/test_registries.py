"""A registered part runs alike under Detectron2, in the Predictor and in an export."""

import numpy as np
import pytest
import torch
from detectron2.modeling import (
    BACKBONE_REGISTRY,
    META_ARCH_REGISTRY,
    SEM_SEG_HEADS_REGISTRY,
    build_model,
)
from support import PHOTO, TINY, command, randomise
from torch import nn

from mask2camouflage import InputError, Predictor
from mask2camouflage.config import describe, detectron2_config
from mask2camouflage.io.weights import write_weights
from mask2camouflage.meta_arch.models import Mask2Camouflage
from mask2camouflage.modeling.registries import (
    FUSIONS,
    HEADS,
    PIXEL_DECODERS,
    QUERY_DECODERS,
    TRUNKS,
    Registry,
)
from mask2camouflage.modeling.trunks import Trunk

RESNET = ["MODEL.RESNETS.DEPTH", 18, "MODEL.RESNETS.RES2_OUT_CHANNELS", 64]
RESNET += ["MODEL.RESNETS.OUT_FEATURES", ["res2", "res3"]]
TWO_CLASSES = ["MODEL.CLASSES", [[1, "a"], [2, "b"]], "MODEL.MASK2CAMOUFLAGE.CLASS_READER", True]


def saved(cfg, path):
    """Writes a model as training builds it, and returns its scores for the photo."""
    model = randomise(build_model(cfg)).eval()
    model.load_state_dict(model.state_dict())
    write_weights(path, model.state_dict(), describe(cfg), "")
    return model([{"image": torch.tensor(PHOTO).permute(2, 0, 1)}])[0]["instances"].scores


def config(*options):
    return detectron2_config(TINY, ["INPUT.MIN_SIZE_TEST", 0, *options])


@pytest.mark.parametrize(
    ("registry", "key", "ours"),
    [
        (FUSIONS, FUSIONS.key, "fam"),
        (PIXEL_DECODERS, PIXEL_DECODERS.key, "deformable"),
        (QUERY_DECODERS, QUERY_DECODERS.key, "gca_gsa"),
        (HEADS, HEADS.key, "Mask2CamouflageHead"),
        (SEM_SEG_HEADS_REGISTRY, HEADS.key, "Mask2CamouflageHead"),
        (BACKBONE_REGISTRY, "MODEL.BACKBONE.NAME", "build_fam_backbone"),
    ],
)
def test_a_part_with_our_tensors_is_never_replaced_by_ours(registry, key, ours, tmp_path):
    calls, file = [], tmp_path / "a.safetensors"

    def mine(*arguments):
        part = registry.get(ours)(*arguments)
        part.register_forward_hook(lambda *_: calls.append(1))
        return part

    registry.register(mine)
    try:
        scores = saved(config(key, "mine"), file)
        in_training = len(calls)
        command("export", file, "--output", tmp_path / "b.safetensors")
        found = Predictor(tmp_path / "b.safetensors", threshold=0)(PHOTO)
        assert len(calls) == 2 * in_training > 0
        np.testing.assert_allclose(found.scores, scores, atol=1e-4)
    finally:
        del (registry._builders if isinstance(registry, Registry) else registry._obj_map)["mine"]
    with pytest.raises(InputError, match=f"{key} is 'mine'.*--import"):
        Predictor(file)
    with pytest.raises(InputError, match=f"was trained with {key} mine"):
        Predictor(TINY, file)


class Strided(Trunk):
    def __init__(self, cfg):
        super().__init__()
        self.channels, self.strides = [6, 6], [4, 8]
        self.net = nn.ModuleList(nn.Conv2d(3, 6, stride, stride) for stride in self.strides)

    def frozen_features(self, images):
        return {str(level): layer(images) for level, layer in enumerate(self.net)}


class OtherLosses(Mask2Camouflage):
    def losses(self, *arguments):
        return {name: 2 * loss for name, loss in super().losses(*arguments).items()}


@pytest.mark.parametrize(
    "options",
    [
        ["MODEL.TRUNK.NAME", "Strided"],
        ["MODEL.TRUNK.NAME", "build_resnet_backbone", *RESNET],
        ["MODEL.BACKBONE.NAME", "build_resnet_backbone", *RESNET],
        ["MODEL.META_ARCHITECTURE", "OtherLosses"],
        ["MODEL.META_ARCHITECTURE", "OtherLosses", *TWO_CLASSES],
        TWO_CLASSES,
    ],
)
def test_a_weight_file_is_all_that_prediction_needs(options, tmp_path, monkeypatch):
    monkeypatch.setitem(TRUNKS._builders, "Strided", Strided)
    monkeypatch.setitem(META_ARCH_REGISTRY._obj_map, "OtherLosses", OtherLosses)
    scores = saved(config(*options), tmp_path / "a.safetensors")
    found = Predictor(tmp_path / "a.safetensors", threshold=0)(PHOTO)
    np.testing.assert_allclose(found.scores, scores, atol=1e-4)


def test_a_file_that_lacks_its_detectron2_trunks_keys_needs_its_config(tmp_path):
    description = describe(config("MODEL.TRUNK.NAME", "build_resnet_backbone", *RESNET))
    for section in ("BACKBONE", "SEM_SEG_HEAD", "RESNETS"):  # As the first release wrote it.
        del description["MODEL"][section]
    write_weights(tmp_path / "a.safetensors", {}, description, "")
    with pytest.raises(InputError, match="Name its config too"):
        Predictor(tmp_path / "a.safetensors")


def test_an_architecture_that_prediction_cannot_follow_is_refused(tiny_weights):
    with pytest.raises(InputError, match="GeneralizedRCNN has a `forward` of its own"):
        Predictor(tiny_weights, options=["MODEL.META_ARCHITECTURE", "GeneralizedRCNN"])


def test_a_name_is_registered_once():
    with pytest.raises(InputError, match="already registered"):
        FUSIONS.register(Strided, name="fam")
