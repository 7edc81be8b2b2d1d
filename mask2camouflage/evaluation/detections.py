"""Reading a COCO results file, in the truth's own photo and class ids."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from ..aliases import Classes
from ..config.zoo import DEFAULT_THRESHOLD
from ..data.classes import class_mapping, class_name
from ..data.dataset import Dataset
from ..data.result_folders import released_by_name
from ..errors import InputError
from ..io import rle
from ..io.files import read_json
from ..io.photos import PHOTO_SUFFIXES
from .metrics import COUNTING, MASK_AP
from .notes import correction_notes, listing_threshold
from .pairing import Prediction, missing, name_of, pair, pair_all

Found = list[dict[str, Any]]  # One photo's COCO records.


class Detections(NamedTuple):
    by_image: dict[Any, Found]  # By the truth's image id.
    classes: Classes  # The file's, if it names them.
    notes: list[str]
    threshold: float  # Fainter finds were left out of the file.
    by_id: bool  # Nothing but numbers ties it to these photos.

    @property
    def spoilt(self) -> tuple[str, ...]:
        """The metrics that need finds which were left out."""
        return MASK_AP * (self.threshold > 0) + COUNTING * (self.threshold > DEFAULT_THRESHOLD)


def read_detections(
    file: Path, truth: Dataset, has_photos: bool, allow_empty: bool, classless: bool = False
) -> Detections:
    """With `classless`, the file's classes need not pair with the truth's."""
    content, notes, threshold = read_json(file), [], 0.0
    try:
        if isinstance(content, dict):
            groups, by_id = _pair_whole(file, content, truth, has_photos), False
            names = {item["id"]: class_name(item) for item in content.get("categories") or []}
            notes, threshold = correction_notes(content), listing_threshold(file)
        else:
            groups, by_id = _pair_list(file, content, truth, allow_empty)
            names = {
                item["category_id"]: item["category"] for item in content if "category" in item
            }
        used = {record["category_id"] for group in groups for record in group}
        theirs = [[number, str(name)] for number, name in names.items()]
        class_ids = dict.fromkeys(used, -1) if classless else _class_ids(file, used, theirs, truth)
        detections = {
            image["id"]: [_detection(file, record, image, class_ids) for record in group]
            for image, group in zip(truth.images, groups, strict=True)
        }
        return Detections(detections, theirs, notes, threshold, by_id)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"{file}: not COCO results with masks and scores ({error!r})") from error


def _grouped(records: Found, key: str) -> dict[str, Found]:
    groups = defaultdict(list)
    for record in records:
        groups[str(record[key])].append(record)
    return groups


def _pair_whole(
    file: Path, content: dict[str, Any], truth: Dataset, has_photos: bool
) -> list[Found]:
    groups = _grouped(content["annotations"], "image_id")
    images = [image for image in content["images"] if "frame" not in image]
    released = released_by_name(file.parent, [image["file_name"] for image in images])
    predictions = [
        Prediction(
            name_of(image["file_name"]),
            groups[str(image["id"])],
            image.get("content_hash"),
            None if "content_hash" in image else released.get(image["file_name"]),
        )
        for image in images
    ]
    return pair_all(truth.images, predictions, file, has_photos)


def _pair_list(
    file: Path, records: Found, truth: Dataset, allow_empty: bool
) -> tuple[list[Found], bool]:
    """A bare list pairs by name if it has names, and by id only if the truth's files give ids.

    Also returns whether it paired by id.
    """
    groups, by_id = _grouped(records, "image_id"), False
    if all(record.get("file_name") for record in records):
        named = {name_of(name): group for name, group in _grouped(records, "file_name").items()}
        paired = pair(truth.images, [Prediction(*entry) for entry in named.items()], file, False)
    elif truth.own_ids and set(groups) <= {str(image["id"]) for image in truth.images}:
        paired, by_id = [groups.get(str(image["id"])) for image in truth.images], True
    elif not all(key.isdecimal() for key in groups):  # Some tools put the name there.
        named = {
            name_of(key) if Path(key).suffix.lower() in PHOTO_SUFFIXES else key: group
            for key, group in groups.items()
        }
        paired = pair(truth.images, [Prediction(*entry) for entry in named.items()], file, False)
    elif truth.own_ids:
        unknown = set(groups) - {str(image["id"]) for image in truth.images}
        raise InputError(f"{file}: has image ids that the truth lacks, such as {min(unknown)}")
    elif len(truth.images) == len(groups) == 1:
        paired, by_id = list(groups.values()), True
    else:
        raise InputError(
            f"{file}: knows photos only by image id, but this truth has no ids to pair them with. "
            'Give as truth the COCO file that the method used, or add "file_name" to each record. '
            "`data convert` writes one that numbers the photos from 1 in name order"
        )
    rows = zip(truth.images, paired, strict=True)
    absent = [Path(image["file_name"]) for image, group in rows if group is None]
    if absent and (not allow_empty or (records and not any(paired))):
        hint = ". If the method found nothing there, add --allow-empty" * (not allow_empty)
        raise missing(file, absent, len(truth.images), hint)
    return [group or [] for group in paired], by_id


def _class_ids(file: Path, used: set[Any], theirs: Classes, truth: Dataset) -> dict[Any, int]:
    """The truth's id for each of the file's, or -1 for a class that the truth lacks."""
    known = [category["id"] for category in truth.categories]
    if not used or not known:
        return dict.fromkeys(used, -1)
    if used <= set(listed := [number for number, _ in theirs]):
        indices = class_mapping(theirs, truth.classes(), str(file))
        return {number: [*known, -1][index] for number, index in zip(listed, indices, strict=True)}
    if len(known) == len(used) == 1:  # Whatever number each side gave it.
        return dict.fromkeys(used, known[0])
    if used - set(known):
        raise InputError(f"{file}: has the category ids {sorted(used)}, but the truth has {known}")
    if not truth.own_ids:
        raise InputError(
            f"{file}: knows classes only by id, and this truth's ids need not be the method's. "
            'Add the class\'s name to each record as "category"'
        )
    return {number: number for number in used}


def _detection(
    file: Path, record: dict[str, Any], image: dict[str, Any], class_ids: dict[Any, int]
) -> dict[str, Any]:
    size = [image["height"], image["width"]]
    mask = rle.from_segmentation(record["segmentation"], *size)
    if mask["size"] != size:
        raise InputError(
            f"{file}: a mask for {image['file_name']} has size {mask['size']}, not {size}"
        )
    if not math.isfinite(float(record["score"])):
        raise InputError(f"{file}: a score for {image['file_name']} is {record['score']}")
    ids = {"image_id": image["id"], "category_id": class_ids[record["category_id"]]}
    return ids | {"score": float(record["score"]), "segmentation": mask}
