"""Data sets in Detectron2's catalogues, and the classes that they bring."""

import logging
from collections.abc import Sequence
from functools import partial

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from .. import compat  # noqa: F401
from ..aliases import Classes, Record
from ..errors import InputError
from ..io.files import name_number
from .loading import load
from .public_sets import STANDARD_NAMES

logger = logging.getLogger(__name__)


def _records(name: str) -> list[Record]:
    dataset = load(name)
    indices = {category["id"]: index for index, category in enumerate(dataset.categories)}
    metadata = MetadataCatalog.get(name)
    # Metadata refuses a new value, but the files, or $DETECTRON2_DATASETS, may have changed.
    vars(metadata).update(
        thing_classes=[category["name"] for category in dataset.categories],
        thing_dataset_id_to_contiguous_id=indices,
    )
    annotations = dataset.by_image()
    return [
        {key: value for key, value in image.items() if key != "id"}
        | {
            "image_id": image["id"],
            "annotations": [
                annotation
                | {"category_id": indices[annotation["category_id"]], "bbox_mode": BoxMode.XYWH_ABS}
                for annotation in annotations[image["id"]]
            ],
        }
        for image in dataset.images
    ]


def register(name: str) -> None:
    """Make a standard name, or the path of a folder or COCO file, known to Detectron2."""
    if name not in DatasetCatalog:
        DatasetCatalog.register(name, partial(_records, name))


def get_records(name: str) -> list[Record]:
    register(name)
    records: list[Record] = DatasetCatalog.get(name)
    return records


def classes_of(name: str) -> Classes:
    """Known once the set's records have been read."""
    metadata = MetadataCatalog.get(name)
    ids = {
        index: number
        for number, index in metadata.get("thing_dataset_id_to_contiguous_id", {}).items()
    }
    names = metadata.get("thing_classes", ["camouflaged"])
    return [[ids.get(index, index), name] for index, name in enumerate(names)]


def joint_classes(sets: Sequence[Classes]) -> Classes:
    """Sets with one class each are taken to mean the same one. Otherwise names decide."""
    joint = list(sets[0])
    if any(len(classes) > 1 for classes in sets):
        for number, name in (entry for classes in sets[1:] for entry in classes):
            if name not in (known for _, known in joint):
                taken = [used for used, _ in joint]
                joint.append([max(taken) + 1 if number in taken else number, name])
    elif len(names := {classes[0][1] for classes in sets}) > 1:
        logger.warning(
            "Each set has one class, so %s are all taken as %r.", sorted(names), joint[0][1]
        )
    return joint


def class_mapping(source: Classes, target: Classes, name: str) -> list[int]:
    """For each class of `source`, its index in `target` or -1: by name, else by position."""
    if source == target:
        return list(range(len(source)))
    names = [name for _, name in target]
    mapping = [names.index(name) if name in names else -1 for _, name in source]
    if max(mapping) >= 0:
        return mapping
    if len(source) != len(target):
        raise InputError(
            f"{name}: its classes {names} are not the model's {[name for _, name in source]}"
        )
    return list(range(len(source)))


def training_records(names: Sequence[str]) -> tuple[list[Record], Classes]:
    """All sets' records, with category ids that index their joint classes."""
    if not names:
        raise InputError("no training data: give --train-data, or set DATASETS.TRAIN")
    sets = {name: get_records(name) for name in names}
    classes = joint_classes([classes_of(name) for name in names])
    joined = []
    for name, records in sets.items():
        mapping = class_mapping(classes_of(name), classes, name)
        for record in records:
            annotations = [
                item | {"category_id": mapping[item["category_id"]]}
                for item in record["annotations"]
            ]
            joined.append(record | {"annotations": annotations})
    return joined, classes


def hold_out(records: list[Record], classes: Classes, share: float) -> list[Record]:
    """Register a share of the photos, chosen by file name, as "holdout", and return the rest."""
    aside: list[Record] = []
    rest: list[Record] = []
    for record in records:
        chosen = name_number(record["file_name"]) < share * 2**32
        (aside if chosen else rest).append(record)
    if not aside or not rest:
        raise InputError(
            f"DATASETS.HOLDOUT {share} leaves {len(aside)} of {len(records)} photos aside"
        )
    if "holdout" in DatasetCatalog:
        DatasetCatalog.remove("holdout")
    DatasetCatalog.register(
        "holdout", lambda: [r | {"image_id": n} for n, r in enumerate(aside, 1)]
    )
    vars(MetadataCatalog.get("holdout")).update(
        thing_classes=[name for _, name in classes],
        thing_dataset_id_to_contiguous_id={
            number: index for index, (number, _) in enumerate(classes)
        },
    )
    return rest


for _name in STANDARD_NAMES:
    register(_name)
