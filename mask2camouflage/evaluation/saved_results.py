"""Scoring any method's saved results: a folder of maps, or a COCO results file."""

import contextlib
import io
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tqdm import tqdm

from ..data.classes import is_classless
from ..data.dataset import Dataset, foreground_of, has_foreground
from ..data.finding import truth_source
from ..data.loading import checked, read_source
from ..errors import InputError
from ..io import rle
from ..io.files import is_result_folder
from ..io.result_folder import current_predictions
from .binary import BinaryScores, score_map
from .detections import read_detections
from .false_alarms import false_alarm_rate
from .maps import find_maps, read_map
from .notes import class_notes, score_notes

_WORTH_PROCESSES = 50  # Fewer maps are scored before other processes would have started.


@dataclass
class Report:
    summary: dict[str, float]
    notes: list[str]  # What must be said wherever these scores are shown.
    truth: Dataset
    rows: list[dict[str, float]]  # One for each photo; the first score ranks them.
    curves: dict[str, tuple[np.ndarray, np.ndarray]]  # Recall and precision.
    prediction: Callable[[int], np.ndarray]  # A photo's predicted map, by its row.


def evaluate(predictions: Path, truth_name: str, allow_empty: bool = False) -> Report:
    if not predictions.exists():
        raise InputError(f"{predictions}: no such file or folder")
    source = truth_source(truth_name)
    truth = checked(read_source(source, need_photos=False), truth_name)
    has_photos = not {source.masks, source.instances} & set(source.photos)
    if source.form == "object-free" and predictions.is_dir():
        if not is_result_folder(predictions):
            raise InputError(
                f"{truth_name}: holds photos but no masks, so maps cannot be scored on it. "
                "COCO results can be, for false alarms"
            )
        predictions = current_predictions(predictions)
    if predictions.is_dir():
        return _score_maps(predictions, truth, has_photos)
    detections, classes, notes = read_detections(predictions, truth, has_photos, allow_empty)
    notes += class_notes(classes, truth.classes())
    if is_classless(classes, truth.classes()):
        first = {"category_id": truth.categories[0]["id"]}
        merged = [annotation | first for annotation in truth.annotations]
        truth = replace(truth, annotations=merged, categories=truth.categories[:1])
    report = _score_instances(detections, truth)
    return replace(report, notes=report.notes + notes)


def _score_file(path: Path, truth: rle.RLE) -> BinaryScores:
    return score_map(read_map(path, *truth["size"]), rle.decode(truth))


def _score_files(files: list[Path], masks: list[rle.RLE]) -> Iterator[BinaryScores]:
    if len(files) < _WORTH_PROCESSES:
        yield from map(_score_file, files, masks)
        return
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(_score_file, files, masks, chunksize=4)


def _score_maps(folder: Path, truth: Dataset, has_photos: bool) -> Report:
    annotations, notes = truth.by_image(), score_notes(truth.records(), ap=False)
    images = [image for image in truth.images if has_foreground(image, annotations[image["id"]])]
    if not images:
        raise InputError("every photo of the truth has an object with only a box")
    files = find_maps(folder, images, has_photos)
    masks = [foreground_of(image, annotations[image["id"]]) for image in images]
    total, rows = BinaryScores(), []
    for scores in tqdm(_score_files(files, masks), total=len(files), unit="map", disable=None):
        total += scores
        rows.append(scores.summary())
    curves = {"over 256 thresholds": (total.mean("recall"), total.mean("precision"))}

    def prediction(row: int) -> np.ndarray:
        return read_map(files[row], *masks[row]["size"])

    return Report(total.summary(), notes, replace(truth, images=images), rows, curves, prediction)


def _coco_scoring(detections: dict[Any, list[dict[str, Any]]], truth: Dataset) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        coco: Any = COCO()
        coco.dataset = truth.coco()
        coco.createIndex()
        records = [dict(record) for group in detections.values() for record in group]
        scoring: Any = COCOeval(coco, coco.loadRes(records) if records else COCO(), "segm")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return scoring


def _score_instances(detections: dict[Any, list[dict[str, Any]]], truth: Dataset) -> Report:
    summary, curves, ious, annotations = {}, {}, {}, truth.by_image()
    if truth.annotations:  # Otherwise AP is not defined.
        scoring = _coco_scoring(detections, truth)
        names, ious = ("AP", "AP50", "AP75"), scoring.ious
        summary = {name: 100 * float(ap) for name, ap in zip(names, scoring.stats, strict=False)}
        precision = np.ma.masked_less(scoring.eval["precision"][..., 0, -1], 0).mean(-1)
        curves = {
            f"IoU {scoring.params.iouThrs[n]:.2f}": (scoring.params.recThrs, precision[n])
            for n in (0, 5, 8)
        }
    rows, on_empty = [], []
    for image in truth.images:
        overlaps = [
            np.asarray(ious.get((image["id"], item["id"]), [])) for item in truth.categories
        ]
        best = sum(float(overlap.max(0).sum()) for overlap in overlaps if overlap.size)
        objects, found = len(annotations[image["id"]]), detections[image["id"]]
        overlap = best / objects if objects else float(not found)
        rows.append({"IoU": overlap, "objects": objects, "detections": len(found)})
        if not objects:
            on_empty.append([record["score"] for record in found])
    if on_empty:
        summary["false_alarms"] = false_alarm_rate(on_empty)

    def prediction(row: int) -> np.ndarray:
        image = truth.images[row]
        shown = np.zeros((image["height"], image["width"]))
        for record in detections[image["id"]]:
            np.maximum(shown, rle.decode(record["segmentation"]) * record["score"], out=shown)
        return (shown.clip(0, 1) * 255).astype(np.uint8)

    return Report(
        summary, score_notes(truth.records(), binary=False), truth, rows, curves, prediction
    )
