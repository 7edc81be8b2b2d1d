"""Reading YOLO segmentation sets: images/ beside labels/, with a line of text for each object."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..errors import InputError
from ..io.files import portable_name, visible_files
from ..io.photos import PHOTO_SUFFIXES, read_header
from .annotations import add_image, box_round
from .classes import class_name
from .dataset import Dataset, Problem
from .json_kinds import text_of
from .photo_search import find_photos
from .source import Source, subfolder

_TEXT, _YAML = frozenset({".txt"}), frozenset({".yaml", ".yml"})
_NAME_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")
_NAMES_KEY = re.compile(r"^\W?names\W?\s*:", re.MULTILINE)
_OVERHANG = 0.25  # Tools let an outline stray past the photo's edge, but not by more than this.


def _settings(file: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{file}: cannot be read as YAML ({error})") from error
    return content if isinstance(content, dict) else {}


def data_file(folder: Path) -> Path | None:
    """The data.yaml of a set, whatever it is called."""
    files = sorted(visible_files(folder, _YAML), key=lambda file: file.stem != "data")
    return next((file for file in files if _NAMES_KEY.search(text_of(file))), None)


def splits(file: Path) -> dict[str, Source]:
    """The parts that a data.yaml names. One that is not on disk, or has no labels, is left out."""
    settings = _settings(file)
    if "kpt_shape" in settings:
        raise InputError(f"{file}: describes key points, which cannot teach masks")
    roots = (file.parent, file.parent / portable_name(str(settings.get("path") or "")))
    found = {}
    for split in ("train", "val", "test"):
        entries = settings.get(split) or []
        places = [_place(str(entry), roots) for entry in np.atleast_1d(entries)]
        labelled = tuple(p for p in places if p and (p.is_file() or _label_folder(p)))
        if labelled and all(places):
            found[split] = Source(tuple(filter(None, places)), form="yolo", labels=file)
        elif places and split == "train":
            raise InputError(
                f"{file}: its training photos, {entries}, or their labels are not found"
            )
    return found


def _place(entry: str, roots: tuple[Path, ...]) -> Path | None:
    """Roboflow writes ../train/images for train/images, and others their own machine's path."""
    parts = Path(portable_name(entry)).parts
    tails = [Path(*parts[start:]) for start in range(len(parts))] or [Path()]
    tails.sort(key=lambda tail: tail.is_absolute() or ".." in tail.parts)
    tails = [tail for tail in tails if len(tail.parts) >= min(2, len(parts) - parts.count(".."))]
    places = (root / tail for tail in tails for root in roots)
    return next((place.resolve() for place in places if place.exists()), None)


def _label_folder(photos: Path) -> Path | None:
    """Where labels/ mirrors this folder of images/, or else the folder itself if it has labels."""
    top = next((path for path in (photos, *photos.parents) if path.name.lower() == "images"), None)
    labels = top and subfolder(top.parent, ["labels"])
    mirrored = [labels / photos.relative_to(top)] if top and labels else []
    for place in (*mirrored, photos):
        deep = place != photos  # Any folder may be asked about, so do not search all below it.
        stems = {file.stem for file in visible_files(place, _TEXT, deep)}
        if stems and stems & {file.stem for file in visible_files(photos, PHOTO_SUFFIXES, deep)}:
            return place
    return None


def yolo_source(photos: Path) -> Source | None:
    """A folder of photos that has YOLO labels."""
    if not (labels := _label_folder(photos)):
        return None
    for folder in (photos, *photos.parents[:3]):
        lists = (folder / name for name in _NAME_LISTS)
        if names := data_file(folder) or next(filter(Path.is_file, lists), None):
            return Source((photos,), form="yolo", labels=names)
    return Source((photos,), form="yolo") if labels != photos else None


