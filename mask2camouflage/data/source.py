"""Where one data set's photos and truth lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

# Folder names, in any case and in order of preference.
PHOTO_FOLDERS = ("imgs", "image", "images", "im", "photos", "jpegimages")
MASK_FOLDERS = ("gt_object", "gt", "mask", "masks", "segmentationclass")
INSTANCE_FOLDERS = ("gt_instance", "instance", "instances", "segmentationobject")
TRUTH_FOLDERS = (*MASK_FOLDERS, *INSTANCE_FOLDERS, "labels", "annotations")
TRAINING_SPLITS = ("train", "training")
TEST_SPLITS = ("test", "testing", "val", "valid", "validation")
SPLITS = TRAINING_SPLITS + TEST_SPLITS


@dataclass(frozen=True)
class Source:
    photos: tuple[Path, ...]  # One folder, or for a JSON file the places to try.
    json: Path | None = None
    masks: Path | None = None
    instances: Path | None = None
    names: str = "*"  # Which file names belong to the set.
    shared_masks: bool = False  # The mask folder serves other sets too.
    form: Literal["", "labelme", "yolo", "object-free"] = ""  # If not COCO or mask pictures.
    labels: Path | None = None  # LabelMe's folder, or the file of YOLO's class names.
    subsets: tuple["Source", ...] = ()  # If there are any, the set is these together.

    @property
    def labelled(self) -> bool:
        return bool(self.json or self.masks or self.instances or self.labels or self.form == "yolo")

    def includes(self, name: str) -> bool:
        # COD10K's photos with no camouflaged object are no part of the benchmark.
        return fnmatchcase(name, self.names) and not name.startswith("COD10K-NonCAM")


def subfolder(parent: Path, names: Sequence[str]) -> Path | None:
    children = {child.name.lower(): child for child in parent.iterdir() if child.is_dir()}
    return next((children[name] for name in names if name in children), None)


def beside(photos: Path, below: Path = Path()) -> Source:
    """A photo folder with the mask folders beside it, or the same subfolder of each."""
    folders = (subfolder(photos.parent, names) for names in (MASK_FOLDERS, INSTANCE_FOLDERS))
    masks, instances = (
        folder / below if folder and (folder / below).is_dir() else None for folder in folders
    )
    return Source((photos / below,), None, masks, instances)


def enclosing_photo_folder(folder: Path) -> Path | None:
    """For images/train or images/train/day1, images."""
    return next((p for p in folder.parents[:2] if p.name.lower() in PHOTO_FOLDERS), None)
