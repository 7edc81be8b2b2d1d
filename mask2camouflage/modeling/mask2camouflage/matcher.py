"""Hungarian matching of queries to objects, and the mask losses that it shares with training."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 2


@dataclass(frozen=True)
class LossWeights:
    classes: float
    mask: float
    dice: float
    no_object: float
    focal: bool


def pixel_losses(logits: Tensor, focal: bool) -> tuple[Tensor, Tensor]:
    """Each pixel's loss were it on the object, and were it off: cross-entropy or focal."""
    on, off = F.softplus(-logits), F.softplus(logits)
    if not focal:
        return on, off
    p = logits.sigmoid()
    return FOCAL_ALPHA * (1 - p) ** FOCAL_GAMMA * on, (1 - FOCAL_ALPHA) * p**FOCAL_GAMMA * off


def dice_loss(overlap: Tensor, predicted: Tensor, true: Tensor) -> Tensor:
    return 1 - (2 * overlap + 1) / (predicted + true + 1)


@torch.no_grad()
def matching_cost(
    class_logits: Tensor, masks: Tensor, classes: Tensor, truth: Tensor, weights: LossWeights
) -> Tensor:
    """Layers x Q x N, from `masks` (layers x Q x points) and `truth` (N x points)."""
    on, off = pixel_losses(masks, weights.focal)
    pixels = (on @ truth.T + off @ (1 - truth).T) / masks.shape[-1]
    p = masks.sigmoid()
    dice = dice_loss(p @ truth.T, p.sum(-1, keepdim=True), truth.sum(-1))
    likelihood = class_logits.softmax(-1)[..., classes]
    return weights.mask * pixels + weights.dice * dice - weights.classes * likelihood


def assign(costs: Sequence[Tensor]) -> list[Tensor]:
    """For each photo, 2 x layers x matches: the queries and their objects. One host transfer."""
    # NaN outputs should end as a NaN loss, which the trainer explains, not as SciPy's error.
    joined = torch.cat(list(costs), -1).nan_to_num(0, 0, 0).cpu()
    matches = [
        torch.stack(
            [
                torch.stack([torch.from_numpy(side) for side in linear_sum_assignment(layer)])
                for layer in cost
            ],
            1,
        )
        for cost in joined.split([cost.shape[-1] for cost in costs], -1)
    ]
    returned = torch.cat(matches, -1).to(costs[0].device)
    return list(returned.split([match.shape[-1] for match in matches], -1))
