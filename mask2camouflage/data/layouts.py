"""Which labelled sets lie in a folder, as annotation tools and people lay them out."""

from dataclasses import replace
from pathlib import Path

from ..io.files import is_result_folder, visible_files
from ..io.photos import PHOTO_SUFFIXES
from ..io.result_folder import CHECKED
from . import yolo
from .json_kinds import coco_files, labelme_files
from .photo_search import json_source
from .result_folders import is_guess
from .source import (
    PHOTO_FOLDERS,
    SPLITS,
    TRUTH_FOLDERS,
    Source,
    beside,
    enclosing_photo_folder,
    subfolder,
)


def parts(path: Path) -> dict[str, Source]:
    """The labelled sets that a path means: one, or each split by its name."""
    if path.is_file():
        is_yaml = path.suffix.lower() in (".yaml", ".yml")
        return yolo.splits(path) if is_yaml else {"": json_source(path)}
    if found := parts_in(path):
        return found
    splits = {split: folder for split in SPLITS if (folder := subfolder(path, [split]))}
    found = {split: source for split, folder in splits.items() if (source := folder_source(folder))}
    if not found and not is_result_folder(path) and any(labelme_files(path, recursive=True)):
        return {"": Source((path,), form="labelme", labels=path)}
    return found


def parts_in(folder: Path) -> dict[str, Source]:
    """As `parts`, but for what lies in the folder itself."""
    source = _with_masks(folder)
    if is_result_folder(folder):
        if (folder / CHECKED).is_file():
            return {"": Source((), folder / CHECKED)}
        masks = visible_files(source.masks, PHOTO_SUFFIXES, True) if source.masks else []
        if all(is_guess(mask, source.masks) for mask in masks) and not source.instances:
            source = Source(source.photos)
        if not source.photos:
            return {}
    files = coco_files(folder)
    if len(files) == 1:
        return {"": replace(source, json=files[0], photos=json_source(files[0]).photos)}
    if source.labelled:
        return {"": source}
    if files:
        return _subsets(files)
    if (file := yolo.data_file(folder)) and (splits := yolo.splits(file)):
        return splits
    return {"": other} if (other := _with_label_files(folder, source)) else {}


def _with_masks(folder: Path) -> Source:
    photos = folder if folder.name.lower() in PHOTO_FOLDERS else subfolder(folder, PHOTO_FOLDERS)
    if photos:
        return beside(photos)
    if top := enclosing_photo_folder(folder):
        return beside(top, folder.relative_to(top))
    return Source(())


def _with_label_files(folder: Path, source: Source) -> Source | None:
    places = (folder, *source.photos, *(folder / name for name in ("annotations", "labels")))
    if any(any(labelme_files(place)) for place in places):
        return Source(source.photos or (folder,), form="labelme", labels=folder)
    if source.photos or visible_files(folder, PHOTO_SUFFIXES):
        return yolo.yolo_source(source.photos[0] if source.photos else folder)
    return None


def _subsets(files: list[Path]) -> dict[str, Source]:
    """Several COCO files are splits, or CVAT's subsets of one set, or the user must choose."""
    words = [file.stem.lower().split("_")[-1].rstrip("0123456789") for file in files]
    sources = [json_source(file) for file in files]
    if len(set(words)) == len(words) and set(words) & set(SPLITS):
        return dict(zip(words, sources, strict=True))
    photos = (file.parents[1] / "images" / file.stem.removeprefix("instances_") for file in files)
    if not set(words) & set(SPLITS) and all(folder.is_dir() for folder in photos):
        return {"": Source((files[0].parents[1] / "images",), subsets=tuple(sources))}
    return {file.name: source for file, source in zip(files, sources, strict=True)}


def folder_source(folder: Path) -> Source | None:
    """The labelled set in `folder`, which may also be its photo folder. Of several, the first."""
    return next(iter(parts_in(folder).values()), None)


def set_around(folder: Path) -> Path | None:
    """The data set among whose photos or truth this folder lies."""
    names = PHOTO_FOLDERS + TRUTH_FOLDERS
    places = (p.parent for p in (folder, *folder.parents) if p.name.lower() in names and p.is_dir())
    return next((p for p in places if not is_result_folder(p) and folder_source(p)), None)
