"""From the name or path that a user gives to the data set that they mean."""

import logging
import os
from pathlib import Path
from statistics import median_low

from ..errors import InputError
from ..io.files import PICTURE_FOLDERS, is_result_folder, visible_files
from ..io.photos import PHOTO_SUFFIXES
from .archives import unpacked
from .json_kinds import coco_files
from .layouts import folder_source, parts, parts_in
from .mask_files import read_mask_file
from .object_free import possible_truth
from .public_sets import LAYOUTS, SOURCES, STANDARD_NAMES, find_standard
from .source import (
    INSTANCE_FOLDERS,
    MASK_FOLDERS,
    PHOTO_FOLDERS,
    SPLITS,
    TEST_SPLITS,
    TRAINING_SPLITS,
    TRUTH_FOLDERS,
    Source,
    enclosing_photo_folder,
    subfolder,
)

logger = logging.getLogger(__name__)

_FORMS = (
    "Expected a COCO JSON file, LabelMe files, a YOLO set, or a folder of photos "
    f"({', '.join(PHOTO_FOLDERS)}) beside one of masks "
    f"({', '.join(MASK_FOLDERS + INSTANCE_FOLDERS)})"
)


def locate(name: str, for_scoring: bool = False) -> Source:
    """A standard name under $DETECTRON2_DATASETS, a file or a folder.

    Of a set in splits, it is the training split, or else the test or validation split.
    """
    if name in STANDARD_NAMES:
        return _standard(name)
    path = _path(name)
    if "" in (found := parts(path)):
        return found[""]
    if not found:
        return _object_free(path, name, for_scoring)
    wanted = TEST_SPLITS if for_scoring else TRAINING_SPLITS
    for split in wanted if len(found) > 1 else found:
        if split in found:
            logger.warning(
                "%s: of its labelled parts (%s), taking %s.", name, ", ".join(found), split
            )
            return found[split]
    places = ", ".join(str(source.json or source.photos[0]) for source in found.values())
    raise InputError(f"{name}: holds several data sets; name one of {places}")


def truth_source(name: str) -> Source:
    """Like `locate`, but a bare folder of masks will do: each then stands in for its photo."""
    if name in STANDARD_NAMES:
        return _standard(name)
    folder = _path(name)
    files, kind = visible_files(folder, PHOTO_SUFFIXES), folder.name.lower()
    if files and kind not in PHOTO_FOLDERS and not coco_files(folder):
        if kind in INSTANCE_FOLDERS:
            return Source((folder,), instances=folder)
        if kind in MASK_FOLDERS or median_low(read_mask_file(f).is_flat() for f in files[:9]):
            return Source((folder,), masks=folder)
    return locate(name, for_scoring=True)


def discover(name: str) -> dict[str, Source]:
    """Every labelled set at or below a path, by a name that says where it is."""
    if name in STANDARD_NAMES:
        return {name: locate(name)}
    root, found = _path(name), {}
    places = [root]
    if root.is_dir() and not is_result_folder(root):
        found = {known: s for known in STANDARD_NAMES if (s := find_standard(root, known))}
        places += [*sorted(root.glob("[!._]*/")), *sorted(root.glob("[!._]*/[!._]*/"))]
    for place in places:
        if place != root and any(map(is_result_folder, (place, place.parent))):
            continue
        described = {source.labels for source in found.values()} - {None}
        for part, source in (parts_in(place) if place.is_dir() else parts(place)).items():
            known = any(_same_photos(source, other) for other in found.values())
            if not known and source.labels not in described:
                found[f"{Path(name, place.relative_to(root))} {part}".strip()] = source
    return found or {name: locate(name)}


def _standard(name: str) -> Source:
    root = Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser().resolve()
    if source := find_standard(root, name):
        return source
    places = ", ".join(layout.photos for layout in LAYOUTS if layout.dataset == name)
    raise InputError(
        f"{name}: no photos with masks or a JSON file under {root} ($DETECTRON2_DATASETS). "
        f"Looked in {places}. Get the set from {SOURCES[name.split('_')[0]]}"
    )


def _path(name: str) -> Path:
    path = Path(name).expanduser().resolve()
    if not name or not path.exists():
        raise InputError(
            f"{name}: no such file or folder, and not one of {', '.join(STANDARD_NAMES)}"
        )
    return unpacked(path) if path.is_file() and path.suffix.lower() == ".zip" else path


def _object_free(folder: Path, name: str, for_scoring: bool) -> Source:
    if is_result_folder(folder):
        raise InputError(
            f"{name}: holds results of `predict`, but no checked photos. Check some in "
            f"`mask2camouflage app {name}`, or if you have, run `mask2camouflage results {name}`"
        )
    if any(
        p.name in PICTURE_FOLDERS and is_result_folder(p.parent) for p in (folder, *folder.parents)
    ):
        raise InputError(f"{name}: holds pictures that `predict` wrote, which are no data set")
    # A zip of photos often comes with another of their masks.
    if not Path(name).expanduser().is_dir() or not visible_files(folder, PHOTO_SUFFIXES, True):
        raise InputError(f"{name}: no data set here. {_FORMS}")
    doubt = possible_truth(folder, for_scoring) or _labelled_relative(folder) or _unclaimed(folder)
    if doubt:
        raise InputError(
            f"{name}: no data set here that can be read, and not taken as object-free photos, "
            f"since {doubt} may hold their truth or be their set. {_FORMS}. "
            "If no photo here shows an object, move them to a folder of their own"
        )
    return Source((folder,), form="object-free")


def _labelled_relative(folder: Path) -> Path | None:
    """The set of which this folder is a part that nobody has labelled yet."""
    own = folder.parent if folder.name.lower() in PHOTO_FOLDERS else folder
    relatives = [top.parent] if (top := enclosing_photo_folder(folder)) else []
    if own != folder:
        relatives.append(own)
    if own.name.lower() in SPLITS:
        relatives += filter(None, (subfolder(own.parent, [split]) for split in SPLITS))
    return next(filter(folder_source, relatives), None)


def _unclaimed(folder: Path) -> Path | None:
    """Truth beside this folder that belongs to no set, whatever its files are called."""
    paths = folder.parent.glob("[!.]*")
    found = next((path for path in paths if path.stem.lower() in TRUTH_FOLDERS), None)
    return None if not found or is_result_folder(folder.parent) or parts(folder.parent) else found


def _same_photos(source: Source, other: Source) -> bool:
    if source.json:
        return any(source.json == part.json for part in (other, *other.subsets))
    photos = source.photos[0]
    if other.json:
        return photos in other.photos
    return any(photos.is_relative_to(p) or p.is_relative_to(photos) for p in other.photos)
