"""What both networks' losses do with a batch's truth."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .network import Target

SURELY_BACKGROUND = -30.0  # A logit whose loss on background rounds to nothing.


def shrunk(masks: Tensor, size: Sequence[int]) -> Tensor:
    """The share of each output pixel that the N x H x W masks cover."""
    if not len(masks):
        return masks.new_zeros(0, *size, dtype=torch.float32)
    return F.adaptive_avg_pool2d(masks.float(), (size[0], size[1]))


def ignored_cells(targets: Sequence[Target], size: Sequence[int]) -> Tensor | None:
    """B x 1 x H x W: the output pixels of which the truth says nothing, if there are any."""
    if all(target.ignored is None for target in targets):
        return None
    cells = targets[0].foreground.new_zeros(len(targets), 1, *size)
    for row, target in zip(cells, targets, strict=True):
        if target.ignored is not None:
            ignored, foreground = shrunk(torch.stack([target.ignored, target.foreground]), size)
            row[0] = (ignored > 0) & (foreground == 0)
    return cells


def without_ignored(logits: Tensor, targets: Sequence[Target]) -> Tensor:
    """... x B x C x H x W logits that have neither loss nor gradient in ignored regions."""
    ignored = ignored_cells(targets, logits.shape[-2:])
    return logits if ignored is None else logits.masked_fill(ignored, SURELY_BACKGROUND)
