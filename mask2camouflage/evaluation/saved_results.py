"""Scoring any method's saved results: a folder of maps, or a COCO results file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..data.classes import is_classless
from ..data.dataset import Dataset
from ..errors import InputError
from ..io import rle
from ..io.files import is_result_folder
from ..io.result_folder import current_predictions
from .charts import Curve
from .detections import read_detections
from .instance_scores import InstanceScores
from .map_scores import score_maps
from .metrics import BINARY, label
from .notes import class_notes, threshold_note
from .resampling import on_all_photos
from .truth import Truth

_INSTANCE_METRICS = ("AP", "AP50", "AP75", "false_alarms")


@dataclass
class Report:
    summary: dict[str, float]
    notes: list[str]  # What must be said wherever these scores are shown.
    truth: Dataset
    rows: list[dict[str, float]]  # One for each photo; the first score ranks them.
    curves: dict[str, Curve]
    prediction: Callable[[int], np.ndarray]  # A photo's predicted map, by its row.


def evaluate(predictions: Path, truth_name: str, allow_empty: bool = False) -> Report:
    if not predictions.exists():
        raise InputError(f"{predictions}: no such file or folder")
    truth = Truth(truth_name)
    if truth.object_free and predictions.is_dir():
        if not is_result_folder(predictions):
            raise InputError(
                f"{truth_name}: holds photos but no masks, so maps cannot be scored on it. "
                "COCO results can be, for false alarms"
            )
        predictions = current_predictions(predictions)
    if predictions.is_dir():
        return _report_on_maps(predictions, truth)
    return _report_on_instances(predictions, truth, allow_empty)


def _report_on_maps(folder: Path, truth: Truth) -> Report:
    (scores,) = score_maps(truth, [truth.maps_in(folder)])
    columns = (column.tolist() for column in scores.per_photo().values())
    return Report(
        on_all_photos(scores, len(truth.records), BINARY),
        truth.notes(ap=False, binary=True, alarms=False),
        replace(truth.dataset, images=[truth.dataset.images[n] for n in truth.outlined]),
        [dict(zip(BINARY, row, strict=True)) for row in zip(*columns, strict=True)],
        {"over 256 thresholds": scores.curve},
        lambda row: scores.picture(truth.outlined[row]),
    )


def _report_on_instances(file: Path, truth: Truth, allow_empty: bool) -> Report:
    read = read_detections(file, truth.dataset, truth.has_photos, allow_empty)
    true_classes = truth.dataset.classes()
    classless = is_classless(read.classes, true_classes)
    scores, rows = InstanceScores(truth, read.by_image, _INSTANCE_METRICS, classless), []
    best_ious = scores.matches["all"].best_ious.tolist()
    for record, found, best in zip(truth.records, scores.detections, best_ious, strict=True):
        objects = len(record["annotations"])
        overlap = best / objects if objects else float(not found)
        rows.append({"IoU": overlap, "objects": objects, "detections": len(found)})

    def prediction(row: int) -> np.ndarray:
        shown = np.zeros((truth.records[row]["height"], truth.records[row]["width"]))
        for record in scores.detections[row]:
            np.maximum(shown, rle.decode(record["segmentation"]) * record["score"], out=shown)
        return (shown.clip(0, 1) * 255).astype(np.uint8)

    summary = on_all_photos(scores, len(rows), _INSTANCE_METRICS)
    notes = truth.notes(ap=True, binary=False, alarms=True) + read.notes
    if lowered := [label(m) for m in ("AP", "false_alarms") if m in summary and m in read.spoilt]:
        notes.append(threshold_note(read.threshold, f"which lowers {' and '.join(lowered)}"))
    notes += class_notes(read.classes, true_classes)
    return Report(summary, notes, truth.dataset, rows, scores.curves(), prediction)
