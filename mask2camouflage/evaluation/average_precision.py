"""COCO's mask AP on any selection of photos: pycocotools matches once, and we accumulate."""

import contextlib
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params

from ..data.dataset import Dataset

_COCO: Any = Params("segm")
IOUS, RECALLS = _COCO.iouThrs, _COCO.recThrs
AREAS = dict(zip(_COCO.areaRngLbl, _COCO.areaRng, strict=True))


def _evaluated(detections: Mapping[Any, Sequence[Any]], truth: Dataset, area: str) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        coco: Any = COCO()
        coco.dataset = truth.coco() | {"annotations": [dict(item) for item in truth.annotations]}
        coco.createIndex()
        records = [dict(record) for group in detections.values() for record in group]
        scoring: Any = COCOeval(coco, coco.loadRes(records) if records else COCO(), "segm")
        scoring.params.areaRng = [AREAS[area]]
        scoring.evaluate()
    return scoring


def _stacked(parts: list[Any], *rows: int) -> np.ndarray:
    return np.concatenate([np.empty((*rows, 0)), *parts], axis=-1)


class Matches:
    """Which detections are right at each IoU. They are in COCO's order: by class, best first."""

    def __init__(
        self, detections: Mapping[Any, Sequence[Any]], truth: Dataset, area: str = "all"
    ) -> None:
        scoring = _evaluated(detections, truth, area)
        photo_of = {image["id"]: n for n, image in enumerate(truth.images)}
        class_of = {number: n for n, number in enumerate(scoring.params.catIds)}
        cells = [cell for cell in scoring.evalImgs if cell]  # Each is one class in one photo.
        self._class_count = len(class_of)
        self._cell_photos = np.array([photo_of[cell["image_id"]] for cell in cells], int)
        self._cell_classes = np.array([class_of[cell["category_id"]] for cell in cells], int)
        self._cell_objects = np.array([np.count_nonzero(cell["gtIgnore"] == 0) for cell in cells])

        cell = np.repeat(np.arange(len(cells)), [len(cell["dtScores"]) for cell in cells] or 0)
        scores = _stacked([cell["dtScores"] for cell in cells])
        order = np.lexsort((-scores, self._cell_classes[cell]))
        cell, self.scores = cell[order], scores[order]
        self.photos, self._classes = self._cell_photos[cell], self._cell_classes[cell]
        matched, self._ignored = (
            _stacked([cell[key] for cell in cells], len(IOUS)).take(order, axis=1) > 0
            for key in ("dtMatches", "dtIgnore")
        )
        self.right = matched & ~self._ignored
        # COCO ranks equal scores photo by photo, so a photo's ties are repeated as a whole.
        changes = (np.diff(cell, prepend=-1) != 0) | (np.diff(self.scores, prepend=np.inf) != 0)
        self._run_starts = np.flatnonzero(changes)
        self._run_lengths = np.diff(self._run_starts, append=len(cell))

        self.best_ious = np.zeros(len(photo_of))  # Summed over each photo's objects.
        for (image_id, _), ious in scoring.ious.items():
            if len(ious):
                self.best_ious[photo_of[image_id]] += ious.max(0).sum()

    def _ranked(self, counts: np.ndarray) -> np.ndarray:
        """The detections of a set that holds each photo so many times."""
        copies = counts[self.photos[self._run_starts]]
        starts, lengths = self._run_starts.repeat(copies), self._run_lengths.repeat(copies)
        return np.asarray((starts - lengths.cumsum() + lengths).repeat(lengths)) + np.arange(
            lengths.sum()
        )

    def precision(self, counts: np.ndarray) -> np.ndarray:
        """IOUS x RECALLS, as a mean over the classes that have objects. NaN if none has."""
        weights = self._cell_objects * counts[self._cell_photos]
        objects = np.bincount(self._cell_classes, weights, self._class_count)
        if not objects.any():
            return np.full((len(IOUS), len(RECALLS)), np.nan)
        ranked = self._ranked(counts)
        classes = self._classes[ranked]
        # The rankings of every IoU and class lie end to end. Precision peaks only at a right find.
        right, ignored = (
            np.flatnonzero(flags.take(ranked, axis=1)) for flags in (self.right, self._ignored)
        )
        class_starts = np.searchsorted(classes, np.arange(self._class_count))
        starts = (np.arange(len(IOUS))[:, None] * len(ranked) + class_starts).ravel()
        first_right = np.searchsorted(right, starts)
        ranking = np.arange(len(starts)).repeat(np.diff(first_right, append=len(right)))
        found = np.arange(1, len(right) + 1) - first_right[ranking]
        skipped = np.searchsorted(ignored, right) - np.searchsorted(ignored, starts)[ranking]
        tried = right + 1 - starts[ranking] - skipped
        recall = found / np.tile(objects, len(IOUS))[ranking]
        reached = np.searchsorted(RECALLS, recall, "right") - 1
        peaks = np.zeros((len(IOUS), self._class_count, len(RECALLS)))
        np.maximum.at(peaks.ravel(), ranking * len(RECALLS) + reached, found / tried)
        envelope = np.maximum.accumulate(peaks[:, objects > 0, ::-1], axis=-1)[..., ::-1]
        return np.asarray(envelope.mean(1))
