"""Mask2Camouflage's blocks and losses against plain transcriptions."""

import copy
import itertools

import pytest
import timm
import torch
import torch.nn.functional as F
from conftest import randomise
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision.ops import sigmoid_focal_loss

from mask2camouflage.modeling.fast.forms import fast_form, plain_form
from mask2camouflage.modeling.mask2camouflage.fam import ConcatFAM, GatedFAM
from mask2camouflage.modeling.mask2camouflage.losses import SetCriterion
from mask2camouflage.modeling.mask2camouflage.matcher import LossWeights, assign, matching_cost
from mask2camouflage.modeling.mask2camouflage.pixel_decoder import DeformableAttention
from mask2camouflage.modeling.mask2camouflage.query_decoder import (
    Attention,
    DecoderSettings,
    GlobalRefinementCrossAttention,
)
from mask2camouflage.modeling.network import Target
from mask2camouflage.modeling.trunks import PatchTrunk, PyramidTrunk

VIEW_SETS = [["large", "middle", "small"], ["large", "middle"], ["middle", "small"]]
WEIGHTS = LossWeights(classes=1, mask=20, dice=1, no_object=0.1, focal=False)


def make_views(names, height, width, channels=5):
    halves = {"large": 3, "middle": 2, "small": 1}
    return {
        n: torch.randn(2, channels, (height * halves[n] + 1) // 2, (width * halves[n] + 1) // 2)
        for n in names
    }


@given(
    st.sampled_from([1, 2, 4, 9, 21, 33, 40]),
    st.sampled_from([1, 3, 5, 22, 47]),
    st.sampled_from(VIEW_SETS),
)
def test_fast_fam_has_the_plain_outputs_and_gradients(height, width, names):
    fast = randomise(GatedFAM(5, 6, names), scale=0.5)
    plain = plain_form(copy.deepcopy(fast))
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
def test_gca_is_equations_4_to_10(background, shared, gsa):
    gca = randomise(
        GlobalRefinementCrossAttention(DecoderSettings(8, 2, 8, background, shared, gsa, False))
    )
    q, k, v, masks = (
        torch.randn(2, 3, 8),
        torch.randn(2, 7, 8),
        torch.randn(2, 7, 8),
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


def test_deformable_attention_starts_as_deformable_detr():
    offsets = DeformableAttention(16, 8, 3, 4, "portable").offsets.bias.view(8, 3, 4, 2)
    assert_close(offsets[0, 2, 3], torch.tensor([4.0, 0]))
    assert_close(offsets[3, 0, 1], torch.tensor([-2.0, 2]))


def pair_loss(logits, truth, focal):
    p = logits.sigmoid()
    pixels = (
        sigmoid_focal_loss(logits, truth)
        if focal
        else F.binary_cross_entropy_with_logits(logits, truth)
    )
    return 20 * pixels.mean(), 1 - (2 * (p * truth).sum() + 1) / (p.sum() + truth.sum() + 1)


@given(st.integers(0, 3), st.booleans())
def test_criterion_is_the_cheapest_of_all_matchings(objects, focal):
    classes, masks = torch.randn(2, 1, 4, 3), torch.randn(2, 1, 4, 6, 5)
    truth, labels = torch.rand(objects, 6, 5) > 0.5, torch.randint(2, (objects,))
    expected = torch.zeros(3)
    for scores, logits in zip(classes[:, 0], masks[:, 0], strict=True):

        def cost(queries, scores=scores, logits=logits):
            pairs = zip(queries, truth.float(), labels, strict=True)
            return sum(
                sum(pair_loss(logits[q], t, focal)) - scores[q].softmax(0)[c] for q, t, c in pairs
            )

        best = list(min(itertools.permutations(range(4), objects), key=cost))
        wanted = torch.full((4,), 2)
        wanted[best] = labels
        expected[0] += F.cross_entropy(scores, wanted, torch.tensor([1, 1, 0.1]))
        for query, mask in zip(best, truth.float(), strict=True):
            expected[1:] += torch.stack(pair_loss(logits[query], mask, focal)) / objects
    criterion = SetCriterion(LossWeights(1, 20, 1, 0.1, focal), points=0)
    outputs = {"class_logits": classes, "mask_logits": masks}
    losses = torch.stack(
        list(criterion(outputs, [Target(labels, truth, truth.any(0))], objects or 1e-9).values())
    )
    assert_close(losses, expected, atol=1e-3, rtol=1e-4)


def test_sampled_points_favour_the_uncertain():
    masks = torch.full((1, 1, 1, 256, 256), 20.0)
    masks[..., :128] = 0
    truth = torch.ones(1, 256, 256, dtype=torch.bool)
    outputs = {"class_logits": torch.zeros(1, 1, 1, 2), "mask_logits": masks}
    losses = SetCriterion(WEIGHTS, 12544)(
        outputs, [Target(torch.zeros(1).long(), truth, truth[0])], 1
    )
    # Three quarters of the points, and half of the rest, fall where the loss is ln 2.
    assert losses["loss_mask"].item() == pytest.approx(20 * 0.875 * 0.693, rel=0.03)


def test_matcher_takes_huge_half_precision_logits():
    truth = torch.eye(3).bool()[:, None].repeat(1, 4, 1)
    masks = ((truth[[2, 0, 1]] * 2 - 1) * 1e4).half()[None, None]
    outputs = {"class_logits": torch.full((1, 1, 3, 2), 1e4).half(), "mask_logits": masks}
    target = Target(torch.zeros(3).long(), truth, truth.any(0))
    assert SetCriterion(WEIGHTS, 0)(outputs, [target], 3)["loss_mask"] == 0
    assert all(
        loss.isfinite() for loss in SetCriterion(WEIGHTS, 100)(outputs, [target], 3).values()
    )
    cost = matching_cost(
        torch.zeros(1, 3, 2),
        masks[0].flatten(2).float(),
        target.classes,
        truth.flatten(1).float(),
        WEIGHTS,
    )
    assert assign([cost])[0][1, 0].tolist() == [2, 0, 1]


def test_more_objects_than_queries():
    truth = torch.rand(5, 4, 4) > 0.5
    outputs = {"class_logits": torch.randn(1, 1, 2, 2), "mask_logits": torch.randn(1, 1, 2, 4, 4)}
    losses = SetCriterion(WEIGHTS, 50)(
        outputs, [Target(torch.zeros(5).long(), truth, truth.any(0))], 5
    )
    assert all(0 < loss < 100 for loss in losses.values())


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
