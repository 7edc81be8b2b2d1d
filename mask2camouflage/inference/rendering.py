"""From finds to masks, scores, boxes and a foreground map at the photo's size."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import cv2
import numpy as np
import torch

from .boxes import Box
from .finds import Find, distinct
from .postprocess import WORKING_PIXELS, foreground_of

# A foreground map for each look, with the window that it covers.
Maps = list[tuple[Box, np.ndarray]]


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """N instances, best first, in an H x W photo."""

    masks: np.ndarray  # N x H x W bool
    scores: np.ndarray  # N, in [0, 1]
    boxes: np.ndarray  # N x 4: left, top, right, bottom
    classes: np.ndarray  # N indices
    paint_foreground: Callable[[], np.ndarray]
    crowded: bool  # The photo may hold more objects than could be told apart.

    @cached_property
    def foreground(self) -> np.ndarray:
        """H x W float32 in [0, 1]. It is made when first read, as it takes 4 bytes a pixel."""
        return self.paint_foreground()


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


def maps_of(finds: Sequence[Find]) -> Maps:
    by_look = defaultdict(list)
    for find in finds:
        by_look[find.window, find.logits.shape].append(find)
    maps = []
    for (window, _), group in by_look.items():
        logits = torch.from_numpy(np.stack([find.logits for find in group]))
        presence = logits.new_tensor([find.presence for find in group])
        maps.append((window, foreground_of(logits.sigmoid_(), presence).numpy()))
    return maps


def render(
    choices: Sequence[Choice], maps: Maps, frame: Box, size: Sequence[int], crowded: bool = False
) -> Detections:
    """With the photo's `frame` at `size`."""
    canvas = Box(0, 0, size[1], size[0])
    masks = np.zeros((len(choices), *size), bool)
    painted = (_paint(x.find, mask, frame) for x, mask in zip(choices, masks, strict=True))
    boxes = np.array(list(painted), np.float32).reshape(-1, 4)
    scores = np.array([x.score for x in choices], np.float32)
    classes = np.array([x.label for x in choices], np.int64)
    if not (found := boxes[:, 2] > 0).all():
        masks, scores, boxes, classes = masks[found], scores[found], boxes[found], classes[found]
    placed = [(window.mapped(frame, canvas), x) for window, x in maps]
    return Detections(masks, scores, boxes, classes, partial(_foreground, placed, canvas), crowded)


def _paint(find: Find, mask: np.ndarray, frame: Box) -> Box:
    """Returns the box of what it painted: zeros, if that is nothing."""
    canvas = Box(0, 0, *mask.shape[::-1])
    window, bounds = (x.mapped(frame, canvas) for x in (find.window, find.bounds))
    reach = window.length / min(find.logits.shape) + 1  # Of one logit, once it is enlarged.
    near = Box(*(x - reach for x in bounds[:2]), *(x + reach for x in bounds[2:])) & window
    for place, strip in _strips(find.logits, window, near):
        np.greater(strip, 0, out=mask[place])
    left, top, right, bottom = near.whole_pixels()
    return Box.around(mask[top:bottom, left:right], (left, top))


def _foreground(maps: Maps, canvas: Box) -> np.ndarray:
    size = canvas.whole_pixels()[2:]
    if maps and maps[0][0].whole_pixels() == canvas:
        full, maps = cv2.resize(maps[0][1], size), maps[1:]
    else:
        full = np.zeros(size[::-1], np.float32)
    for window, x in maps:
        for place, strip in _strips(x, window, window):
            np.maximum(full[place], strip, out=full[place])
    return full


def _strips(
    x: np.ndarray, window: Box, part: Box
) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """`part` of `x` stretched bilinearly onto `window`, in strips, so no full copy is made."""
    origin_x, origin_y, end_x, end_y = window.whole_pixels()
    left, top, right, bottom = part.whole_pixels()
    if right <= left or bottom <= top:
        return
    height = end_y - origin_y
    wide, step = cv2.resize(x, (end_x - origin_x, len(x))), max(1, WORKING_PIXELS // height)
    for start in range(left, right, step):
        stop = min(start + step, right)
        strip = cv2.resize(wide[:, start - origin_x : stop - origin_x], (stop - start, height))
        yield (slice(top, bottom), slice(start, stop)), strip[top - origin_y : bottom - origin_y]
