"""What a Predictor returns for one photo."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ..io import rle
from ..io.lazy_photo import LazyPhoto
from .drawing import draw_instances
from .instances import to_instances
from .rendering import Detections


def foreground_bytes(foreground: np.ndarray) -> np.ndarray:
    """The 8-bit map that the field saves and scores: times 255, truncated."""
    return (foreground * 255).astype(np.uint8)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Detections):
    """N instances, best first, in the upright H x W photo."""

    source: LazyPhoto
    categories: list[tuple[int, str]]  # Each class's COCO id and name.

    @property
    def photo(self) -> Image.Image:
        return self.source.full

    @property
    def size(self) -> tuple[int, int]:
        """The photo's width and height."""
        return self.source.size

    def preview(self, side: int) -> Image.Image:
        """The photo at `side` pixels long or more, if it has them. Quicker than `photo`."""
        return self.source.preview(side)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Result({self.size[0]} x {self.size[1]}, {self._labels()})"

    @property
    def names(self) -> list[str]:
        return [self.categories[index][1] for index in self.classes]

    def _labels(self) -> list[str]:
        return [f"{name} {score:.0%}" for name, score in zip(self.names, self.scores, strict=True)]

    def draw(self) -> Image.Image:
        return draw_instances(self.photo, self.masks, self._labels())

    def _repr_png_(self) -> bytes:
        picture, buffer = self.draw(), io.BytesIO()
        picture.thumbnail((1024, 1024))
        picture.save(buffer, "PNG")
        return buffer.getvalue()

    def to_coco(self, image_id: int | str = 1) -> list[dict[str, Any]]:
        """COCO result records, with RLE masks and the training data's category ids."""
        return [
            {"image_id": image_id, "category_id": self.categories[index][0], "score": float(score)}
            | rle.geometry(rle.encode(mask))
            for mask, score, index in zip(self.masks, self.scores, self.classes, strict=True)
        ]

    def to_instances(self) -> Any:
        """Detectron2's `Instances`."""
        return to_instances(self)
