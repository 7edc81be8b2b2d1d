"""What a Predictor returns for one photo."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..io import rle
from .drawing import draw_instances
from .instances import to_instances
from .rendering import Detections


def foreground_bytes(foreground: np.ndarray) -> np.ndarray:
    """The 8-bit map that the field saves and scores: times 255, truncated."""
    return (foreground * 255).astype(np.uint8)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """N instances, best first, in the upright H x W photo."""

    masks: np.ndarray  # N x H x W bool
    scores: np.ndarray  # N, in [0, 1]
    boxes: np.ndarray  # N x 4: left, top, right, bottom
    classes: np.ndarray  # N indices into `categories`
    foreground: np.ndarray  # H x W float32 in [0, 1]
    photo: Image.Image
    categories: list[tuple[int, str]]  # Each class's COCO id and name.
    crowded: bool = False  # The photo may hold more objects than could be told apart.

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Result({self.photo.width} x {self.photo.height}, {self._labels()})"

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
        arrays = (self.masks, self.scores, self.boxes, self.classes, self.foreground)
        return to_instances(Detections._make([*map(torch.from_numpy, arrays), self.crowded]))
