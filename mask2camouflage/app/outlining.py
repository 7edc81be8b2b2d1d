"""Having the model outline what a person has drawn a box round."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from ..io import rle
from ..survey.entries import Entry
from ..survey.store import SAME_OBJECT, Store

if TYPE_CHECKING:
    from ..inference.predictor import Predictor

Box = Sequence[int]  # Left, top, right, bottom.

LOWEST_SCORE = 0.02  # The person has said that something is there.
MARGINS = (0.3, 1.0)  # Of the windows, in lengths of the box. Camouflage shows against its ground.
SLACK = 0.1  # By this share of its sides, a hasty box may cut the animal.
LEAST_FIT = 0.25
SCORE_WEIGHT = 0.25  # The power of the score that ranks finds, beside their fit.


def _grown(box: Box, across: float, down: float, size: tuple[int, int]) -> tuple[int, ...]:
    corners = np.add(box, [-across, -down, across, down])
    return tuple(corners.clip(0, size * 2).round().astype(int).tolist())


def _slices(box: Box) -> tuple[slice, slice]:
    return np.s_[box[1] : box[3], box[0] : box[2]]


def _fit(mask: np.ndarray, clipped: np.ndarray, box: Box) -> float:
    """How well the mask fills the box, times how much of it lies there."""
    around: Any = [cv2.boundingRect(clipped.view(np.uint8))]
    wanted: Any = [[box[0], box[1], box[2] - box[0], box[3] - box[1]]]
    overlap = coco_mask.iou(np.array(around, float), np.array(wanted, float), [False])
    return float(overlap[0][0] * clipped.sum() / max(1, mask.sum()))


def outline(predictor: "Predictor", photo: Image.Image, box: Box) -> tuple[np.ndarray, str] | None:
    """The mask, at the photo's size, and the class of the find that best fits the box."""
    predictor = copy.copy(predictor)
    predictor.threshold = LOWEST_SCORE
    width, height = box[2] - box[0], box[3] - box[1]
    length, best, found = max(width, height), 0.0, None
    for window in dict.fromkeys(_grown(box, m * length, m * length, photo.size) for m in MARGINS):
        left, top, right, bottom = window
        piece = photo.crop((left, top, right, bottom))
        (result,) = predictor.predict([predictor.prepare(piece)])
        inner = (box[0] - left, box[1] - top, box[2] - left, box[3] - top)
        allowed = np.zeros(piece.size[::-1], bool)
        allowed[_slices(_grown(inner, SLACK * width, SLACK * height, piece.size))] = True
        for mask, score, name in zip(result.masks, result.scores, result.names, strict=True):
            clipped = mask & allowed
            fit = _fit(mask, clipped, inner)
            if fit >= LEAST_FIT and (merit := fit * score**SCORE_WEIGHT) > best:
                best, found = merit, (window, clipped, name)
    if not found:
        return None
    whole = np.zeros(photo.size[::-1], bool)
    whole[_slices(found[0])] = found[1]
    return whole, found[2]


def counted_already(
    store: Store, entry: Entry, frame: int, threshold: float | None, mask: np.ndarray
) -> str | None:
    """The id of the subject that this mask would count a second time."""
    finds = store.finds(entry, frame, threshold)
    new: Any = [rle.encode(mask)]
    old: Any = store.masks(finds)
    overlaps = zip(finds, coco_mask.iou(old, new, [False]), strict=True)
    return next((find.subject.id for find, (iou,) in overlaps if iou >= SAME_OBJECT), None)
