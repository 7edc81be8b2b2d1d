"""Trunks against timm's own outputs."""

import timm
import torch
from support import randomise
from torch.testing import assert_close

from mask2camouflage.modeling.fast.forms import fast_form
from mask2camouflage.modeling.trunks import PatchTrunk, PyramidTrunk


def test_patch_trunk_gives_timms_features():
    name = "vit_small_patch14_dinov2.lvd142m"
    theirs = timm.create_model(name, pretrained=True, dynamic_img_size=True).eval()
    images = torch.randn(1, 3, 168, 196)
    expected = torch.cat(
        theirs.forward_intermediates(images, [1, 3], norm=True, intermediates_only=True), 1
    )
    trunk = PatchTrunk(name, True, [2, 4], tuned_blocks=1, rank=4)
    assert_close(trunk(images)[0], expected, atol=1e-3, rtol=1e-3)
    assert all(("adapter" in key) == p.requires_grad for key, p in trunk.named_parameters())


def test_frozen_norms_are_batch_norms_in_evaluation():
    theirs = randomise(timm.create_model("test_resnet", features_only=True)).eval()
    trunk = PyramidTrunk("test_resnet", False, 2, frozen_norms=True, drop_path=0).train()
    assert not trunk.net.load_state_dict(theirs.state_dict(), strict=False).missing_keys
    images = torch.randn(2, 3, 32, 64)
    assert_close(trunk(images), theirs(images), atol=1e-4, rtol=1e-4)
    assert_close(fast_form(trunk)(images), theirs(images), atol=1e-4, rtol=1e-4)


def test_swin_takes_any_size():
    trunk = PyramidTrunk("swin_tiny_patch4_window7_224", False, 4, True, 0.0).eval()
    with torch.no_grad():
        for height, width in [(16, 48), (112, 80)]:
            sizes = [tuple(x.shape[2:]) for x in trunk(torch.randn(1, 3, height, width))]
            assert sizes == [(-(-height // s), -(-width // s)) for s in (4, 8, 16, 32)]
