"""From finds to masks, scores, boxes and a foreground map at the photo's size."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..modeling.layers import resize
from .boxes import Box
from .finds import Find, distinct
from .postprocess import WORKING_PIXELS, enclosing_boxes


class Detections(NamedTuple):
    masks: Tensor  # N x H x W bool, best first
    scores: Tensor
    boxes: Tensor  # N x 4: left, top, right, bottom
    classes: Tensor
    foreground: Tensor  # H x W in [0, 1]
    crowded: bool = False  # There may be more objects than these.


class Choice(NamedTuple):
    find: Find
    label: int
    score: float


def choose(finds: Sequence[Find], threshold: float, each_once: bool) -> list[Choice]:
    """Best first. With `each_once`, doubt about an object's class does not lower its score.

    Without, a class has a score of its own, and at threshold 0 all are listed, as released.
    """
    if threshold >= 1:  # A score rounded up to 1 is still no certainty.
        return []
    if each_once or threshold > 0:

        def score(find: Find) -> float:
            return find.score if each_once else float(find.likelihoods.max()) * find.quality

        passing = distinct((find for find in finds if score(find) >= threshold), score)
        return [Choice(find, int(find.likelihoods.argmax()), score(find)) for find in passing]
    choices = [
        Choice(find, label, likelihood * find.quality)
        for find in finds
        for label, likelihood in enumerate(find.likelihoods.tolist())
        if find.area
    ]
    return sorted(choices, key=lambda choice: -choice.score)


def render(
    choices: Sequence[Choice],
    finds: Sequence[Find],
    frame: Box,
    size: Sequence[int],
    device: torch.device,
) -> Detections:
    """The masks of `choices` and the map of all `finds`, with the photo's `frame` at `size`."""
    canvas = Box(0, 0, size[1], size[0])
    masks = torch.zeros(len(choices), *size, dtype=torch.bool, device=device)
    boxes = torch.zeros(len(choices), 4, device=device)
    for mask, box, (find, _, _) in zip(masks, boxes, choices, strict=True):
        window, bounds = (x.mapped(frame, canvas) for x in (find.window, find.bounds))
        reach = window.length / min(find.logits.shape) + 1  # Of one logit, once it is enlarged.
        near = Box(*(x - reach for x in bounds[:2]), *(x + reach for x in bounds[2:])) & window
        for place, band in _bands(find.logits, window, near):
            torch.gt(band, 0, out=mask[place])
        left, top, right, bottom = near.whole_pixels()
        if near.area and (part := mask[top:bottom, left:right]).numel():
            tight = enclosing_boxes(part[None])[0]
            box[:] = tight + tight.new_tensor([left, top, left, top]) * (tight[2] > 0)
    scores = torch.tensor([x.score for x in choices], dtype=torch.float32, device=device)
    classes = torch.tensor([x.label for x in choices], dtype=torch.int64, device=device)
    if not (found := boxes[:, 2] > 0).all():
        masks, scores, boxes, classes = (x[found] for x in (masks, scores, boxes, classes))
    return Detections(masks, scores, boxes, classes, _foreground(finds, frame, canvas, device))


def _foreground(finds: Sequence[Find], frame: Box, canvas: Box, device: torch.device) -> Tensor:
    """The maximum over finds of the mask's probability times the object's."""
    by_look = defaultdict(list)
    for find in finds:
        by_look[find.window, find.logits.shape].append(find)
    size = canvas.whole_pixels()[:1:-1]
    full = torch.zeros(size, dtype=torch.float32, device=device)
    for number, ((window, _), group) in enumerate(by_look.items()):
        likeliest = torch.zeros_like(group[0].logits)
        for find in group:
            likeliest.clamp_(min=find.logits.sigmoid().mul_(min(1, find.presence)))
        placed = window.mapped(frame, canvas)
        for place, band in _bands(likeliest, placed, placed):
            full[place].clamp_(min=band) if number else full[place].copy_(band)
    return full


def _bands(x: Tensor, window: Box, part: Box) -> Iterator[tuple[tuple[slice, slice], Tensor]]:
    """`part` of `x` stretched bilinearly onto `window`, in bands, so no full float copy is made."""
    origin_x, origin_y, end_x, end_y = window.whole_pixels()
    left, top, right, bottom = part.whole_pixels()
    if right <= left or bottom <= top:
        return
    height, width = end_y - origin_y, end_x - origin_x
    wide = resize(x[None, None], (len(x), width))[0, 0, :, left - origin_x : right - origin_x]
    if height == len(x):
        yield (slice(top, bottom), slice(left, right)), wide[top - origin_y : bottom - origin_y]
        return
    rows = torch.arange(top - origin_y, bottom - origin_y, dtype=x.dtype, device=x.device)
    source = ((rows + 0.5) * (len(x) / height) - 0.5).clamp(min=0)
    above = source.long()
    below, fraction = (above + 1).clamp(max=len(x) - 1), (source - above)[:, None]
    wide, step = wide.contiguous(), max(1, WORKING_PIXELS // (right - left))
    for start in range(0, bottom - top, step):
        some = slice(start, start + step)
        band = wide.index_select(0, above[some])
        band.lerp_(wide.index_select(0, below[some]), fraction[some])
        yield (slice(top + start, top + start + len(band)), slice(left, right)), band
