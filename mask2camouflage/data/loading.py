"""From a name or path to a checked data set, remembered between runs."""

import contextlib
import logging
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..io.files import cache_dir, digest, read_json, stamp, visible_files, write_json
from ..io.photos import PHOTO_SUFFIXES
from .background import statement_of
from .coco_json import read_coco_json
from .dataset import Dataset, Problem, foreground_of, joined
from .finding import locate
from .labelme import read_labelme
from .mask_folders import read_mask_folders
from .object_free import read_object_free
from .source import Source
from .yolo import read_yolo

logger = logging.getLogger(__name__)

READER_VERSION = 3  # Raise it when the same files would be read differently.
_READERS = {"labelme": read_labelme, "yolo": read_yolo, "object-free": read_object_free}


def _cached_mask_folders(source: Source) -> Dataset:
    folders = list(filter(None, (source.photos[0], source.masks, source.instances)))
    files = [
        path for folder in folders for path in visible_files(folder, PHOTO_SUFFIXES, recursive=True)
    ]
    files += filter(None, map(statement_of, folders))
    state = digest(READER_VERSION, [stamp(path) for path in files if path.exists()], files)
    entry = cache_dir() / "datasets" / f"{digest(source)}.json"
    with contextlib.suppress(InputError):
        stored = read_json(entry)
        if stored.pop("state") == state:
            return Dataset(**stored | {"problems": [Problem(*row) for row in stored["problems"]]})
    dataset = read_mask_folders(source)
    if not any(problem.fatal for problem in dataset.problems):  # Such as a permission, soon mended.
        with contextlib.suppress(OSError):  # A read-only home only costs time.
            write_json(entry, {"state": state, **vars(dataset)})
    return dataset


def read_source(source: Source, need_photos: bool = True) -> Dataset:
    """The usable part of a data set, and a list of what is wrong with the rest."""
    if source.subsets:
        return joined([read_source(subset, need_photos) for subset in source.subsets])
    if source.form:
        return _READERS[source.form](source)
    if not source.json:
        return _cached_mask_folders(source)
    dataset = read_coco_json(source, need_photos)
    if dataset.images and (source.masks or source.instances):
        _add_mask_folders(dataset, source)
    return dataset


def _add_mask_folders(dataset: Dataset, source: Source) -> None:
    """Beside a JSON file, masks are the binary metrics' truth, and show what the file lacks."""
    listed = {image["file_name"]: image for image in dataset.images}
    # The folder that holds most of the photos. Some may be absent, if only scores are wanted.
    photos = max(
        source.photos,
        key=lambda place: (
            sum(Path(file).is_relative_to(place) for file in listed),
            len(place.parts),
        ),
    )
    instances = None if source.masks else source.instances
    folders = _cached_mask_folders(
        replace(source, json=None, instances=instances, photos=(photos,))
    )
    masks = folders.by_image()
    for image in folders.images:
        if image["file_name"] in listed:
            listed[image["file_name"]]["foreground"] = foreground_of(image, masks[image["id"]])
        else:
            cause = f"has a mask, but is left out: {source.json} is used, and does not list it"
            dataset.problems.append(Problem(image["file_name"], cause))
    dataset.problems += [problem for problem in folders.problems if problem.fatal]


def load(name: str, for_scoring: bool = False) -> Dataset:
    return checked(read_source(locate(name, for_scoring)), name)


def unusable(dataset: Dataset) -> str | None:
    """Why a set is of no use, though no one file of it is at fault."""
    if not dataset.images:
        return "holds no photo with truth. Photos and truth are paired by name"
    if dataset.annotations and all(item.get("box_only") for item in dataset.annotations):
        return "has boxes but no mask, and boxes alone cannot teach masks"
    return None


def checked(dataset: Dataset, name: str) -> Dataset:
    """A data set fit to train or score on. Lesser problems are logged, one line a kind."""
    if fatal := [problem for problem in dataset.problems if problem.fatal]:
        lines = "\n".join(f"  {line}" for line in Dataset(problems=fatal).summaries()[:10])
        raise InputError(
            f"{name}: cannot be used (`mask2camouflage data check` lists all):\n{lines}"
        )
    if cause := unusable(dataset):
        raise InputError("\n  ".join([f"{name}: {cause}", *dataset.summaries()[:10]]))
    for line in dataset.summaries():
        logger.warning(line)
    return dataset