def _class_names(file: Path | None) -> dict[int, str]:
    if not file:
        return {}
    if file.suffix.lower() not in _YAML:
        if "\N{REPLACEMENT CHARACTER}" in (text := text_of(file)):
            raise InputError(f"{file}: is not Unicode text; save it as UTF-8")
        return dict(enumerate(line.strip() for line in text.strip().splitlines()))
    # As text: YAML would make a class called "no" False, and "007" 7.
    names = yaml.load(file.read_bytes(), yaml.BaseLoader)["names"]
    if isinstance(names, dict) and all(number.isdecimal() for number in names):
        return {int(number): str(name) for number, name in names.items()}
    if not isinstance(names, list):
        raise InputError(f"{file}: `names` must list the classes, or give each number's name")
    return dict(enumerate(map(str, names)))


def _photos(place: Path, problems: list[Problem]) -> list[Path]:
    """Those in a folder, or listed in a text file."""
    if place.is_dir():
        return visible_files(place, PHOTO_SUFFIXES, recursive=True)
    names = [portable_name(line.strip()) for line in text_of(place).splitlines() if line.strip()]
    found = find_photos(names, (place.parent,))
    cause = f"listed in {place}, but not found"
    problems += [Problem(name, cause, True) for name in names if name not in found]
    return [photo.resolve() for photo in found.values()]


def _objects(file: Path, height: int, width: int, names: dict[int, str]) -> list[dict[str, Any]]:
    objects = []
    for line, text in enumerate(text_of(file).splitlines(), 1):
        try:
            if fields := text.split():
                objects.append(_object([float(field) for field in fields], height, width, names))
        except ValueError as error:
            raise InputError(f"{file}: line {line} is not a YOLO outline ({error})") from error
    return objects


def _object(numbers: list[float], height: int, width: int, names: dict[int, str]) -> dict[str, Any]:
    category, *shares = numbers
    if category < 0 or not category.is_integer() or (names and category not in names):
        raise ValueError(f"there is no class {category:g}")
    if len(shares) < 4 or len(shares) % 2:
        raise ValueError("expected a class, then pairs of x and y")
    if not all(-_OVERHANG <= share <= 1 + _OVERHANG for share in shares):
        raise ValueError("x and y must be shares of the photo, from 0 to 1")
    points = np.reshape(shares, (-1, 2)) * (width, height)
    if len(points) == 2:  # A box's centre and size.
        corners = points[0] + np.outer([-0.5, 0.5], points[1])
        return {"category_id": int(category)} | box_round(*corners.T.tolist())
    return {"category_id": int(category), "segmentation": [points.ravel().tolist()]}


def read_yolo(source: Source) -> Dataset:
    dataset, names = Dataset(), _class_names(source.labels)
    photos = [photo for place in source.photos for photo in _photos(place, dataset.problems)]
    label_files = {
        folder: {portable_name(file.stem): file for file in visible_files(labels, _TEXT)}
        for folder in {photo.parent for photo in photos}
        if (labels := _label_folder(folder))
    }
    for number, photo in enumerate(photos, 1):
        try:
            if photo.parent not in label_files:
                cause = "left out: no photo of its folder has a label file"
                dataset.problems.append(Problem(str(photo), cause))
                continue
            header = read_header(photo)
            if not (file := label_files[photo.parent].get(portable_name(photo.stem))):
                cause = "no label file, which in YOLO's format means no object"
                dataset.problems.append(Problem(str(photo), cause))
            objects = _objects(file, *header[:2], names) if file else []
            add_image(dataset, {"id": number}, photo, header, objects)
        except InputError as error:
            dataset.problems.append(Problem.from_error(error))
    used = {annotation["category_id"] for annotation in dataset.annotations}
    if not names:
        cause = "no data.yaml or classes.txt names the classes, so they are called by number"
        dataset.problems.append(Problem(str(source.photos[0]), cause))
    for number in sorted(names or used):
        name = class_name({"id": number, "name": names.get(number)})
        dataset.categories.append({"id": number, "name": name})
    return dataset
