"""Knowing a photo by its pixels, which stay when only its tags are edited."""

import hashlib
import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..io.lazy_photo import LazyPhoto
from ..io.pixels import as_array
from .bundles import PREVIEW_QUALITY, PREVIEW_SIDE
from .entries import Outcome


def look_of(pixels: np.ndarray, reduction: int) -> str:
    """Of the photo as it was decoded, at one part in `reduction` of its size."""
    # All black frames look alike, whichever card they come from.
    if np.array_equal(pixels[0, 0], pixels[-1, -1]) and not cv2.meanStdDev(pixels)[1].any():
        return ""
    return f"{hashlib.sha256(pixels).hexdigest()[:16]}/{reduction}"


def _look_by_preview(photo: Image.Image) -> str:
    """The form with no reduction, which older records hold."""
    scale, file = min(1, PREVIEW_SIDE / max(photo.size)), io.BytesIO()
    size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    small = photo.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.5)
    small.save(file, "JPEG", quality=PREVIEW_QUALITY)
    return hashlib.sha256(file.getvalue() + repr(photo.size).encode()).hexdigest()[:16]


def looks_the_same(source: Path, photo: LazyPhoto, look: str, earlier: Outcome) -> bool:
    """Whether `earlier` is of the same pixels as `photo`, which has that `look`."""
    if not (look and earlier.look) or (earlier.width, earlier.height) != photo.size:
        return False
    reduction = earlier.look.partition("/")[2]
    if not reduction:
        return earlier.look == _look_by_preview(photo.full)
    if int(reduction) != photo.reduction:  # A model of another size read it.
        again = LazyPhoto.read(source, min(photo.size) / int(reduction))
        look = look_of(as_array(again.reduced), again.reduction)
    return earlier.look == look
