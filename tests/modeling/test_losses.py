"""Matching and losses against plain transcriptions."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision.ops import sigmoid_focal_loss

from mask2camouflage.modeling.mask2camouflage.losses import SetCriterion
from mask2camouflage.modeling.mask2camouflage.matcher import LossWeights, assign, matching_cost
from mask2camouflage.modeling.network import Target

WEIGHTS = LossWeights(classes=1, mask=20, dice=1, no_object=0.1, focal=False)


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
