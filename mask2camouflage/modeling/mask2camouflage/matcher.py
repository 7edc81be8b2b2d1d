"""Hungarian matching of queries to objects, and the mask losses that it shares with training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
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


def pairwise_losses(masks: Tensor, truth: Tensor, weights: LossWeights) -> Tensor:
    """The weighted pixel and dice losses of every query with every object, 2 x ... x Q x N.

    `masks` is ... x Q x points, and `truth` ... x N x points.
    """
    on, off = pixel_losses(masks, weights.focal)
    pixels = (on @ truth.mT + off @ (1 - truth).mT) / masks.shape[-1]
    p = masks.sigmoid()
    dice = dice_loss(p @ truth.mT, p.sum(-1, keepdim=True), truth.sum(-1).unsqueeze(-2))
    return torch.stack([weights.mask * pixels, weights.dice * dice])


@torch.no_grad()
def matching_cost(
    class_logits: Tensor, classes: Tensor, pairwise: Tensor, weights: LossWeights
) -> Tensor:
    """Layers x B x Q x N, from the objects' B x N `classes` and their `pairwise_losses`."""
    wanted = classes[:, None].expand(*class_logits.shape[:3], -1)
    return pairwise.sum(0) - weights.classes * class_logits.softmax(-1).gather(-1, wanted)


def assign(cost: Tensor, counts: Sequence[int]) -> Tensor:
    """Layers x B x Q x N, on the host, true for each match.

    A photo's objects are its first `counts`. This is the losses' only wait for the device.
    """
    # NaN outputs should end as a NaN loss, which the trainer explains, not as SciPy's error.
    table = cost.nan_to_num(0, 0, 0).cpu().numpy()
    matched = np.zeros(table.shape, bool)
    for layer, photo in np.ndindex(table.shape[:2]):
        matched[layer, photo][linear_sum_assignment(table[layer, photo, :, : counts[photo]])] = True
    return torch.from_numpy(matched)
