"""What must be said beside a score, because of the truth or the results that it rests on."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..aliases import Classes, Record
from ..config.zoo import DEFAULT_THRESHOLD
from ..data.classes import class_mapping, is_classless
from ..data.dataset import has_foreground
from ..io.files import is_result_folder
from ..io.result_folder import listings

CLASSLESS = "The predictions have no classes, so AP takes all the truth's classes as one."


def class_notes(predicted: Classes, true: Classes) -> list[str]:
    if is_classless(predicted, true):
        return [CLASSLESS]
    paired = class_mapping(predicted, true, "the truth")
    unpaired = [name for index, (_, name) in enumerate(true) if predicted and index not in paired]
    return [f"No predicted class has the name of the truth's {unpaired}."] if unpaired else []


def correction_notes(results: Mapping[str, Any]) -> list[str]:
    """Our COCO files show people's decisions in place of the model's finds."""
    checked = {image["id"] for image in results["images"] if image.get("checked")}
    checked |= {row["image_id"] for row in results["annotations"] if row.get("checked")}
    note = (
        f"This is not the model's own score: a person has checked {len(checked)} of the results' "
        f"{len(results['images'])} photos. Run `predict` into a new folder, and score that."
    )
    return [note] if checked else []


def listing_threshold(file: Path) -> float:
    """The score from which `predict` has listed finds in a COCO file. Any other file's is 0."""
    table = listings(file.parent).find("photos.csv") if is_result_folder(file.parent) else None
    if not table:
        return 0
    with (file.parent / table).open(newline="", encoding="utf-8-sig") as rows:
        return max((float(row["threshold"] or 0) for row in csv.DictReader(rows)), default=0)


def threshold_note(threshold: float, effect: str) -> str:
    return f"Finds under {threshold:g} are not listed, {effect}. Run `predict --threshold 0`."


def score_notes(
    records: Sequence[Record], ap: bool = True, binary: bool = True, alarms: bool = True
) -> list[str]:
    """The flags say which kinds of score are shown."""
    notes, total = [], len(records)
    merged = sum(bool(record.get("binary") and record["annotations"]) for record in records)
    if ap and merged:
        notes.append(
            f"This is not the papers' AP: {merged} of {total} photos have only a binary mask, "
            "which counts as one object."
        )
    if alarms and (empty := sum(not record["annotations"] for record in records)):
        notes.append(
            f"False alarms are the percentage of the {empty} object-free photos with a find that "
            f"scores {DEFAULT_THRESHOLD} or more."
        )
    boxed = sum(not has_foreground(record, record["annotations"]) for record in records)
    if binary and boxed:
        notes.append(
            f"The binary metrics leave out {boxed} of {total} photos: an object has only a box."
        )
    return notes
