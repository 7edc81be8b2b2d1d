"""Places in a look that deserve a closer one.

Queries single out what stands out most in a picture, even of bare ground, and they lump small
things together. The peaks of the smoothed foreground logits rank places far better.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from .boxes import Box

GRID = 112  # Hints are smoothed anyway, so a coarse map serves.
SMOOTHING = 0.017  # Of the look's side: half a patch, so that one stray patch makes no peak.


class Hint(NamedTuple):
    strength: float  # A logit.
    bounds: Box


def hints_in(logits: np.ndarray, window: Box) -> Iterator[Hint]:
    """One for each blob of the foreground `logits`, which cover `window`."""
    coarse = cv2.resize(logits, (GRID, GRID), interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(coarse, (0, 0), SMOOTHING * GRID)
    count, labels, blobs, _ = cv2.connectedComponentsWithStats((smooth > 0).view(np.uint8))
    grid = Box(0, 0, GRID, GRID)
    for label in range(1, count):
        left, top, width, height = blobs[label, :4].tolist()
        bounds = Box(left, top, left + width, top + height).mapped(grid, window)
        yield Hint(float(smooth[labels == label].max()), bounds)


def strength_at(bounds: Box, hints: Iterable[Hint]) -> float:
    return max((hint.strength for hint in hints if (hint.bounds & bounds).area), default=0.0)
