"""What one look makes of one object, placed in the photo so that looks can be compared."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import cv2
import numpy as np

from .boxes import Box

FAINTEST = 0.1  # A weaker hint of an object is not worth further work.
NEGLIGIBLE = 0.02  # Fainter finds are not carried from one look to the next.
LIKELY = 0.5
DUPLICATE_OVERLAP = 0.7  # The share of the smaller of two masks that lies in the other.
COMPARED_SIDE = 128  # Masks are compared on a grid of this side, which is good to about 1%.


@dataclass(frozen=True, eq=False)
class Find:
    window: Box  # The part of the photo that `logits` covers.
    logits: np.ndarray  # H x W
    likelihoods: np.ndarray  # K class probabilities
    quality: float  # How good the mask is expected to be, from 0 to 1.
    silhouette: np.ndarray  # The mask as 0 and 1, cropped to `bounds`.
    bounds: Box
    area: float
    cut: bool = False  # An edge of the look ran through it, so it may go on beyond.
    unchecked: bool = False  # A tile found it, and no look has been aimed at it since.

    @classmethod
    def of(cls, window: Box, logits: np.ndarray, likelihoods: np.ndarray, quality: float) -> "Find":
        mask, grid = logits > 0, Box(0, 0, *logits.shape[::-1])
        edges = Box.around(mask)
        left, top, right, bottom = edges.whole_pixels()
        silhouette = mask[top:bottom, left:right].astype(np.uint8)
        bounds = edges.mapped(grid, window)
        area = np.count_nonzero(silhouette) * window.area / grid.area
        return cls(window, logits, likelihoods, quality, silhouette, bounds, area)

    @cached_property
    def presence(self) -> float:
        """The probability that this is an object at all."""
        return float(self.likelihoods.sum())

    @property
    def score(self) -> float:
        return min(1, self.presence) * self.quality

    def weighted(self, trust: float) -> "Find":
        return replace(self, likelihoods=self.likelihoods * trust)

    def within(self, box: Box) -> np.ndarray:
        """The mask in `box`, on the grid on which masks are compared."""
        grid = Box(0, 0, COMPARED_SIDE, COMPARED_SIDE)
        size = self.silhouette.shape[::-1]
        # OpenCV counts from pixels' centres.
        pixel = Box(0.5, 0.5, 1.5, 1.5).mapped(Box(0, 0, *size), self.bounds.mapped(box, grid))
        matrix = np.array([[pixel.width, 0, pixel.left - 0.5], [0, pixel.height, pixel.top - 0.5]])
        return cv2.warpAffine(
            self.silhouette, matrix, (COMPARED_SIDE,) * 2, flags=cv2.INTER_NEAREST
        )

    def area_within(self, box: Box) -> float:
        part = self.bounds & box
        return float(self.within(part).mean()) * part.area if part.area else 0.0

    def shared_area(self, other: "Find") -> float:
        both = self.bounds & other.bounds
        if not both.area:
            return 0.0
        return float((self.within(both) & other.within(both)).mean()) * both.area

    def overlap(self, other: "Find") -> float:
        """The share of the smaller mask that lies in the other."""
        shared = self.shared_area(other)
        return shared and shared / min(self.area, other.area)


def distinct(
    finds: Iterable[Find], score: Callable[[Find], float] = attrgetter("score")
) -> list[Find]:
    """Best first, without empty masks and masks that repeat a better one."""
    kept: list[Find] = []
    for find in sorted(finds, key=score, reverse=True):
        if find.area and all(find.overlap(better) <= DUPLICATE_OVERLAP for better in kept):
            kept.append(find)
    return kept


def worthwhile(finds: Iterable[Find]) -> list[Find]:
    return distinct(find for find in finds if find.score >= NEGLIGIBLE)
