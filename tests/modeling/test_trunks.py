"""Trunks against timm's own outputs."""

import httpx
import pytest
import timm
import torch
from safetensors.torch import save_file
from support import randomise
from torch.testing import assert_close
from torchvision.transforms.functional import normalize

from mask2camouflage import InputError
from mask2camouflage.modeling.backbone import MultiViewBackbone
from mask2camouflage.modeling.fast.forms import fast_form
from mask2camouflage.modeling.mask2camouflage.fam import ConcatFAM
from mask2camouflage.modeling.trunks import PatchTrunk, PyramidTrunk, timm_models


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


@pytest.mark.parametrize(
    "name",
    [
        "test_vit",  # patch 16, no layer scale
        "test_vit2",  # register tokens, no class token
        "test_vit3",  # attention pooling
        "eva02_tiny_patch14_224",  # rotary positions
    ],
)
def test_any_vit_gives_timms_features_and_learns(name):
    theirs = randomise(timm.create_model(name, dynamic_img_size=True), 0.5).eval()
    trunk = PatchTrunk(name, False, [1, 3], tuned_blocks=1, rank=2)
    trunk.net.load_state_dict(theirs.state_dict(), strict=False)
    images = torch.randn(2, 3, 2 * trunk.patch, 3 * trunk.patch)
    maps = theirs.forward_intermediates(images, [0, 2], norm=True, intermediates_only=True)
    for cache in (None, trunk.frozen_features):
        trunk.cache = cache
        assert_close(trunk(images)[0], torch.cat(maps, 1), atol=1e-4, rtol=1e-4)
    trunk.recompute_activations()
    trunk(images)[0].abs().sum().backward()
    grads = [p.grad for key, p in trunk.named_parameters() if key.endswith("adapter_up")]
    assert len(grads) >= 4 and all(grad.any() for grad in grads)


@pytest.mark.parametrize(
    ("name", "free"),
    [
        ("test_convnext", True),
        ("pvt_v2_b0", True),
        ("swin_tiny_patch4_window7_224", False),
        ("sam2_hiera_tiny", False),
        ("test_vit", False),
    ],
)
@torch.no_grad()
def test_any_pyramid_takes_the_size_of_any_view(name, free):
    trunk = PyramidTrunk(name, False, 4, True, 0.0).eval()
    assert (trunk.strides, trunk.traces_at_free_size) == ([4, 8, 16, 32], free)
    for height, width in [(16, 48), (112, 80)]:
        maps = trunk(torch.randn(1, 3, height, width))
        assert [x.shape[1] for x in maps] == trunk.channels
    assert [tuple(x.shape[2:]) for x in maps[:3]] == [(28, 20), (14, 10), (7, 5)]


def test_a_vit_of_one_size_is_given_that_size():
    trunk = PatchTrunk("vit_relpos_small_patch16_224", False, [1], 0, 0)
    assert trunk(torch.randn(1, 3, 32, 64))[0].shape == (1, 384, 2, 4)


def test_blocks_that_a_network_lacks_are_refused():
    with pytest.raises(InputError, match="is for plain ViTs"):
        PatchTrunk("test_resnet", False, [1], 0, 0)
    with pytest.raises(InputError, match="has blocks 1 to 6"):
        PatchTrunk("test_vit", False, [7], 0, 0)


def test_the_stem_is_timms():
    trunk = PyramidTrunk("test_efficientnet", False, 4, False, 0.0)
    trunk.freeze_stem()
    fixed = [key for key, p in trunk.net.named_parameters() if not p.requires_grad]
    assert fixed == ["conv_stem.weight", "bn1.weight", "bn1.bias"]


def test_a_trunk_sees_photos_as_it_was_pretrained_and_its_weights_remember():
    def backbone():
        trunk = PatchTrunk("test_vit", False, [1], 0, 0)
        return MultiViewBackbone(trunk, ["middle"], lambda level: ConcatFAM(64, 4, ["middle"]))

    photos, first, second = torch.rand(1, 3, 4, 4), backbone(), backbone()
    images = normalize(photos, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    first.trunk.use_pretrained_normalisation()
    second.load_state_dict(first.state_dict())
    assert_close(second.trunk.prepared(images), (photos - 0.5) / 0.5)
    first.load_state_dict(backbone().state_dict())  # These learned without.
    assert first.trunk.prepared(images) is images


@pytest.mark.parametrize("error", [httpx.ConnectError("no route"), OSError("no route")])
def test_a_failed_download_says_how_to_work_offline(error, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(timm_models, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("timm.models._hub.hf_hub_download", fail)
    advice = r"no route.*hf download timm/test_resnet\.r160_in1k model\.safetensors"
    with pytest.raises(InputError, match=f"needs the trunk test_resnet.*{advice}"):
        PyramidTrunk("test_resnet", True, 4, True, 0.0)


def test_a_cached_trunk_is_read_without_asking_the_hub(tmp_path, monkeypatch):
    state, file = timm.create_model("test_resnet").state_dict(), tmp_path / "model.safetensors"
    save_file(state, file)
    monkeypatch.setattr(timm_models, "try_to_load_from_cache", lambda *_: str(file))
    monkeypatch.setattr("timm.models._hub.hf_hub_download", None)
    assert PyramidTrunk("test_resnet", True, 4, True, 0.0).net.bn1.weight.equal(state["bn1.weight"])
    assert timm_models.create_model("test_resnet", True).fc.weight.equal(state["fc.weight"])
    file.write_text("cut short")
    with pytest.raises(InputError, match=r"model\.safetensors: cannot be read"):
        PyramidTrunk("test_resnet", True, 4, True, 0.0)
