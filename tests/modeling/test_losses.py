"""Matching and losses against plain transcriptions."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision.ops import sigmoid_focal_loss

from mask2camouflage.modeling.mask2camouflage.losses import SetCriterion, edge_weighted_loss
from mask2camouflage.modeling.mask2camouflage.matcher import (
    LossWeights,
    assign,
    matching_cost,
    pairwise_losses,
)
from mask2camouflage.modeling.network import Target
from mask2camouflage.modeling.stanet.loss import stanet_loss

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
    pairwise = pairwise_losses(masks.flatten(3).float(), truth.flatten(1).float(), WEIGHTS)
    cost = matching_cost(torch.zeros(1, 1, 3, 2), target.classes[None], pairwise, WEIGHTS)
    assert assign(cost, [3])[0, 0].nonzero()[:, 1].tolist() == [2, 0, 1]


def random_batch(counts, queries=3, side=8):
    targets = []
    for count in counts:
        truth = torch.rand(count, side, side) > 0.6
        generator = torch.Generator().manual_seed(count)
        targets.append(Target(torch.randint(2, (count,)), truth, truth.any(0), generator))
    outputs = {
        "class_logits": torch.randn(2, len(counts), queries, 3),
        "mask_logits": torch.randn(2, len(counts), queries, side, side),
    }
    return outputs, targets


@given(st.lists(st.integers(0, 5), min_size=1, max_size=4), st.sampled_from([0, 40]))
def test_a_batch_is_the_mean_of_its_photos(counts, points):
    outputs, targets = random_batch(counts)
    criterion = SetCriterion(WEIGHTS, points)
    together, apart = criterion(outputs, targets, 2), []
    for index, target in enumerate(targets):
        target.generator.manual_seed(counts[index])
        own = {name: logits[:, index, None] for name, logits in outputs.items()}
        apart.append(criterion(own, [target], 2))
    assert_close(together, {name: sum(x[name] for x in apart) / len(apart) for name in together})


def test_with_more_objects_than_queries_each_query_takes_one():
    truth = torch.eye(4).bool()[:, None]
    outputs = {
        "class_logits": torch.tensor([20.0, 0]).expand(1, 1, 2, 2),
        "mask_logits": (truth[[3, 1]] * 60.0 - 30)[None, None],
    }
    losses = SetCriterion(WEIGHTS, 0)(
        outputs, [Target(torch.zeros(4).long(), truth, truth.any(0))], 4
    )
    assert sum(losses.values()) == pytest.approx(0, abs=1e-6)


def only(foreground, ignored=None):
    return [Target(torch.zeros(1).long(), foreground[None], foreground, None, ignored)]


def test_the_edge_weighted_loss_by_hand():
    # One row of four, two on: every window holds all four, so each weight is 1 + 5 x 0.5.
    truth = torch.tensor([[True, True, False, False]])
    overlap, union = 3.5 * 2 * 0.5, 3.5 * (2 + 2 * 0.5)
    undecided = torch.zeros(1, 1, 1, 4)
    assert edge_weighted_loss(undecided, only(truth)) == pytest.approx(
        math.log(2) + 1 - (overlap + 1) / (union + 1)
    )
    assert edge_weighted_loss(undecided, only(truth & False)) == pytest.approx(math.log(2))


def test_the_edge_weighted_loss_against_its_definition():
    truth, logits = torch.zeros(20, 40).bool(), torch.randn(20, 40)
    truth[3:15, 5:17] = True
    weight = torch.empty(20, 40)
    for y, x in itertools.product(range(20), range(40)):
        around = truth[max(0, y - 7) : y + 8, max(0, x - 7) : x + 8].float().mean()
        weight[y, x] = 1 + 5 * abs(around - float(truth[y, x]))
    p = logits.sigmoid()
    entropy = (weight * -torch.where(truth, p, 1 - p).log()).sum() / weight.sum()
    iou = ((weight * p)[truth].sum() + 1) / ((weight * torch.where(truth, 1, p)).sum() + 1)
    assert_close(edge_weighted_loss(logits[None, None], only(truth)), entropy + 1 - iou)


@pytest.mark.parametrize("loss", ["all pixels", "points", "stanet"])
def test_nothing_is_taught_in_an_ignored_region(loss):
    truth, ignored = torch.zeros(2, 16, 16).bool()
    truth[:6, :6], ignored[10:, 8:] = True, True
    masks = torch.stack([truth, ignored, ~(truth | ignored)]) * 4.0 - 2
    outputs = {
        "class_logits": torch.zeros(1, 1, 3, 2, requires_grad=True),
        "mask_logits": masks[None, None].requires_grad_(),
        "foreground_logits": torch.ones(1, 1, 16, 16, requires_grad=True),
    }
    targets = only(truth, ignored)
    if loss == "stanet":
        sum(stanet_loss(outputs, targets, 0.5).values()).backward()
    else:
        sum(
            SetCriterion(WEIGHTS, 500 * (loss == "points"))(outputs, targets, 1).values()
        ).backward()
        learns = outputs["class_logits"].grad[0, 0].any(1)
        assert learns.tolist() == [True, False, True]  # The query on the box may be right.
        taught = outputs["mask_logits"].grad[0, 0, 0] != 0
        assert taught[truth].any() and not taught[ignored].any()
    assert (outputs["foreground_logits"].grad[0, 0] == 0).equal(ignored)
