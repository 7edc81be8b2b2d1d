"""Data sets in Detectron2's catalogues, and the classes that they bring."""

from collections.abc import Sequence
from functools import partial

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from .. import compat  # noqa: F401
from ..aliases import Classes, Record
from ..errors import InputError
from ..io.files import name_number
from .classes import class_mapping, joint_classes
from .copies import copy_groups, original_name
from .loading import load
from .object_free import refuse_labelled_copies
from .public_sets import STANDARD_NAMES

_registered: set[str] = set()  # The names that are ours, not the user's own.


def _set_classes(name: str, classes: Classes) -> None:
    # Metadata refuses a new value, but the files, or $DETECTRON2_DATASETS, may have changed.
    metadata = MetadataCatalog.get(name)
    fields = {
        "thing_classes": [label for _, label in classes],
        "thing_dataset_id_to_contiguous_id": {number: n for n, (number, _) in enumerate(classes)},
    }
    for stale in fields.keys() & metadata.as_dict():
        delattr(metadata, stale)
    metadata.set(**fields)


def _read(name: str, for_scoring: bool) -> tuple[list[Record], Classes]:
    dataset = load(name, for_scoring)
    indices = {category["id"]: index for index, category in enumerate(dataset.categories)}
    annotations = dataset.by_image()
    records = [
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
    return records, dataset.classes()


def _records(name: str) -> list[Record]:
    records, classes = _read(name, for_scoring=True)
    _set_classes(name, classes)
    return records


def register(name: str) -> None:
    """Make a standard name, or the path of a folder or COCO file, known to Detectron2."""
    if name not in DatasetCatalog:
        DatasetCatalog.register(name, partial(_records, name))
        _registered.add(name)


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


def _training_set(name: str) -> tuple[list[Record], Classes]:
    if name in DatasetCatalog and name not in _registered:
        return get_records(name), classes_of(name)
    return _read(name, for_scoring=False)


def training_records(names: Sequence[str]) -> tuple[list[Record], Classes]:
    """All sets' records, with category ids that index their joint classes."""
    if not names:
        raise InputError("no training data: give --train-data, or set DATASETS.TRAIN")
    sets = {name: _training_set(name) for name in names}
    classes = joint_classes([own for _, own in sets.values()])
    joined: list[Record] = []
    for name, (records, own) in sets.items():
        mapping = class_mapping(own, classes, name)
        for record in records:
            annotations = [
                item | {"category_id": mapping[item["category_id"]]}
                for item in record["annotations"]
            ]
            joined.append(record | {"annotations": annotations})
    labelled = [record["file_name"] for record in joined if record["annotations"]]
    if not labelled:
        raise InputError(
            f"{', '.join(names)}: no photo has an object, so there is nothing to learn to find. "
            "Give object-free photos together with a labelled set"
        )
    bare = [record["file_name"] for records, own in sets.values() if not own for record in records]
    refuse_labelled_copies(bare, labelled)
    return joined, classes


def hold_out(records: list[Record], classes: Classes, share: float) -> list[Record]:
    """Register a share of the photos, chosen by file name, as "holdout", and return the rest.

    Copies of one photo stay on one side, or the score would measure memory.
    """
    chosen = set()
    for group in copy_groups(records):
        if name_number(min(original_name(records[n]["file_name"]) for n in group)) < share * 2**32:
            chosen.update(group)
    aside = [record for index, record in enumerate(records) if index in chosen]
    rest = [record for index, record in enumerate(records) if index not in chosen]
    if not aside or not rest:
        raise InputError(
            f"DATASETS.HOLDOUT {share} leaves {len(aside)} of {len(records)} photos aside, "
            "with the copies of each photo kept together"
        )
    if "holdout" in DatasetCatalog:
        DatasetCatalog.remove("holdout")
    DatasetCatalog.register(
        "holdout", lambda: [r | {"image_id": n} for n, r in enumerate(aside, 1)]
    )
    _set_classes("holdout", classes)
    return rest


for _name in STANDARD_NAMES:
    register(_name)
