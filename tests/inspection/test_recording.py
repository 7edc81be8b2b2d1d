"""The features and the attention that are drawn are the network's own."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from support import TINY, randomise

from mask2camouflage.inspection.figures import Canvas, attention_figure, principal_colours
from mask2camouflage.inspection.recording import Recording, record
from mask2camouflage.inspection.subject import Subject

KEYS = "MODEL.MASK2CAMOUFLAGE"


def tiny(*options):
    return randomise(Subject.named(TINY, None, options).untrained())


@pytest.mark.parametrize(
    "options",
    [
        (),
        (f"{KEYS}.GSA", "self", f"{KEYS}.SHARED_PROJECTIONS", True),
        (f"{KEYS}.GCA", False, f"{KEYS}.DECODER_LAYERS", 5),
    ],
)
def test_the_weights_give_each_layers_output(options):
    network, calls = tiny(*options), []
    for layer in network.head.query_decoder.layers:
        layer.cross_attention.register_forward_hook(lambda *call: calls.append(call))
    recording = record(network, torch.randn(1, 3, 64, 96))
    assert len(recording.attention) == len(calls) > 1
    for index, (both, (_, _, values, masks), output) in enumerate(calls):
        branches, rebuilt = recording.attention[index], 0
        assert len(branches) == 1 + both.with_background
        layers = both.foreground, both.background or both.foreground
        for weights, layer, side in zip(branches, layers, (1, -1), strict=False):
            assert weights.shape == (2, 10, 2 << index % 4, 3 << index % 4)
            allowed = side * masks[0] >= 0
            assert not weights.flatten(2)[:, ~allowed & allowed.any(1, keepdim=True)].any()
            v = F.linear(values[0], layer.qkv_weight[64:], layer.qkv_bias[64:])
            mixed = torch.einsum("hqt,thc->qhc", weights.flatten(2), v.unflatten(1, (2, -1)))
            mixed = F.normalize(mixed, dim=-1) if layer.global_shift else mixed
            rebuilt += layer.output(mixed.flatten(1))
        torch.testing.assert_close(rebuilt, output[0], atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_the_features_are_the_trunks_and_the_backbones():
    network, images = tiny(), torch.randn(1, 3, 64, 64)
    levels = record(network, images).levels
    assert [level.stride for level in levels] == [4, 8, 16, 32]
    small = network.backbone.trunk(F.avg_pool2d(images, 2))
    for level, view, fused in zip(levels, small, network.backbone(images), strict=True):
        torch.testing.assert_close(level.views["small"], view[0], atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(level.fused, fused[0])


def test_a_feature_has_one_colour_in_all_views():
    kinds = torch.randn(3, 20)
    labels = torch.randint(3, (4, 6))
    coarse = kinds[labels].permute(2, 0, 1)
    small, large = principal_colours([coarse, F.interpolate(coarse[None], scale_factor=2.0)[0]])
    np.testing.assert_allclose(small[..., :2], large[::2, ::2, :2], atol=1e-4)
    assert len(np.unique(small[..., :2].reshape(-1, 2).round(2), axis=0)) == 3
    for flat in (torch.zeros(1, 1, 1), torch.ones(8, 2, 2)):
        assert np.isfinite(principal_colours([flat])[0]).all()


def test_attention_is_drawn_on_its_place_in_a_padded_photo():
    weights = torch.zeros(1, 1, 8, 8)
    weights[0, 0, 1, 4], weights[0, 0, 7, 0] = 0.1, 0.9  # The second lies in the padding.
    outputs = {"class_logits": torch.zeros(1, 3), "mask_logits": -torch.ones(1, 8, 8)}
    canvas = Canvas.of(Image.new("RGB", (300, 200)), (32, 48), (64, 64))
    figure = attention_figure(Recording([], [[weights]], outputs), canvas, 0, ["$\\a$", "b"])
    figure.draw_without_rendering()  # A class's name is no formula.
    overlay = figure.axes[5].images[-1]
    brightness = np.asarray(overlay.get_array())[..., :3].sum(-1)
    row, column = np.unravel_index(brightness.argmax(), brightness.shape)
    _, right, bottom, _ = overlay.get_extent()
    assert (column + 0.5) / brightness.shape[1] * right == pytest.approx(36 / 48)
    assert (row + 0.5) / brightness.shape[0] * bottom == pytest.approx(12 / 32)
