"""From one photo's logits to masks, scores, boxes and a foreground map at the photo's size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..modeling.layers import resize
from ..modeling.network import Outputs
from .parts import split_distant_parts

WORKING_PIXELS = 2**19  # Larger photos are scored at the network's size, and enlarged in bands.
FAINTEST = 0.1  # A weaker hint of an object is not worth further work.
CLEAR_GAP = 0.6  # Wider than in training: the network's own grouping yields to clear cases only.
DUPLICATE_OVERLAP = 0.7  # The share of the smaller of two masks that lies in the other.


class Detections(NamedTuple):
    masks: Tensor  # N x H x W bool, best first
    scores: Tensor
    boxes: Tensor  # N x 4: left, top, right, bottom
    classes: Tensor
    foreground: Tensor  # H x W in [0, 1]


def queries_of(outputs: Outputs) -> tuple[Tensor, Tensor]:
    """Q x H x W mask logits and Q x K class probabilities. STANet's map is its one query."""
    if "class_logits" in outputs:
        return outputs["mask_logits"], outputs["class_logits"].float().softmax(-1)[:, :-1]
    logits = outputs["foreground_logits"]
    return logits, torch.ones(1, 1, device=logits.device)


@dataclass(frozen=True)
class Postprocessor:
    detections: int
    expected_iou: bool
    always_drop_duplicates: bool
    split_parts: bool = False

    def __call__(
        self,
        outputs: Outputs,
        padded: Sequence[int],
        valid: Sequence[int],
        size: Sequence[int],
        threshold: float,
        trust: float = 1.0,
    ) -> Detections:
        """`outputs` has no batch axis. The photo filled `valid` of an input of size `padded`.

        `trust` scales the scores.
        """

        def working(logits: Tensor) -> Tensor:
            logits = resize(logits[None].float(), padded)[..., : valid[0], : valid[1]]
            return (resize(logits, size) if size[0] * size[1] <= WORKING_PIXELS else logits)[0]

        coarse, likelihoods = queries_of(outputs)
        logits = working(coarse)
        if self.split_parts:
            logits, likelihoods = _with_parts_split(logits, likelihoods)
        inside, probabilities = (logits > 0).float(), logits.sigmoid()
        presence = likelihoods.sum(1)[:, None, None]
        foreground = (presence * probabilities).amax(0).clamp_(max=1)

        # The released score: the class's probability times the mean probability inside the mask.
        extent = inside.sum((1, 2)) + 1e-6
        if self.expected_iou and "foreground_logits" in outputs:
            # Count foreground that no query claims as missed, and the mean is an expected IoU.
            dense = working(outputs["foreground_logits"])[0].sigmoid()
            unclaimed = dense * (1 - (presence * inside).amax(0))
            extent += unclaimed.sum() - inside.flatten(1) @ unclaimed.flatten()
        quality = torch.linalg.vecdot(probabilities.flatten(1), inside.flatten(1)) / extent
        scores, queries, classes = self._rank(
            inside.flatten(1), trust * likelihoods * quality[:, None], threshold
        )

        masks = torch.empty(len(queries), *size, dtype=torch.bool, device=logits.device)
        for mask, query in zip(masks, queries.tolist(), strict=True):
            for rows, band in _bands(logits[query], size):
                torch.gt(band, 0, out=mask[rows])
        full = foreground.new_empty(*size)
        for rows, band in _bands(foreground, size):
            full[rows] = band
        boxes = enclosing_boxes(masks)
        found = boxes[:, 2] > 0
        if not found.all():
            masks, scores, boxes, classes = (
                masks[found],
                scores[found],
                boxes[found],
                classes[found],
            )
        return Detections(masks, scores, boxes, classes, full)

    def _rank(self, inside: Tensor, table: Tensor, threshold: float) -> tuple[Tensor, ...]:
        """The scores, queries and classes to return, from the Q x K table of scores."""
        scores, order = table.flatten().sort(descending=True, stable=True)
        queries, classes = order // table.shape[1], order % table.shape[1]
        # An empty mask scores 0, and a score rounded up to 1 is still no certainty.
        passing = (scores >= threshold) & (scores > 0) & (threshold < 1)
        kept = list(range(int(passing.sum())))
        if self.always_drop_duplicates or threshold > 0:
            kept = _distinct(inside, queries[kept].tolist())
        kept = kept[: self.detections]
        return scores[kept], queries[kept], classes[kept]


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


def _distinct(masks: Tensor, ranked: list[int]) -> list[int]:
    """The places in `ranked` whose mask does not repeat a better one."""
    overlap = masks @ masks.T
    smaller = torch.minimum(overlap.diagonal()[:, None], overlap.diagonal())
    same = (overlap > DUPLICATE_OVERLAP * smaller).tolist()
    kept: list[int] = []
    for place, query in enumerate(ranked):
        if not any(same[query][ranked[better]] for better in kept):
            kept.append(place)
    return kept


def _bands(x: Tensor, size: Sequence[int]) -> Iterator[tuple[slice, Tensor]]:
    """A bilinear resize of one map, a band of rows at a time, so no full float copy is made."""
    if tuple(x.shape) == tuple(size):
        yield slice(None), x
        return
    wide = resize(x[None, None], (len(x), size[1]))[0, 0]
    source = ((torch.arange(size[0], device=x.device) + 0.5) * (len(x) / size[0]) - 0.5).clamp(
        min=0
    )
    above = source.long()
    below, fraction = (above + 1).clamp(max=len(x) - 1), (source - above)[:, None]
    step = max(1, WORKING_PIXELS // size[1])
    for start in range(0, size[0], step):
        rows = slice(start, start + step)
        band = wide.index_select(0, above[rows])
        yield rows, band.lerp_(wide.index_select(0, below[rows]), fraction[rows])


def enclosing_boxes(masks: Tensor) -> Tensor:
    """N x 4 pixel edges; zeros for an empty mask."""
    boxes = masks.new_zeros(len(masks), 4, dtype=torch.float32)
    for box, mask in zip(boxes, masks.view(torch.uint8), strict=True):
        (rows,) = mask.amax(1).nonzero(as_tuple=True)
        if len(rows):
            (columns,) = mask[rows[0] : rows[-1] + 1].amax(0).nonzero(as_tuple=True)
            box[:] = torch.stack([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])
    return boxes
