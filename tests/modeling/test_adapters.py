"""Adapters: whichever the weights hold are used, whatever the config tunes."""

import contextlib
import copy
from pathlib import Path

import pytest
import timm
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.modeling import build_model
from support import randomise
from torch.testing import assert_close

from mask2camouflage import InputError, model_zoo
from mask2camouflage.config import detectron2_config
from mask2camouflage.io.weights import Weights, load_whole
from mask2camouflage.modeling.adapters import learning_adapters, merged_for_a_pass
from mask2camouflage.modeling.build import build_network, downloaded_keys
from mask2camouflage.modeling.fast.forms import fast_form
from mask2camouflage.modeling.trunks import PatchTrunk

TRUNK = "backbone.trunk.net."
IMAGES = torch.randn(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def config(tuned, rank=4):
    keys = {"NAME": "test_vit", "PRETRAINED": False, "BLOCKS": [2, 4], "DROP_PATH": 0.0}
    keys |= {"TUNED_BLOCKS": tuned, "ADAPTER_RANK": rank}
    options = [x for key, value in keys.items() for x in (f"MODEL.TRUNK.{key}", value)]
    return detectron2_config(
        model_zoo.get_config_file("dinov2_small"), [*options, "MODEL.WEIGHTS", ""]
    )


def trained(tuned, rank=4):
    return randomise(build_network(config(tuned, rank)), 0.5).state_dict()


def timms_features(tensors):
    """timm's own network, with W + up x down for each weight."""
    state = {key.removeprefix(TRUNK): x for key, x in tensors.items() if key.startswith(TRUNK)}
    for layer in [key.removesuffix("adapter_up") for key in state if key.endswith("adapter_up")]:
        update = state.pop(f"{layer}adapter_up") @ state.pop(f"{layer}adapter_down")
        state[f"{layer}weight"] = state[f"{layer}weight"] + update
    net = timm.create_model("test_vit", dynamic_img_size=True).eval()
    assert not net.load_state_dict(state, strict=False).unexpected_keys
    return torch.cat(
        net.forward_intermediates(IMAGES, [1, 3], norm=True, intermediates_only=True), 1
    )


@pytest.mark.parametrize("loader", ["ours", "stock"])
@pytest.mark.parametrize("tuned", [0, 1, 4])
def test_any_weights_load_whatever_is_tuned(tuned, loader, tmp_path):
    model = build_model(config(tuned)).eval()
    learning = {key: p for key, p in model.named_parameters() if p.requires_grad}
    for held, rank in [(4, 2), (0, 4), (2, 8)]:  # One after another, so that none may linger.
        tensors = trained(held, rank)
        if loader == "ours":
            load_whole(model, Weights(Path("a"), tensors), ())
        else:
            torch.save({"model": tensors}, tmp_path / "a.pth")
            DetectionCheckpointer(model).load(str(tmp_path / "a.pth"))
        expected = timms_features(tensors)
        for form in (model, fast_form(copy.deepcopy(model))):
            assert_close(form.backbone.trunk(IMAGES)[0], expected, atol=1e-4, rtol=1e-4)
        state = model.state_dict()
        assert all(state[key].equal(x) for key, x in tensors.items()) and not model.unloaded_keys
        assert [id(p) for p in model.parameters() if p.requires_grad] == [
            id(p) for p in learning.values()
        ]
    assert sum(key.startswith(TRUNK) for key in learning) == 8 * tuned


def test_half_an_adapter_is_an_error():
    tensors = trained(4)
    del tensors[f"{TRUNK}blocks.0.mlp.fc1.adapter_up"]
    for tuned in (0, 4):
        with pytest.raises(InputError, match=r"leaves unset.*fc1\.adapter_up"):
            load_whole(build_network(config(tuned)), Weights(Path("a"), tensors), ())


def test_fixed_adapters_are_not_left_to_the_download():
    cfg, tensors = config(0), trained(4)
    network = build_network(cfg)
    network.load_state_dict(tensors)
    cfg.MODEL.TRUNK.PRETRAINED = True
    assert downloaded_keys(cfg, network) == {
        key for key in tensors if key.startswith(TRUNK) and "adapter" not in key
    }


def test_only_blocks_that_learn_are_dropped_at_random():
    images = IMAGES.repeat(4, 1, 1, 1)
    trunk = PatchTrunk("test_vit", False, [3, 6], tuned_blocks=3, rank=2, drop_path=0.8)
    early, late = (trunk(images)[0] - trunk.eval()(images)[0]).abs().chunk(2, 1)
    assert early.max() < 1e-4 and late.max() > 0.01


def test_the_fast_form_in_half_precision(monkeypatch):
    monkeypatch.setattr("mask2camouflage.modeling.fast.precision.computes_bfloat16", bool)
    network = build_network(config(1))
    network.load_state_dict(tensors := trained(4))
    trunk = fast_form(network, "auto").backbone.trunk
    assert trunk.net.blocks[0].mlp.fc1.weight.dtype == torch.bfloat16
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(trunk(IMAGES)[0].float(), timms_features(tensors), atol=0.15, rtol=0)


@pytest.mark.parametrize("recomputed", [False, True])
@pytest.mark.parametrize(("half", "error"), [(None, 1e-4), (torch.bfloat16, 0.05)])
def test_merging_once_a_pass_gives_the_same_gradients(half, error, recomputed):
    trunk = randomise(PatchTrunk("test_vit", False, [2, 4], tuned_blocks=3, rank=2), 0.5)
    if recomputed:
        trunk.recompute_activations()
    layers, gradients = learning_adapters(trunk), []
    for merging in (contextlib.nullcontext(), merged_for_a_pass(layers, half)):
        with merging:
            with torch.autocast("cpu", enabled=bool(half and gradients)):
                loss = sum(trunk(view)[0].sin().sum() for view in (IMAGES, IMAGES[..., :32, :32]))
            each = torch.autograd.grad(loss, [p for p in trunk.parameters() if p.requires_grad])
        gradients.append(torch.cat([x.flatten() for x in each]))
    plain, merged = gradients
    assert (merged - plain).norm() < error * plain.norm()
    assert len(layers) == 12 and not any(layer.for_this_pass for layer in layers)
