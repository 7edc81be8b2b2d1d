"""Aligning truth with its photo."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..errors import InputError
from ..io.photos import TURNS

SHAPE_TOLERANCE = 0.05  # How far a mask's aspect ratio may be from its photo's.


class Alignment(NamedTuple):
    """How truth of some size maps onto the upright photo."""

    orientation: int  # The EXIF turn still to apply; 1 for none.
    size: tuple[int, int]
    resized: bool
    ambiguous: bool  # The photo is turned, and sizes cannot tell whether its truth is.

    def apply(self, mask: np.ndarray) -> np.ndarray:
        if self.orientation == 1 and not self.resized:
            return mask
        image = Image.fromarray(mask.astype(np.uint8) * 255)
        if self.orientation != 1:
            image = image.transpose(TURNS[self.orientation])
        return np.asarray(image.resize(self.size[::-1], Image.Resampling.BILINEAR)) > 127


def align(shape: tuple[int, ...], header: tuple[int, int, int], name: object) -> Alignment:
    """Truth is in the upright frame, unless its shape fits the stored frame better."""
    height, width, orientation = header
    upright = abs(math.log(shape[0] / shape[1] * width / height))
    stored = abs(math.log(shape[1] / shape[0] * width / height)) if orientation >= 5 else upright
    if min(upright, stored) > SHAPE_TOLERANCE:
        raise InputError(f"{name}: is {shape[1]} x {shape[0]}, but its photo is {width} x {height}")
    turned = stored < upright and height != width
    resized = tuple(shape[::-1] if turned else shape) != (height, width)
    ambiguous = orientation != 1 and (orientation < 5 or height == width)
    return Alignment(orientation if turned else 1, (height, width), resized, ambiguous)
