"""From a mask picture to its objects."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ImageOps

from ..errors import InputError
from ..io.photos import open_image

STRAY_PIXELS = 16


class MaskPicture(NamedTuple):
    levels: np.ndarray  # Brightness, which tells object from background in a binary mask.
    labels: np.ndarray  # The same number for the same index or colour; 0 on the background.
    lossy: bool


def read_mask(path: Path) -> MaskPicture:
    with open_image(path) as file:
        lossy = file.format in ("JPEG", "MPO")
        image = ImageOps.exif_transpose(file)
        if image.mode in ("1", "L", "F") or image.mode.startswith("I"):
            values = np.asarray(image)
            values = values.astype(np.uint8) if image.mode == "1" else values
            return MaskPicture(values, values, lossy)
        red, green, blue, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
        levels = np.maximum(np.maximum(red, green), blue)
        labels = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
        if alpha.min() < alpha.max():  # Painted on a transparent layer, in any colour.
            levels = (
                alpha
                if levels[alpha > 0].max() == 0
                else cv2.multiply(levels, alpha, scale=1 / 255)
            )
            labels = np.where(levels > 0, labels + 1, 0)
        if image.mode == "P":
            indices = np.asarray(image)
            # Indices are the instances, unless an editor has moved black away from index 0.
            if levels.all() or not levels.any() or ((levels == 0) == (indices == 0)).all():
                labels = indices
            levels = levels if levels.any() else indices
        return MaskPicture(levels, labels, lossy)


def binary_mask(mask: MaskPicture, path: Path) -> np.ndarray:
    """Above 128 of 255, as the field's toolboxes have it, whatever the picture's own top value."""
    top = 255.0 if mask.lossy else float(mask.levels.max())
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
    return kept, len(masks) - len(kept)
