"""Scoring any method's saved results: a folder of maps, or a COCO results file."""

import contextlib
import io
import multiprocessing
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tqdm import tqdm

from ..data.dataset import Dataset, Problem, foreground_of
from ..data.layouts import Source, truth_source
from ..data.loading import checked, read_source
from ..data.mask_folders import pictures_by_name
from ..errors import InputError
from ..io import rle
from ..io.files import portable_name, read_json
from ..io.photos import read_photo
from .binary import BinaryScores, score_map


@dataclass
class Report:
    summary: dict[str, float]
    truth: Dataset
    rows: list[dict[str, float]]  # One for each photo; the first score ranks them.
    curves: dict[str, tuple[np.ndarray, np.ndarray]]  # Recall and precision.
    prediction: Callable[[int], np.ndarray]  # A photo's predicted map, by its row.


def evaluate(predictions: Path, truth_name: str, allow_empty: bool = False) -> Report:
    if not predictions.exists():
        raise InputError(f"{predictions}: no such file or folder")
    truth = checked(read_source(truth_source(truth_name), need_photos=False), truth_name)
    return (
        _score_maps(predictions, truth)
        if predictions.is_dir()
        else score_instances(predictions, truth, allow_empty)
    )


def _pair(truth: Dataset, found: dict[str, Any], source: Path) -> list[Any]:
    """For each photo, the entry whose name is the longest tail of its path, less the suffix."""
    paired, missing = [], []
    for image in truth.images:
        parts = PurePosixPath(portable_name(image["file_name"])).with_suffix("").parts
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        if name := next((tail for tail in tails if tail in found), None):
            paired.append(name)
        else:
            missing.append(Path(image["file_name"]).name)
    if missing:
        raise _missing(source, missing, truth)
    if len(set(paired)) < len(paired):
        raise InputError(
            f"{source}: one prediction's name fits several photos; keep their subfolders"
        )
    return [found[name] for name in paired]


def _missing(source: Path, names: list[str], truth: Dataset, hint: str = "") -> InputError:
    listed = ", ".join(names[:5]) + ", ..." * (len(names) > 5)
    return InputError(
        f"{source}: no prediction for {len(names)} of {len(truth.images)} photos: {listed}{hint}"
    )


def _read_map(path: Path, height: int, width: int) -> np.ndarray:
    return cv2.resize(np.asarray(read_photo(path).convert("L")), (width, height))


def _score_file(path: Path, truth: rle.RLE) -> BinaryScores:
    return score_map(_read_map(path, *truth["size"]), rle.decode(truth))


def _score_maps(folder: Path, truth: Dataset) -> Report:
    if (folder / ".progress").is_dir():  # Written by `predict`.
        folder /= "foreground"
    clashes: list[Problem] = []
    files = _pair(truth, pictures_by_name(folder, Source(()), clashes), folder)
    if clashes:
        raise InputError(f"{clashes[0].file}: {clashes[0].cause}")
    annotations = truth.by_image()
    masks = [foreground_of(image, annotations[image["id"]]) for image in truth.images]
    total, rows = BinaryScores(), []
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for scores in tqdm(
            pool.map(_score_file, files, masks, chunksize=4), total=len(files), unit="map"
        ):
            total += scores
            rows.append(scores.summary())
    curves = {"over 256 thresholds": (total.mean("recall"), total.mean("precision"))}
    return Report(
        total.summary(), truth, rows, curves, lambda row: _read_map(files[row], *masks[row]["size"])
    )


def _detections(file: Path, truth: Dataset, allow_empty: bool) -> dict[Any, list[dict[str, Any]]]:
    """Records by the truth's image id. A whole COCO file is paired by name, a bare list by id."""
    content = read_json(file)
    whole = isinstance(content, dict)
    grouped = defaultdict(list)
    for record in content["annotations"] if whole else content:
        grouped[str(record["image_id"])].append(record)
    if whole:
        names = {
            PurePosixPath(portable_name(image["file_name"])).with_suffix("").as_posix(): str(
                image["id"]
            )
            for image in content["images"]
        }
        keys = _pair(truth, names, file)
    else:
        keys = [str(image["id"]) for image in truth.images]
        if unknown := set(grouped) - set(keys):
            raise InputError(f"{file}: has image ids that the truth lacks, such as {min(unknown)}")
        absent = [
            Path(image["file_name"]).name
            for image in truth.images
            if str(image["id"]) not in grouped
        ]
        if absent and not allow_empty:
            raise _missing(
                file, absent, truth, ". If the method found nothing there, add --allow-empty"
            )

    known = [category["id"] for category in truth.categories]
    used = {record["category_id"] for key in keys for record in grouped[key]}
    one_class = len(known) == 1 and len(used) == 1  # Whatever number each side gave it.
    if not one_class and used - set(known):
        raise InputError(f"{file}: has the category ids {sorted(used)}, but the truth has {known}")
    detections = defaultdict(list)
    for image, key in zip(truth.images, keys, strict=True):
        size = [image["height"], image["width"]]
        for record in grouped[key]:
            mask = rle.from_segmentation(record["segmentation"], *size)
            if mask["size"] != size:
                raise InputError(
                    f"{file}: a mask for {image['file_name']} has size {mask['size']}, not {size}"
                )
            category = known[0] if one_class else record["category_id"]
            ids = {"image_id": image["id"], "category_id": category}
            detections[image["id"]].append(
                ids | {"score": float(record["score"]), "segmentation": mask}
            )
    return detections


def score_instances(file: Path, truth: Dataset, allow_empty: bool) -> Report:
    try:
        detections = _detections(file, truth, allow_empty)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"{file}: not COCO results with masks and scores ({error!r})") from error
    if not truth.annotations:
        raise InputError("the truth holds no object, so AP is not defined")
    with contextlib.redirect_stdout(io.StringIO()):
        coco: Any = COCO()
        coco.dataset = truth.coco()
        coco.createIndex()
        records = [dict(record) for group in detections.values() for record in group]
        scoring: Any = COCOeval(coco, coco.loadRes(records) if records else COCO(), "segm")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    summary = {
        name: 100 * float(value)
        for name, value in zip(("AP", "AP50", "AP75"), scoring.stats, strict=False)
    }

    rows, annotations = [], truth.by_image()
    for image in truth.images:
        overlaps = [
            np.asarray(scoring.ious.get((image["id"], item["id"]), [])) for item in truth.categories
        ]
        best = sum(float(overlap.max(0).sum()) for overlap in overlaps if overlap.size)
        objects, found = len(annotations[image["id"]]), len(detections[image["id"]])
        rows.append(
            {
                "IoU": best / objects if objects else float(not found),
                "objects": objects,
                "detections": found,
            }
        )
    precision = np.ma.masked_less(scoring.eval["precision"][..., 0, -1], 0).mean(-1)
    curves = {
        f"IoU {scoring.params.iouThrs[n]:.2f}": (scoring.params.recThrs, precision[n])
        for n in (0, 5, 8)
    }

    def prediction(row: int) -> np.ndarray:
        image = truth.images[row]
        shown = np.zeros((image["height"], image["width"]))
        for record in detections[image["id"]]:
            np.maximum(shown, rle.decode(record["segmentation"]) * record["score"], out=shown)
        return (shown.clip(0, 1) * 255).astype(np.uint8)

    return Report(summary, truth, rows, curves, prediction)
