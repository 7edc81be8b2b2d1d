"""From one look's logits to scored finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..modeling.layers import resize
from ..modeling.network import Outputs
from .boxes import Box
from .finds import FAINTEST, LIKELY, Find
from .hints import Hint, hints_in
from .parts import split_distant_parts

WORKING_PIXELS = 2**19  # Larger photos are scored at the network's size, and enlarged in bands.
HINT_GRID = 112  # Hints are smoothed anyway, so a coarse map serves.
OUTSIDE = -10.0  # The logit of plain background.
CLEAR_GAP = 0.6  # Wider than in training: the network's own grouping yields to clear cases only.


def queries_of(outputs: Outputs) -> tuple[Tensor, Tensor]:
    """Q x H x W mask logits and Q x K class probabilities. STANet's map is its one query."""
    if "class_logits" in outputs:
        return outputs["mask_logits"], outputs["class_logits"].float().softmax(-1)[:, :-1]
    logits = outputs["foreground_logits"]
    return logits, torch.ones(1, 1, device=logits.device)


class Look(NamedTuple):
    window: Box
    finds: list[Find]
    hints: list[Hint]


@dataclass(frozen=True)
class Postprocessor:
    expected_iou: bool
    split_parts: bool

    def __call__(
        self,
        outputs: Outputs,
        padded: Sequence[int],
        valid: Sequence[int],
        window: Box,
        size: Sequence[int],
    ) -> Look:
        """A find for each query. `outputs` has no batch axis.

        `window` filled `valid` of an input of size `padded`, and will be rendered at `size`.
        """

        def working(logits: Tensor) -> Tensor:
            logits = resize(logits[None].float(), padded)[..., : valid[0], : valid[1]]
            return (resize(logits, size) if size[0] * size[1] <= WORKING_PIXELS else logits)[0]

        coarse, likelihoods = queries_of(outputs)
        logits = working(coarse)
        if self.split_parts:
            logits, likelihoods = _with_parts_split(logits, likelihoods)
        masks = logits > 0
        inside, presence = masks.float(), likelihoods.sum(1)[:, None, None]
        dense = working(outputs["foreground_logits"]) if "foreground_logits" in outputs else None

        # The released score: the class's probability times the mean probability inside the mask.
        extent = inside.sum((1, 2)) + 1e-6
        if self.expected_iou and dense is not None:
            # Count foreground that no query claims as missed, and the mean is an expected IoU.
            unclaimed = dense[0].sigmoid() * (1 - (presence * inside).amax(0))
            extent += unclaimed.sum() - inside.flatten(1) @ unclaimed.flatten()
        quality = torch.linalg.vecdot(logits.sigmoid().flatten(1), inside.flatten(1)) / extent
        on_host = (masks.cpu().numpy(), likelihoods.cpu().numpy(), quality.tolist())
        finds = [Find.of(window, *query) for query in zip(logits, *on_host, strict=True)]

        # A network with no map of its own hints at its likely objects.
        evidence = logits.masked_fill(presence < LIKELY, OUTSIDE) if dense is None else dense
        coarse = F.adaptive_avg_pool2d(evidence.amax(0)[None], HINT_GRID)[0]
        return Look(window, finds, list(hints_in(coarse.cpu().numpy(), window)))


def _with_parts_split(logits: Tensor, likelihoods: Tensor) -> tuple[Tensor, Tensor]:
    """A query that has taken several distant animals becomes one query for each."""
    maps, queries = [], []
    for query, presence in enumerate(likelihoods.sum(1).tolist()):
        inside = logits[query] > 0
        parts = split_distant_parts(inside.cpu().numpy(), CLEAR_GAP) if presence >= FAINTEST else []
        others = (inside & ~torch.from_numpy(part).to(inside.device) for part in parts)
        own = (
            [torch.where(other, -logits[query], logits[query]) for other in others]
            if len(parts) > 1
            else [logits[query]]
        )
        maps += own
        queries += [query] * len(own)
    return (
        (torch.stack(maps), likelihoods[queries])
        if len(maps) > len(logits)
        else (logits, likelihoods)
    )


def enclosing_boxes(masks: Tensor) -> Tensor:
    """N x 4 pixel edges; zeros for an empty mask."""
    boxes = masks.new_zeros(len(masks), 4, dtype=torch.float32)
    for box, mask in zip(boxes, masks.view(torch.uint8), strict=True):
        (rows,) = mask.amax(1).nonzero(as_tuple=True)
        if len(rows):
            (columns,) = mask[rows[0] : rows[-1] + 1].amax(0).nonzero(as_tuple=True)
            box[:] = torch.stack([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])
    return boxes
