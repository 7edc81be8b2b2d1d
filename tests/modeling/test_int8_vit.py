import copy

import pytest
import torch
import torch.nn.functional as F
from support import randomise
from torch.testing import assert_close

from mask2camouflage.modeling.fast import int8_vit, precision
from mask2camouflage.modeling.fast.forms import fast_form
from mask2camouflage.modeling.trunks import PatchTrunk
from mask2camouflage.ops.int8 import NormalInt8Linear, computes_int8

pytestmark = pytest.mark.skipif(not computes_int8(torch.device("cpu")), reason="needs an x86 CPU")

IMAGES = torch.randn(2, 3, 112, 112, generator=torch.Generator().manual_seed(0))


def trunk_and_features(name):
    trunk = randomise(PatchTrunk(name, False, [2, 4], tuned_blocks=4, rank=2), 0.2).eval()
    with torch.no_grad():
        trunk.net.pos_embed[..., 3] += 5  # An outsized channel, as trained ViTs have.
        return trunk, trunk(IMAGES)[0]


def is_quantised(trunk):
    return any(isinstance(module, NormalInt8Linear) for module in trunk.modules())


def test_the_rotation_passes_through_a_layer_norm():
    x, turn = torch.randn(5, 48) + 2, int8_vit.rotation(48)
    assert_close(F.layer_norm(x @ turn, [48]), F.layer_norm(x, [48]) @ turn, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["test_vit", "vit_small_patch14_reg4_dinov2"])
def test_the_turned_network_is_the_same_but_for_rounding(name, monkeypatch):
    def unrounded(weight, bias, gelu=False):
        layer = int8_vit._linear_of(weight, bias)
        return torch.nn.Sequential(layer, torch.nn.GELU() if gelu else torch.nn.Identity())

    monkeypatch.setattr(precision, "computes_bfloat16", lambda _: False)
    monkeypatch.setattr(int8_vit, "NormalInt8Linear", unrounded)
    monkeypatch.setattr(int8_vit, "RowInt8Linear", unrounded)
    trunk, expected = trunk_and_features(name)
    before = trunk.net.pos_embed.clone()
    assert_close(fast_form(trunk, "int8")(IMAGES)[0], expected, atol=1e-3, rtol=0)
    assert not torch.allclose(trunk.net.pos_embed, before)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_features_in_8_bits_are_close_and_the_same_in_any_batch(bfloat16, monkeypatch):
    if bfloat16 and not precision.computes_bfloat16(IMAGES.device):
        pytest.skip("needs a CPU with bfloat16")
    monkeypatch.setattr(precision, "computes_bfloat16", lambda _: bfloat16)
    trunk, expected = trunk_and_features("test_vit")
    with torch.autocast("cpu", enabled=bfloat16):
        found = fast_form(trunk, "int8")(IMAGES)[0].float()
        alone = trunk(IMAGES[:1])[0].float()
    assert is_quantised(trunk) and (found - expected).norm() < 0.03 * expected.norm()
    assert (alone - found[:1]).norm() < 0.005 * alone.norm()


def test_a_trunk_that_a_user_has_hooked_is_not_turned(monkeypatch):
    monkeypatch.setattr(precision, "computes_bfloat16", lambda _: False)
    trunk, expected = trunk_and_features("test_vit")
    trunk.net.blocks[1].register_forward_hook(lambda *_: None)
    assert_close(fast_form(trunk, "int8")(IMAGES)[0], expected, atol=1e-4, rtol=0)
    assert not is_quantised(trunk)


def test_the_weights_do_not_depend_on_the_number_of_threads():
    trunk = randomise(PatchTrunk("vit_small_patch14_dinov2", False, [1], tuned_blocks=1, rank=2))
    usual, states = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 8):
            torch.set_num_threads(threads)
            states.append(fast_form(copy.deepcopy(trunk), "int8").state_dict())
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(usual)
    for state in states[1:]:
        assert_close(state, states[0], atol=0, rtol=0)


class UnnormedTrunk(PatchTrunk):
    def levels_from(self, features, images):
        return list(self._tokens(images, self.blocks).values())


@pytest.mark.parametrize("kind", [PatchTrunk, UnnormedTrunk])
def test_a_users_trunk_gets_the_tokens_that_it_learned_on(kind, monkeypatch):
    monkeypatch.setattr(precision, "computes_bfloat16", lambda _: False)
    network = torch.nn.Sequential(kind("test_vit", False, [2], tuned_blocks=2, rank=2)).eval()
    expected = network(IMAGES)[0]
    found = fast_form(network, "int8")(IMAGES)[0]
    assert (found - expected).norm() < 0.03 * expected.norm()
    assert is_quantised(network) == (kind is PatchTrunk)
