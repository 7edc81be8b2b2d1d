"""Pictures of masks on photos."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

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


def draw_instances(
    photo: Image.Image,
    masks: Sequence[np.ndarray] | np.ndarray,
    labels: Sequence[str] = (),
    colours: Sequence[int] = (),
) -> Image.Image:
    """A light tint that leaves the animal visible, a dark-edged outline, and a label above.

    `colours` numbers each mask's colour, so that an animal can keep its own through a clip.
    """
    canvas = np.array(photo)
    line = max(1, round(max(photo.size) / 400))
    anchors = []
    for index, mask in reversed(list(enumerate(masks))):  # The best ends on top.
        colour = COLOURS[(colours[index] if colours else index) % len(COLOURS)]
        binary = np.ascontiguousarray(mask).view(np.uint8)
        left, top, width, height = cv2.boundingRect(binary)
        if not width:
            continue
        window = np.s_[top : top + height, left : left + width]
        tint = np.column_stack([np.eye(3) * (1 - TINT), np.multiply(colour, TINT)])
        np.copyto(
            canvas[window], cv2.transform(canvas[window], tint), where=mask[window][..., None]
        )
        contours, _ = cv2.findContours(binary, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(canvas, contours, -1, (0, 0, 0), line + 2, cv2.LINE_AA)
        cv2.drawContours(canvas, contours, -1, colour, line, cv2.LINE_AA)
        if labels:
            anchors.append((labels[index], left, top, colour))
    picture = Image.fromarray(canvas)
    for label, left, top, colour in anchors:
        _write(picture, label, left, top, colour, max(12, max(photo.size) // 40))
    return picture


def _write(
    picture: Image.Image, text: str, left: int, bottom: int, colour: tuple[int, ...], size: int
) -> None:
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(size)
    width, height = draw.textlength(text, font) + size // 2, 1.3 * size
    x, y = max(0, min(left, picture.width - width)), max(0, bottom - height)
    draw.rectangle((x, y, x + width, y + height), colour)
    draw.text((x + size // 4, y), text, "black", font)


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
