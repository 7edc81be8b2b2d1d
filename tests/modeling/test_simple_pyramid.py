"""The pyramid that is made from a plain ViT's one level, and the networks on it."""

import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import randomise
from torch.testing import assert_close

from mask2camouflage import model_zoo
from mask2camouflage.config import prediction_config, read_config
from mask2camouflage.errors import InputError
from mask2camouflage.modeling.build import build_network
from mask2camouflage.modeling.fast.forms import fast_form, plain_form
from mask2camouflage.modeling.simple_pyramid import PointwiseLayer, SimplePyramid

SMALL_VIT = ["MODEL.TRUNK.NAME", "test_vit", "MODEL.TRUNK.BLOCKS", [2, 3]]
PYRAMID = ["MODEL.PYRAMID.CHANNELS", [8, 16, 16, 24], "MODEL.PYRAMID.WIDTH", 12]


def network_of(name, *options):
    config = read_config(model_zoo.get_config_file(name))
    return build_network(prediction_config(config, ["MODEL.TRUNK.PRETRAINED", False, *options]))


@pytest.mark.parametrize("scale", [1, 2, 4])
def test_a_layer_is_a_transposed_convolution_normalised_patch_by_patch(scale):
    layer, x = randomise(PointwiseLayer(5, 3, scale)), torch.randn(2, 5, 4, 7)
    linear, norm, _ = layer

    def tiled(vector):
        return vector.view(3, scale, scale).repeat(1, 4, 7)

    def patch_mean(y):
        return F.interpolate(F.avg_pool2d(y.mean(1, keepdim=True), scale), scale_factor=scale)

    kernel = linear.weight.T.reshape(5, 3, scale, scale)
    y = F.conv_transpose2d(x, kernel, stride=scale) + tiled(linear.bias)
    y = y - patch_mean(y)
    y = y / (patch_mean(y**2) + norm.eps).sqrt()
    assert_close(layer(x), F.gelu(y * tiled(norm.weight) + tiled(norm.bias)), atol=1e-4, rtol=1e-4)


@given(st.integers(1, 9), st.integers(1, 9), st.data())
def test_a_patch_reaches_its_own_place_in_each_level_and_no_other(height, width, data):
    pyramid, x = SimplePyramid(6, 16, [4, 5, 6, 7]), torch.randn(1, 6, height, width)
    row, column = (data.draw(st.integers(0, side - 1)) for side in (height, width))
    place = torch.zeros(1, 1, height, width)
    place[..., row, column] = 1
    places = [F.interpolate(place, scale_factor=scale) for scale in (4, 2, 1)]
    places.append(F.max_pool2d(F.pad(place, (0, width % 2, 0, height % 2)), 2))
    levels = pyramid(x)
    assert [level.shape[1] for level in levels] == pyramid.channels
    changed = pyramid(x + 9 * place * torch.randn(6, 1, 1))
    for before, after, expected in zip(levels, changed, places, strict=True):
        assert torch.equal((before - after).abs().amax(1, keepdim=True) > 1e-6, expected > 0)


@pytest.mark.parametrize("size", [(96, 192), (144, 48)])  # The second has odd grids of patches.
def test_all_of_stanet_learns_on_it_and_the_fast_form_agrees(size):
    options = ["MODEL.STANET.PIXELS", True, "MODEL.VIEWS.WIDTH", 16, "INPUT.SQUARE_SIZE", 96]
    network = randomise(network_of("stanet/R18_reduced", *SMALL_VIT, *PYRAMID, *options))
    assert network.backbone.channels == [8, 16, 16, 16]
    images = torch.randn(3, 3, *size)
    network(images)["foreground_logits"].square().mean().backward()
    idle = [name for name, p in network.named_parameters() if p.grad is None]
    assert idle == [name for name, _ in network.named_parameters() if ".trunk." in name]
    expected = plain_form(copy.deepcopy(network)).eval()(images)
    assert expected["foreground_logits"].shape == (3, 1, size[0] // 3, size[1] // 3)
    assert_close(fast_form(network)(images), expected, atol=1e-3, rtol=1e-3)


def test_it_gives_the_deformable_decoder_its_levels():
    options = ["MODEL.VIEWS.WIDTH", 16, "MODEL.MASK2CAMOUFLAGE.WIDTH", 32]
    network = network_of("R50", *SMALL_VIT, *PYRAMID, *options).eval()
    assert list(network.backbone.output_shape()) == ["res2", "res3", "res4", "res5"]
    assert network(torch.randn(1, 3, 64, 96))["mask_logits"].shape[-2:] == (16, 24)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["MODEL.TRUNK.NAME", "test_resnet"], "one level, and this one has 4"),
        ([*SMALL_VIT, "MODEL.PYRAMID.CHANNELS", [8, 8]], "4 CHANNELS above 0"),
        ([*SMALL_VIT, "MODEL.PYRAMID.CHANNELS", [0, 8, 8, 8]], "4 CHANNELS above 0"),
        ([*SMALL_VIT, "MODEL.PYRAMID.WIDTH", 0], "needs a WIDTH"),
    ],
)
def test_a_pyramid_that_cannot_be_made_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        network_of("stanet/R18_reduced", *PYRAMID, *options)
