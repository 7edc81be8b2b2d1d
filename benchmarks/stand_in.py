"""A Predictor whose network takes no time, so that everything around it can be timed.

Run as a script, it is the `mask2camouflage` command with that Predictor.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np

from mask2camouflage import Predictor, Result, cli
from mask2camouflage.config import prediction_config, read_config, zoo
from mask2camouflage.inference.pipeline import build_resizer
from mask2camouflage.inference.preprocess import Prepared
from mask2camouflage.ops.memory import reuse_freed_memory

# Score, centre and radius: an animal, and a faint find that is stored but does not count.
FINDS = ((0.9, 0.45, 0.5, 0.22), (0.2, 0.85, 0.2, 0.07))
GRID = 112  # The side of the default model's logits.
GPU_BATCH = 32


@cache
def found(width: int, height: int) -> tuple[Any, Any, Any, Any, Any]:
    """The fields of a `Result` up to its foreground. Outlines are ragged, as an animal's is."""
    noise = 12 * cv2.GaussianBlur(np.random.default_rng(0).normal(size=(GRID, GRID)), (0, 0), 2)
    rows, columns = np.mgrid[:GRID, :GRID] / GRID
    masks, small = np.zeros((len(FINDS), height, width), bool), np.zeros((GRID, GRID), np.float32)
    for mask, (score, x, y, radius) in zip(masks, FINDS, strict=True):
        logits = 80 * (radius - np.hypot(columns - x, rows - y)) + noise
        levels = cv2.resize((128 + 32 * logits).clip(0, 255).astype(np.uint8), (width, height))
        np.greater(levels, 128, out=mask)
        np.maximum(small, score / (1 + np.exp(-logits)), out=small)
    boxes = np.array([cv2.boundingRect(mask.view(np.uint8)) for mask in masks], np.float32)
    boxes[:, 2:] += boxes[:, :2]
    scores, classes = np.array([find[0] for find in FINDS]), np.zeros(len(FINDS), int)
    return masks, scores, boxes, classes, lambda: cv2.resize(small, (width, height))


class StandIn(Predictor):
    """Photos are decoded and resized as for the default model, and all get the same finds."""

    def __init__(self, batch_size: int = GPU_BATCH) -> None:
        self.config = prediction_config(read_config(zoo.find_config(zoo.DEFAULT_MODEL)))
        self.source, self.categories, self.batch_size = Path(__file__), [(1, "moth")], batch_size
        self._resize = build_resizer(self.config)
        reuse_freed_memory()

    def prepare(self, photo: Any) -> Prepared:
        return self._resize.prepare(photo)

    def predict(self, batch: Sequence[Prepared]) -> list[Result]:
        return [
            Result(*found(*item.photo.size), False, item.photo, self.categories) for item in batch
        ]


if __name__ == "__main__":
    with mock.patch("mask2camouflage.commands.predict.predictor_from", lambda *_: StandIn()):
        cli.main()
