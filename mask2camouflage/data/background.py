"""Which pixels of a mask are background: one reading for training, checking and scoring."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import yaml
from PIL import ImageColor

from ..errors import InputError
from .mask_files import BLACK, JPEG_NOISE, Colour, MaskFile, border, read_mask_file

STATEMENT = "masks.yaml"
VOID, VOID_COLOUR = 255, (224, 224, 192)  # Pascal VOC's band round objects; many sets follow it.

_SAMPLED_MASKS = 24
_MOST_OF_BORDER = 0.75  # In most masks of a set, the background has this much of the border.
_ALL_OF_BORDER = 0.98  # No object has this much.

Value = float | Colour  # A number is a grey value, or an index where there is a palette.


class Background(NamedTuple):
    values: tuple[Value, ...] = (BLACK,)
    stated: bool = False


class MaskPicture(NamedTuple):
    levels: np.ndarray  # How far each pixel is from the background.
    labels: np.ndarray  # The same number for the same index or colour; 0 on the background.
    lossy: bool
    stated: bool  # The user has said what the background is.


def ambiguous(path: Path, doubt: str, example: str = "black") -> InputError:
    return InputError(
        f"{path}: {doubt}, so the background is not certain. State it in a file {STATEMENT} "
        f'beside the mask folder, such as `background: {example}`. Values, "#rrggbb" and lists work'
    )


def statement_of(folder: Path) -> Path | None:
    places = (place / STATEMENT for place in (folder, *folder.parents[:2]))
    return next(filter(Path.is_file, places), None)


def _stated(file: Path) -> Background:
    def value(entry: float | str) -> Value:
        if isinstance(entry, str) and not entry.isdecimal():
            return ImageColor.getrgb(entry)[:3]
        return float(entry)

    try:
        entries = yaml.safe_load(file.read_bytes())["background"]
        first, *others = map(value, entries if isinstance(entries, list) else [entries])
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{file}: needs a line such as `background: white`, `background: [0, 255]` or, "
            'with the quotes, `background: "#440154"`'
        ) from error
    return Background((first, *others), stated=True)


def _vote(mask: MaskFile) -> tuple[Colour, bool] | None:
    """The background that one mask suggests, and whether black could be it as well."""
    if mask.opacity is not None or mask.is_uniform():
        return None
    rim = mask._replace(colours=border(mask.colours)[None])
    if rim.has_colour(BLACK).mean() > 1 - _MOST_OF_BORDER:
        return BLACK, False
    found, counts = np.unique(rim.colours[0], axis=0, return_counts=True)
    colour = mask.colour_at(found[counts.argmax()])
    has_black = bool(mask.has_colour(BLACK).any())
    if rim.has_colour(colour).mean() < (_MOST_OF_BORDER if has_black else 0.5):
        return BLACK, False
    first_in_palette = mask.indices is not None and np.median(border(mask.indices)) == 0
    return colour, has_black and not first_in_palette


def folder_background(folder: Path, files: Sequence[Path]) -> Background:
    """What the user states; else the colour along most masks' borders, unless it vies with black.

    The folder decides, not each file, since one object may fill its photo and another be absent.
    """
    if statement := statement_of(folder):
        return _stated(statement)
    votes: Counter[tuple[Colour, bool]] = Counter()
    for file in files[:: 1 + len(files) // _SAMPLED_MASKS]:
        with suppress(InputError):  # It is named when it is read.
            votes.update(filter(None, [_vote(read_mask_file(file))]))
    colour, rivalled = max(votes, key=lambda v: (votes[v], v[0] == BLACK), default=(BLACK, False))
    if rivalled:
        name = colour_name(colour)
        raise ambiguous(folder, f"its masks are black on a border of {name}", name)
    return Background((colour,))


def colour_name(colour: Value) -> str:
    """As a statement would give it."""
    if not isinstance(colour, tuple):
        return f"{colour:g}"
    if len(set(colour)) == 1:
        return {0.0: "black", 255.0: "white"}.get(colour[0], f"{colour[0]:g}")
    return '"#{:02x}{:02x}{:02x}"'.format(*map(int, colour))


def _pixels_of(mask: MaskFile, value: Value) -> np.ndarray:
    if isinstance(value, tuple):
        return mask.has_colour(value)
    return mask.has_colour((value,) * 3) if mask.indices is None else mask.indices == value


def _colour_of(mask: MaskFile, value: Value) -> Colour:
    if isinstance(value, tuple):
        return value
    if mask.indices is None:
        return (value,) * 3
    return next(map(mask.colour_at, mask.colours[mask.indices == value]), BLACK)


def surrounds(band: np.ndarray, inner: np.ndarray) -> bool:
    """Whether `band` is a rim round `inner`, rather than an object of its own."""
    pixels, square = inner.view(np.uint8), np.ones((3, 3), np.uint8)
    if not 0 < np.count_nonzero(band) <= 2 * np.count_nonzero(inner):
        return False
    outside = cv2.dilate(pixels, square) > pixels
    return bool(cv2.erode(pixels, square).any() and band[outside].mean() > 0.9)


def _void(mask: MaskFile, levels: np.ndarray) -> np.ndarray | None:
    if mask.indices is None and mask.colours.shape[2] == 3:
        void = np.isin(mask.labels(), (int.from_bytes(bytes(VOID_COLOUR)), 0xFFFFFF))
    else:
        void = _pixels_of(mask, VOID)
    if mask.lossy or not void.any():
        return None
    if mask.indices is not None and mask.colour_at(mask.colours[void][0]) == VOID_COLOUR:
        return void
    return void if surrounds(void, (levels > 0) & ~void) else None


def read_mask(path: Path, background: Background) -> MaskPicture:
    mask = read_mask_file(path)
    first, *others = background.values
    levels = mask.distance(_colour_of(mask, first))
    if mask.opacity is not None:  # Painted in any colour, the background's too.
        painted = levels[mask.opacity > 0].any()
        levels = levels * (mask.opacity / np.float32(255)) if painted else mask.opacity
    elif mask.indices is not None and mask.indices.any() and levels.all() and not background.stated:
        levels = mask.distance(_colour_of(mask, 0))  # Each file has a palette of its own.
    gaps = [_pixels_of(mask, value) for value in others]
    if not background.stated:
        _refuse_doubt(mask, levels, first, path)
        gaps += [void for void in [_void(mask, levels)] if void is not None]
    for gap in gaps:
        levels = np.where(gap, 0, levels)
    # Indices are the instances, unless an editor has moved the background away from index 0.
    indexed = mask.indices is not None and not levels[mask.indices == 0].any()
    numbers = mask.indices if indexed and mask.indices is not None else mask.labels()
    labels = (numbers + np.float64(1) if (numbers[levels > 0] == 0).any() else numbers) * (
        levels > 0
    )
    return MaskPicture(levels, labels, mask.lossy, background.stated)


def _refuse_doubt(mask: MaskFile, levels: np.ndarray, background: Value, path: Path) -> None:
    """One file may be unlike the rest of its folder."""
    name, top = colour_name(background), float(levels.max())
    if top <= JPEG_NOISE * mask.lossy:
        return
    if top - levels.min() <= JPEG_NOISE * mask.lossy:
        if background != BLACK:
            raise ambiguous(path, f"is of one colour, but not the other masks' {name}", name)
    elif (rim := border(levels)).size < levels.size and mask.is_flat():
        if levels.min() > 0.1 * top:
            raise ambiguous(path, f"has nothing in {name}", name)
        if (rim > top / 2).mean() >= _ALL_OF_BORDER:
            raise ambiguous(path, f"has {name} only inside, not along its border", name)
