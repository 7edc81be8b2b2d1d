"""Mask2Camouflage's blocks against plain transcriptions."""

import copy
import itertools

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import (
    make_views,
    randomise,
)
from torch.testing import assert_close

from mask2camouflage.modeling.fast.fam import ComposedFAM
from mask2camouflage.modeling.fast.forms import fast_form
from mask2camouflage.modeling.mask2camouflage.fam import ConcatFAM, GatedFAM
from mask2camouflage.modeling.mask2camouflage.pixel_decoder import DeformableAttention
from mask2camouflage.modeling.mask2camouflage.query_decoder import (
    Attention,
    DecoderSettings,
    GlobalRefinementCrossAttention,
)

VIEW_SETS = [["large", "middle", "small"], ["large", "middle"], ["middle", "small"]]


@given(
    st.sampled_from([1, 2, 4, 9, 21, 33, 40]),
    st.sampled_from([1, 3, 5, 22, 47]),
    st.sampled_from(VIEW_SETS),
)
def test_fast_fam_has_the_plain_outputs_and_gradients(height, width, names):
    fast = randomise(ComposedFAM(5, 6, names), scale=0.5)
    plain = GatedFAM(5, 6, names)
    plain.load_state_dict(fast.state_dict())
    views = make_views(names, height, width)
    expected = plain(views)
    assert_close(fast_form(copy.deepcopy(fast))(views), expected, atol=2e-4, rtol=1e-4)
    fast(views).square().mean().backward()
    expected.square().mean().backward()
    for ours, theirs in zip(fast.parameters(), plain.parameters(), strict=True):
        assert_close(
            ours.grad, theirs.grad, atol=1e-3 * theirs.grad.abs().max().item() + 1e-7, rtol=0
        )


def test_paper_fam_is_equations_1_to_3():
    fam, views = randomise(ConcatFAM(5, 6, VIEW_SETS[0])).eval(), make_views(VIEW_SETS[0], 6, 4)
    align = fam.align
    glo, ori, loc = (align.project[name](views[name]) for name in VIEW_SETS[0])
    glo = align.before["large"](glo)
    glo = align.after["large"](
        F.adaptive_max_pool2d(glo, (6, 4)) + F.adaptive_avg_pool2d(glo, (6, 4))
    )
    loc = align.after["small"](F.interpolate(align.before["small"](loc), (6, 4), mode="bilinear"))
    assert (glo >= 0).all()
    assert_close(fam(views), fam.join(torch.cat([glo, align.after["middle"](ori), loc], 1)))


def transcribed_attention(layer, q, k, v, visible, global_shift):
    q, k, v = (
        F.linear(x, w, b)
        for x, w, b in zip(
            (q, k, v), layer.qkv_weight.chunk(3), layer.qkv_bias.chunk(3), strict=True
        )
    )
    heads = []
    for qh, kh, vh in zip(q.chunk(2, -1), k.chunk(2, -1), v.chunk(2, -1), strict=True):
        if global_shift:
            logits = 30 * F.cosine_similarity(qh[:, :, None], kh[:, None], dim=-1)
        else:
            logits = qh @ kh.mT / qh.shape[-1] ** 0.5
        mixed = logits.masked_fill(~visible, -torch.inf).softmax(-1) @ vh
        heads.append(mixed / mixed.norm(dim=-1, keepdim=True) if global_shift else mixed)
    return layer.output(torch.cat(heads, -1))


@pytest.mark.parametrize(
    ("background", "shared", "gsa"), list(itertools.product([False, True], repeat=3))
)
@pytest.mark.parametrize("width", [8, 16])  # The fast form differs for few queries beside a head.
def test_gca_is_equations_4_to_10(background, shared, gsa, width):
    gca = randomise(
        GlobalRefinementCrossAttention(DecoderSettings(width, 2, 8, background, shared, gsa, False))
    )
    q, k, v, masks = (
        torch.randn(2, 3, width),
        torch.randn(2, 7, width),
        torch.randn(2, 7, width),
        torch.randn(2, 3, 7),
    )
    masks[0, 0], masks[0, 1] = -1, 1
    inside, outside = masks >= 0, masks <= 0
    inside[~inside.any(-1)] = outside[~outside.any(-1)] = True
    expected = transcribed_attention(gca.foreground, q, k, v, inside, gsa)
    if background:
        expected += transcribed_attention(
            gca.foreground if shared else gca.background, q, k, v, outside, gsa
        )
    assert_close(gca(q, k, v, masks), expected, atol=1e-4, rtol=0)
    assert sum(isinstance(m, Attention) for m in gca.modules()) == 1 + (background and not shared)
    (fast,) = fast_form(torch.nn.Sequential(gca))
    assert_close(fast(q, k, v, masks), expected, atol=1e-4, rtol=0)
    assert sum(isinstance(m, Attention) for m in fast.modules()) == 1


def test_deformable_attention_starts_as_deformable_detr():
    offsets = DeformableAttention(16, 8, 3, 4, "portable").offsets.bias.view(8, 3, 4, 2)
    assert_close(offsets[0, 2, 3], torch.tensor([4.0, 0]))
    assert_close(offsets[3, 0, 1], torch.tensor([-2.0, 2]))
