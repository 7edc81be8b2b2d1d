"""Finding and reading saved foreground maps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..data.dataset import Problem
from ..data.mask_files import BLACK, JPEG_NOISE, read_mask_file
from ..data.mask_folders import pictures_by_name
from ..data.result_folders import released_results
from ..data.source import Source
from ..errors import InputError
from ..io.files import is_result_folder, read_json
from ..io.levels import full_scale
from ..io.result_folder import current_predictions
from .pairing import Prediction, name_of, pair_all


def find_maps(folder: Path, images: Sequence[dict[str, Any]], has_photos: bool) -> list[Path]:
    """Each photo's map, in any method's folder or in one that `predict` has filled."""
    if folder.resolve().name == "foreground" and is_result_folder(folder.resolve().parent):
        folder = folder.resolve().parent
    if is_result_folder(folder):
        return pair_all(images, _own_maps(folder), folder, has_photos)
    clashes: list[Problem] = []
    files = pictures_by_name(folder, Source(()), clashes)
    if clashes:
        raise InputError(f"{clashes[0].file}: {clashes[0].cause}")
    return pair_all(images, [Prediction(*entry) for entry in files.items()], folder, has_photos)


def _own_maps(folder: Path) -> list[Prediction]:
    """A map's own name says little: two cards may both have had an IMG_0001."""
    listing = current_predictions(folder)
    images = read_json(listing)["images"] if listing.exists() else []
    maps = [
        Prediction(name_of(image["file_name"]), folder / image["foreground"], image["content_hash"])
        for image in images
        if image.get("foreground") and image.get("content_hash") and "frame" not in image
    ]
    listed = {prediction.value for prediction in maps}
    return maps + [
        Prediction(name_of(result.photo), result.foreground, released=result)
        for result in released_results(folder)
        if result.foreground not in listed and result.foreground.is_file()
    ]


def read_map(path: Path, height: int, width: int) -> np.ndarray:
    """In 8 bits and at that size, whether it was saved as grey of any depth, a tint or alpha."""
    file = read_mask_file(path)
    levels, colours = file.distance(BLACK), file.colours
    coloured = colours.shape[2] == 3 and np.ptp(colours, axis=2).max() > JPEG_NOISE
    if (opacity := file.opacity) is not None:
        # Alpha may only cut the background out of a grey map. Otherwise it is the map.
        cut_out = not coloured and levels[opacity > 0].any() and np.isin(opacity, (0, 255)).all()
        levels = np.where(opacity, levels, 0) if cut_out else opacity
    elif coloured and levels.min() > JPEG_NOISE:
        raise InputError(f"{path}: is in colours, like a heat map or a photo; save maps in grey")
    if levels.dtype != np.uint8:
        scale = full_scale(float(levels.max()))
        if levels.min() < -0.02 * scale:
            raise InputError(f"{path}: has negative values, like logits; save probabilities")
        levels = np.rint(levels * (255 / scale)).clip(0, 255).astype(np.uint8)
    return cv2.resize(np.ascontiguousarray(levels), (width, height))
