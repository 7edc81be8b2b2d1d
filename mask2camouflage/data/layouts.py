"""From a name or path to the data sets that it means."""

import os
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..io.files import visible_files
from ..io.photos import PHOTO_SUFFIXES
from ..io.rle import PREDICTIONS_MARK
from .public_sets import (
    JSON_NAMES,
    LAYOUTS,
    SOURCES,
    STANDARD_NAMES,
    find_standard,
    standard_sources,
)
from .source import INSTANCE_FOLDERS, MASK_FOLDERS, PHOTO_FOLDERS, Source, beside, subfolder

_JSON = frozenset({".json"})


def locate(name: str) -> Source:
    """A standard name under $DETECTRON2_DATASETS, a COCO JSON file, or a folder."""
    if name in STANDARD_NAMES:
        root = Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser().resolve()
        if source := find_standard(root, name):
            return source
        places = ", ".join(layout.photos for layout in LAYOUTS if layout.dataset == name)
        raise InputError(
            f"{name}: no photos with masks or a JSON file under {root} ($DETECTRON2_DATASETS). "
            f"Looked in {places}. Get the set from {SOURCES[name.split('_')[0]]}"
        )
    path = Path(name).expanduser().resolve()
    if path.is_file():
        return _json_source(path)
    if not path.is_dir():
        raise InputError(
            f"{name}: no such file or folder, and not one of {', '.join(STANDARD_NAMES)}"
        )
    if source := folder_source(path):
        return source
    raise InputError(
        f"{name}: no data set here. Expected a COCO JSON file, or a folder of photos "
        f"({', '.join(PHOTO_FOLDERS)}) beside one of masks "
        f"({', '.join(MASK_FOLDERS + INSTANCE_FOLDERS)})"
    )


def truth_source(name: str) -> Source:
    """Like `locate`, but a bare folder of masks will do: each then stands in for its photo."""
    folder = Path(name).expanduser().resolve()
    if (
        name not in STANDARD_NAMES
        and visible_files(folder, PHOTO_SUFFIXES)
        and not json_files(folder)
    ):
        kind = folder.name.lower()
        if kind in INSTANCE_FOLDERS:
            return Source((folder,), instances=folder)
        if kind not in PHOTO_FOLDERS:
            return Source((folder,), masks=folder)
    return locate(name)


def discover(name: str) -> dict[str, Source]:
    """Every data set at or below a path, by a name that says where it is."""
    root = Path(name).expanduser().resolve()
    if name in STANDARD_NAMES or not root.is_dir():
        return {name: locate(name)}
    found = {known: source for known in STANDARD_NAMES if (source := find_standard(root, known))}
    for folder in (root, *sorted(root.glob("[!._]*/")), *sorted(root.glob("[!._]*/[!._]*/"))):
        files = json_files(folder)
        places = files if len(files) > 1 else [folder]
        for place in places:
            source = folder_source(place) if place.is_dir() else _json_source(place)
            if source and not any(_same_set(source, other) for other in found.values()):
                found[str(Path(name, place.relative_to(root)))] = source
    return found or {name: locate(name)}


def _same_set(source: Source, other: Source) -> bool:
    return source.json == other.json if source.json else source.photos[0] in other.photos


def _json_source(file: Path) -> Source:
    # annotations/instances_train.json goes with images/train in CVAT, and with train in COCO.
    subset = file.stem.split("_")[-1]
    folders = [
        folder for parent in file.parents[:2] if (folder := subfolder(parent, PHOTO_FOLDERS))
    ]
    known = [
        source.photos[0]
        for name, files in JSON_NAMES.items()
        if file.name in files
        for root in file.parents[:4]
        for source in standard_sources(root, name)
    ]
    places = [
        *known,
        file.parent,
        *(folder / subset for folder in (*folders, *file.parents[:2])),
        *folders,
        *file.parents[1:2],
    ]
    return Source(tuple(filter(Path.is_dir, places)), file)


def _is_coco(file: Path) -> bool:
    content = file.read_bytes()
    # What `predict` wrote is truth only if the user names it.
    return (
        b'"annotations"' in content
        and b'"images"' in content
        and PREDICTIONS_MARK.encode() not in content
    )


def folder_source(folder: Path) -> Source | None:
    """The one data set in `folder`, which may also be its photo folder."""
    photos = folder if folder.name.lower() in PHOTO_FOLDERS else subfolder(folder, PHOTO_FOLDERS)
    source = beside(photos) if photos else Source(())
    files = json_files(folder)
    if len(files) > 1 and not source.labelled:
        raise InputError(
            f"{folder}: holds several COCO files; name one of {', '.join(map(str, files))}"
        )
    if len(files) == 1:
        return replace(source, json=files[0], photos=_json_source(files[0]).photos)
    return source if source.labelled else None


def json_files(folder: Path) -> list[Path]:
    files = visible_files(folder, _JSON) + visible_files(folder / "annotations", _JSON)
    return [file for file in files if _is_coco(file)]
