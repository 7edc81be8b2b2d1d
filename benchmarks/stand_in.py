"""A Predictor whose network takes no time, so that everything around it can be timed."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np

from mask2camouflage import Predictor, Result

SCORES = (0.9, 0.2)  # An animal, and a faint find that is stored but does not count.
GRID = 112  # The side of the default model's logits.


@cache
def _found(width: int, height: int) -> tuple[Any, Any, Any, Any, Any]:
    """Masks, scores, boxes, classes and foreground. The outlines are ragged, as an animal's is."""
    noise = np.random.default_rng(0).normal(size=(GRID, GRID))
    rows, columns = np.mgrid[:GRID, :GRID] / GRID
    masks, maps = [], []
    for score, (x, y, radius) in zip(SCORES, [(0.45, 0.5, 0.22), (0.85, 0.2, 0.07)], strict=True):
        logits = 80 * (radius - np.hypot(columns - x, rows - y))
        logits += 12 * cv2.GaussianBlur(noise, (0, 0), 2)
        masks.append(cv2.resize(logits.astype(np.float32), (width, height)) > 0)
        maps.append(score / (1 + np.exp(-logits)))
    boxes = np.array([cv2.boundingRect(mask.view(np.uint8)) for mask in masks], np.float32)
    boxes[:, 2:] += boxes[:, :2]
    foreground = cv2.resize(np.max(maps, 0).astype(np.float32), (width, height))
    return np.stack(masks), np.float32(SCORES), boxes, np.zeros(len(masks), int), lambda: foreground


class StandIn(Predictor):
    """Photos are decoded and resized as for the default model, and all get the same finds."""

    def __init__(self, batch_size: int) -> None:
        super().__init__(device="cpu")
        self.batch_size = batch_size

    def predict(self, batch: Sequence[Any]) -> list[Result]:
        return [
            Result(*_found(*item.photo.size), False, item.photo, self.categories) for item in batch
        ]
