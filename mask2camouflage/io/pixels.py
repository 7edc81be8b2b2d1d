"""Pictures as arrays and as JPEG, while other threads run. Pillow's own ways hold the GIL."""

import cv2
import numpy as np
from PIL import Image

BAND_PIXELS = 1 << 20  # Copied at a time, so that a large photo needs no second full copy.
LONGEST_JPEG_SIDE = 65500


def as_array(photo: Image.Image) -> np.ndarray:
    """A writable H x W x 3 copy of an RGB picture, as `np.array` gives."""
    width, height = photo.size
    pixels = np.empty((height, width, 3), np.uint8)
    rows = min(height, max(1, BAND_PIXELS // width))
    padded = np.empty((rows, width, 4), np.uint8)
    band = Image.frombuffer("RGBX", (width, rows), padded, "raw", "RGBX", 0, 1)
    band.readonly = False  # Or Pillow would paste into a copy.
    for top in range(0, height, rows):
        part = pixels[top : top + rows]
        band.paste(photo if rows == height else photo.crop((0, top, width, top + len(part))))
        cv2.cvtColor(padded[: len(part)], cv2.COLOR_RGBA2RGB, part)
    return pixels


def shrunk(pixels: np.ndarray, side: int) -> np.ndarray:
    """With no side longer than `side`. Never the array that was given."""
    height, width = pixels.shape[:2]
    scale = min(1, side / max(height, width))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    # Averaging is fast for whole factors only, and interpolating is smooth for factors below 2.
    if (factor := min(int(1 / scale), height, width)) > 1:
        whole = pixels[: height - height % factor, : width - width % factor]
        pixels = cv2.resize(
            whole, (width // factor, height // factor), interpolation=cv2.INTER_AREA
        )
    return cv2.resize(pixels, size)


def into_jpeg(pixels: np.ndarray, quality: int) -> bytes:
    """Uses the RGB `pixels` up. A panorama is shrunk to what JPEG can hold."""
    if max(pixels.shape) > LONGEST_JPEG_SIDE:
        pixels = shrunk(pixels, LONGEST_JPEG_SIDE)
    pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR, pixels)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
