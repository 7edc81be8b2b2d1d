"""Where one data set's photos and truth lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

# Folder names, in any case and in order of preference.
PHOTO_FOLDERS = ("imgs", "image", "images", "im", "photos")
MASK_FOLDERS = ("gt_object", "gt", "mask", "masks")
INSTANCE_FOLDERS = ("gt_instance", "instance", "instances")


@dataclass(frozen=True)
class Source:
    photos: tuple[Path, ...]  # One folder, or for a JSON file the places to try.
    json: Path | None = None
    masks: Path | None = None
    instances: Path | None = None
    names: str = "*"  # Which file names belong to the set.
    shared_masks: bool = False  # The mask folder serves other sets too.

    @property
    def labelled(self) -> bool:
        return bool(self.json or self.masks or self.instances)

    def includes(self, name: str) -> bool:
        # COD10K's photos with no camouflaged object are no part of the benchmark.
        return fnmatchcase(name, self.names) and not name.startswith("COD10K-NonCAM")


def subfolder(parent: Path, names: Sequence[str]) -> Path | None:
    children = {child.name.lower(): child for child in parent.iterdir() if child.is_dir()}
    return next((children[name] for name in names if name in children), None)


def beside(photos: Path) -> Source:
    masks, instances = (
        subfolder(photos.parent, names) for names in (MASK_FOLDERS, INSTANCE_FOLDERS)
    )
    return Source((photos,), None, masks, instances)
