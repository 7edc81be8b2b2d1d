"""Pictures of masks on photos."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ..io.pixels import as_array

# Hues that stand out from soil, leaves and water, and from each other.
COLOURS = [
    (255, 0, 170),
    (0, 229, 255),
    (255, 214, 0),
    (140, 90, 255),
    (255, 100, 0),
    (0, 255, 130),
]
TINT = 0.3
KEPT_WORDS = 2048  # Each percentage in twenty sizes.


class Patch(NamedTuple):
    """A mask, cut down to its box."""

    left: int
    top: int
    mask: np.ndarray  # bool

    @classmethod
    def of(cls, mask: np.ndarray, box: Sequence[int] | None = None) -> "Patch":
        """`box` is left, top, width and height, where they are known."""
        left, top, width, height = box or cv2.boundingRect(
            np.ascontiguousarray(mask).view(np.uint8)
        )
        return cls(left, top, mask[top : top + height, left : left + width].copy())

    @property
    def window(self) -> tuple[slice, slice]:
        height, width = self.mask.shape
        return np.s_[self.top : self.top + height, self.left : self.left + width]

    def scaled(self, across: float, down: float) -> "Patch":
        height, width = self.mask.shape
        size = max(1, int(width * across)), max(1, int(height * down))
        mask = cv2.resize(self.mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        return Patch(int(self.left * across), int(self.top * down), mask.view(bool))


def draw_instances(
    photo: Image.Image,
    masks: Sequence[np.ndarray] | np.ndarray,
    labels: Sequence[str] = (),
) -> Image.Image:
    canvas = as_array(photo)
    paint(canvas, [Patch.of(mask) for mask in masks], labels)
    return Image.fromarray(canvas)


def paint(
    canvas: np.ndarray,
    patches: Sequence[Patch],
    labels: Sequence[str] = (),
    colours: Sequence[int] = (),
) -> None:
    """A light tint that leaves the animal visible, a dark-edged outline, and a label above.

    `colours` numbers each mask's colour, so that an animal can keep its own through a clip.
    """
    side = max(canvas.shape[:2])
    line, tags = max(1, round(side / 400)), []
    for index, patch in reversed(list(enumerate(patches))):  # The best ends on top.
        if not patch.mask.size:
            continue
        colour = COLOURS[(colours[index] if colours else index) % len(COLOURS)]
        binary, under = patch.mask.view(np.uint8), canvas[patch.window]
        cv2.copyTo(cv2.transform(under, _tint(colour)), binary, under)
        contours, _ = cv2.findContours(
            binary, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(patch.left, patch.top)
        )
        cv2.drawContours(canvas, contours, -1, (0, 0, 0), line + 2, cv2.LINE_AA)
        cv2.drawContours(canvas, contours, -1, colour, line, cv2.LINE_AA)
        if labels:
            tags.append((_tag(labels[index], colour, max(12, side // 40)), patch))
    for tag, patch in tags:
        height, width = tag.shape[:2]
        left, top = max(0, min(patch.left, canvas.shape[1] - width)), max(0, patch.top - height)
        under = canvas[top : top + height, left : left + width]
        under[:] = tag[: under.shape[0], : under.shape[1]]


@cache
def _tint(colour: tuple[int, ...]) -> np.ndarray:
    return np.column_stack([np.eye(3) * (1 - TINT), np.multiply(colour, TINT)])


@lru_cache(maxsize=KEPT_WORDS)
def _ink(word: str, size: int) -> np.ndarray:
    """How much of the ground shows through a word, from 0 to 255."""
    font = ImageFont.load_default(size)
    picture = Image.new("L", (round(font.getlength(word)), round(1.3 * size) + 1), 255)
    ImageDraw.Draw(picture).text((0, 0), word, 0, font)
    return np.asarray(picture)


def _tag(text: str, colour: tuple[int, ...], size: int) -> np.ndarray:
    """Black on `colour`. Rendering text is slow and holds the GIL, but few words ever occur."""
    space = _ink(" ", size)
    parts = [part for word in text.split(" ") for part in (_ink(word, size), space)]
    ink = np.concatenate([space, *parts], axis=1)
    return cv2.transform(ink, np.array(colour)[:, None] / 255)


def contact_sheet(
    tiles: Sequence[tuple[Image.Image, str]], columns: int, side: int = 300
) -> Image.Image:
    """Captioned pictures in a grid."""
    caption_height, font = 20, ImageFont.load_default(12)
    rows = max(1, math.ceil(len(tiles) / columns))
    sheet = Image.new("RGB", (columns * side, rows * (side + caption_height)), "white")
    for index, (tile, caption) in enumerate(tiles):
        x, y = index % columns * side, index // columns * (side + caption_height)
        sheet.paste(ImageOps.pad(tile.convert("RGB"), (side - 4, side), color="white"), (x, y))
        ImageDraw.Draw(sheet).text((x + 2, y + side + 2), caption[-46:], "black", font)
    return sheet
