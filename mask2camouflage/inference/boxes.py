"""Rectangles in a photo: the windows that looks take in, and the bounds of what they find."""

import math
from typing import NamedTuple

import cv2
import numpy as np


class Box(NamedTuple):
    """Edges, in the photo's pixels."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, mask: np.ndarray, origin: tuple[int, int] = (0, 0)) -> "Box":
        """The edges of a bool mask whose corner lies at `origin`; zeros, if it is empty."""
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        left, top = origin[0] + x, origin[1] + y
        return cls(left, top, left + width, top + height) if width else cls(0, 0, 0, 0)

    @property
    def width(self) -> float:
        return max(0, self.right - self.left)

    @property
    def height(self) -> float:
        return max(0, self.bottom - self.top)

    @property
    def length(self) -> float:
        return max(self.width, self.height)

    @property
    def area(self) -> float:
        return self.width * self.height

    def __and__(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def __or__(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def mapped(self, source: "Box", target: "Box") -> "Box":
        """Where this box lies once `source` is stretched onto `target`."""
        across, down = target.width / source.width, target.height / source.height
        return Box(
            target.left + (self.left - source.left) * across,
            target.top + (self.top - source.top) * down,
            target.left + (self.right - source.left) * across,
            target.top + (self.bottom - source.top) * down,
        )

    def whole_pixels(self) -> tuple[int, int, int, int]:
        left, top, right, bottom = map(round, self)
        return left, top, right, bottom

    def window(self, around: "Box", width: float, height: float) -> "Box":
        """A window of that size in this box, as near to centred on `around` as fits."""
        width, height = (
            max(1, round(min(wanted, most)))
            for wanted, most in ((width, self.width), (height, self.height))
        )
        left = min(max(self.left, (around.left + around.right - width) // 2), self.right - width)
        top = min(max(self.top, (around.top + around.bottom - height) // 2), self.bottom - height)
        return Box(left, top, left + width, top + height)

    def tiles(self, columns: int, rows: int, overlap: float) -> list["Box"]:
        """Equal windows that cover this box, each sharing `overlap` of a side with the next."""
        return [
            Box(self.left + left, self.top + top, self.left + right, self.top + bottom)
            for top, bottom in _spans(self.height, rows, overlap)
            for left, right in _spans(self.width, columns, overlap)
        ]

    def grid(self, side: float, overlap: float) -> tuple[int, int]:
        """The fewest columns and rows of `tiles` that are at most `side` long."""
        columns, rows = (
            max(1, math.ceil((length / side - overlap) / (1 - overlap) - 1e-9))
            for length in (self.width, self.height)
        )
        return columns, rows


def _spans(length: float, count: int, overlap: float) -> list[tuple[int, int]]:
    side = math.ceil(length / (count - (count - 1) * overlap))
    return [(round(start), round(start) + side) for start in np.linspace(0, length - side, count)]
