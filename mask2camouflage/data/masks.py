"""From a mask picture to its objects."""

from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError
from .background import MaskPicture, ambiguous, surrounds
from .mask_files import JPEG_NOISE

STRAY_PIXELS = 16


def binary_mask(mask: MaskPicture, path: Path) -> np.ndarray:
    """Above 128 of 255, as the field's toolboxes have it, whatever the picture's own top value."""
    top = float(mask.levels.max())
    if mask.lossy and top > JPEG_NOISE:  # Ringing overshoots the object's value.
        top = float(np.median(mask.levels[mask.levels > top / 2]))
    elif mask.lossy and top:
        raise InputError(
            f"{path}: is a JPEG with no value above {top:g}, which its own noise hides; "
            "save the masks as PNG, or with the object at 255"
        )
    if ((mask.levels > 0.1 * top) & (mask.levels < 0.9 * top)).mean() > 0.5:
        raise InputError(f"{path}: is mostly mid-tones, like a photo; a mask is black and white")
    return np.asarray(mask.levels > top * 128 / 255)


def looks_like_instances(mask: MaskPicture) -> bool:
    """Instances are areas of one value. The values of a soft edge are thin lines, and many."""
    labels = mask.labels
    values, counts = np.unique(labels[labels != 0], return_counts=True)
    if mask.lossy or len(values) < 2:
        return False
    corner = labels[:-1, :-1]
    flat = (corner != 0) & (corner == labels[1:, :-1]) & (corner == labels[:-1, 1:])
    solid = values[
        np.bincount(np.searchsorted(values, corner[flat]), minlength=len(values)) > counts / 2
    ]
    if len(solid) == 1 and len(values) <= 4:  # Not if a threshold would erase the one solid area.
        return bool(mask.levels[labels == solid[0]][0] <= mask.levels.max() / 2)
    return len(solid) >= 2 and 2 * len(solid) >= len(values)


def instance_masks(mask: MaskPicture, path: Path) -> tuple[list[np.ndarray], int]:
    """One mask for each non-zero value or colour, and how many values were only stray specks."""
    values = np.unique(mask.labels[mask.labels != 0])
    if len(values) > 1000 or mask.lossy:
        raise InputError(
            f"{path}: an instance mask needs exact values, one an object; this is JPEG or a photo"
        )
    masks = [mask.labels == value for value in values]

    def specks(instance: np.ndarray) -> bool:
        count, _, stats, _ = cv2.connectedComponentsWithStats(instance.view(np.uint8))
        return bool(count > 3 and stats[1:, cv2.CC_STAT_AREA].max() < STRAY_PIXELS)

    kept = [instance for instance in masks if len(masks) == 1 or not specks(instance)]
    if len(kept) == 2 and not mask.stated:
        band, inner = sorted(kept, key=np.count_nonzero)
        if surrounds(band, inner):
            raise ambiguous(path, "has a band round its object, as a trimap does", "[0, 128]")
    return kept, len(masks) - len(kept)
