"""A photo that is decoded only as far as it is needed."""

import io
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from PIL import Image

from .photos import PhotoLike, as_shown, decodes_smaller, open_image, read_photo

JPEG_REDUCTIONS = (8, 4, 2)  # Those that its decoder makes by leaving out work.


@dataclass(frozen=True, eq=False)
class LazyPhoto:
    """It holds its file's bytes, so the file may change or go before all of it is decoded."""

    reduced: Image.Image
    reduction: int = 1
    encoded: bytes = b""

    @classmethod
    def read(cls, photo: PhotoLike, side: float) -> "LazyPhoto":
        """`reduced` keeps at least `side` pixels each way."""
        if not isinstance(photo, str | os.PathLike):
            return cls(read_photo(photo))
        with open_image(photo) as image:
            reduction = _reduction(image, side)
            if reduction == 1:
                return cls(as_shown(image))
            encoded = Path(photo).read_bytes()
            return cls(_decode(encoded, reduction), reduction, encoded)

    @property
    def size(self) -> tuple[int, int]:
        return self.reduced.width * self.reduction, self.reduced.height * self.reduction

    @cached_property
    def full(self) -> Image.Image:
        return self.reduced if self.reduction == 1 else _decode(self.encoded, 1)

    def preview(self, side: int) -> Image.Image:
        """The reduced photo if it is `side` pixels long, or else all of it."""
        return self.reduced if max(self.reduced.size) >= side else self.full


def _reduction(image: Image.Image, side: float) -> int:
    """One that divides both sides: a part of a pixel at an edge would shift the masks."""
    for factor in JPEG_REDUCTIONS:
        if all(length % factor == 0 and length >= side * factor for length in image.size):
            return factor if decodes_smaller(image) else 1
    return 1


def _decode(encoded: bytes, reduction: int) -> Image.Image:
    image = Image.open(io.BytesIO(encoded))
    image.draft(None, (image.width // reduction, image.height // reduction))
    return as_shown(image)
