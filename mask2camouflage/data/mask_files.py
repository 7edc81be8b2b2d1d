"""The pixels of a mask file, before anything is decided about them."""

import functools
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..io.photos import is_deep, open_image, upright

Colour = tuple[float, ...]  # Red, green and blue. A grey value stands in all three.
BLACK: Colour = (0, 0, 0)

JPEG_NOISE = 32  # How far, of 255, compression may move a flat area's value near an edge.
FLAT_SHARE = 0.8  # In a mask, at least this share of pixels equal their neighbour.


class MaskFile(NamedTuple):
    colours: np.ndarray  # H x W x 3, or H x W x 1 for grey of any depth.
    indices: np.ndarray | None = None  # Into the palette.
    opacity: np.ndarray | None = None  # Only if the mask is painted on a transparent layer.
    lossy: bool = False

    def colour_at(self, pixel: np.ndarray) -> Colour:
        return tuple(np.broadcast_to(pixel, 3).tolist())

    def distance(self, colour: Colour) -> np.ndarray:
        """How far each pixel is from `colour`, in the channel where it is furthest."""
        bands = list(np.moveaxis(self.colours, -1, 0))
        if colour != BLACK:
            bands = [np.abs(bands[n % len(bands)] - np.float32(colour[n])) for n in range(3)]
        return functools.reduce(np.maximum, bands)

    def has_colour(self, colour: Colour) -> np.ndarray:
        if self.lossy:
            return self.distance(colour) <= JPEG_NOISE
        bands = np.moveaxis(self.colours, -1, 0)
        return np.asarray(np.all([bands[n % len(bands)] == colour[n] for n in range(3)], axis=0))

    def labels(self) -> np.ndarray:
        """One number for each value or colour."""
        if self.colours.shape[2] == 1:
            return self.colours[..., 0]
        red, green, blue = np.moveaxis(self.colours, -1, 0).astype(np.int32)
        return np.asarray(red << 16 | green << 8 | blue)

    def is_uniform(self) -> bool:
        layers = (self.colours,) if self.opacity is None else (self.colours, self.opacity)
        return all((layer == layer[0, 0]).all() for layer in layers)

    def is_flat(self) -> bool:
        """Made of even areas, as masks are and photos are not."""
        if self.lossy:
            levels = self.distance(BLACK)
            return bool(((levels < 8) | (levels > 247)).mean() > FLAT_SHARE)
        labels = self.labels()
        two_valued = ((labels == labels.min()) | (labels == labels.max())).all()
        return bool(two_valued or (np.diff(labels.ravel()) == 0).mean() > FLAT_SHARE)


def read_mask_file(path: Path) -> MaskFile:
    with open_image(path) as file:
        lossy = file.format in ("JPEG", "MPO")
        image = upright(file)
        if is_deep(image) or image.mode in ("1", "L"):
            values = np.asarray(image.convert("L") if image.mode == "1" else image)
            values = np.nan_to_num(values) if image.mode == "F" else values
            return MaskFile(values[..., None], lossy=lossy)
        layers = np.asarray(image.convert("RGBA"))
        indices = np.asarray(image) if image.mode == "P" else None
    colours, alpha = layers[..., :3], layers[..., 3]
    if indices is not None and not colours.any() and alpha.all():  # A palette left black.
        return MaskFile(indices[..., None])
    # Some writers leave all of alpha at 0, under colours that are the mask.
    layered = alpha.min() < alpha.max() or (not alpha.any() and (colours == colours[0, 0]).all())
    return MaskFile(colours, indices, alpha if layered else None, lossy)


def looks_like_mask(path: Path) -> bool:
    """With something marked in it."""
    with suppress(InputError):
        mask = read_mask_file(path)
        return mask.is_flat() and not mask.is_uniform()
    return False


def border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[1:-1, 0], pixels[1:-1, -1]])
