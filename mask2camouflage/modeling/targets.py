"""What both networks' losses do with a batch's truth."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .network import Target

SURELY_BACKGROUND = -30.0  # A logit whose loss on background rounds to nothing.


def uploaded(x: Tensor, device: torch.device) -> Tensor:
    """On `device`, with no wait for the work that is queued there. MPS may read `x` too late."""
    return x.to(device, non_blocking=device.type != "mps")


def shrunk(masks: Tensor, size: Sequence[int]) -> Tensor:
    """The share of each output pixel that the N x H x W masks cover."""
    if not len(masks):
        return masks.new_zeros(0, *size, dtype=torch.float32)
    return F.adaptive_avg_pool2d(masks.float(), (size[0], size[1]))


def ignored_cells(targets: Sequence[Target], size: Sequence[int]) -> Tensor | None:
    """B x 1 x H x W: the output pixels of which the truth says nothing, if there are any."""
    if all(target.ignored is None for target in targets):
        return None
    nothing = torch.zeros_like(targets[0].foreground)
    ignored = torch.stack([nothing if x.ignored is None else x.ignored for x in targets])
    foreground = torch.stack([target.foreground for target in targets])
    return ((shrunk(ignored, size) > 0) & (shrunk(foreground, size) == 0))[:, None]


def by_photo(rows: Tensor, targets: Sequence[Target]) -> Tensor:
    """B x N x ..., from a row for each of the batch's objects. N is the most in any photo."""
    counts = [len(target.classes) for target in targets]
    zeros = rows.new_zeros(max(counts), *rows.shape[1:])
    # `pad_sequence` would launch a copy for each photo.
    pieces = [piece for own in rows.split(counts) for piece in (own, zeros[len(own) :])]
    return torch.cat(pieces).view(len(counts), *zeros.shape)


def without_ignored(logits: Tensor, targets: Sequence[Target]) -> Tensor:
    """... x B x C x H x W logits that have neither loss nor gradient in ignored regions."""
    ignored = ignored_cells(targets, logits.shape[-2:])
    return logits if ignored is None else logits.masked_fill(ignored, SURELY_BACKGROUND)
