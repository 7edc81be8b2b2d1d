"""Where photos and their truth lie: the public sets' layouts, and users' own folders."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..io.files import visible_files
from ..io.photos import PHOTO_SUFFIXES
from ..io.rle import PREDICTIONS_MARK

# Folder names, in any case and in order of preference.
PHOTO_FOLDERS = ("imgs", "image", "images", "im", "photos")
MASK_FOLDERS = ("gt_object", "gt", "mask", "masks")
INSTANCE_FOLDERS = ("gt_instance", "instance", "instances")

SOURCES = {
    "cod10k": "https://github.com/DengPingFan/SINet, with instances at https://github.com/PJLallen/OSFormer",
    "nc4k": "https://github.com/JingZhang617/COD-Rank-Localize-and-Segment",
    "camo": "https://sites.google.com/view/ltnghia/research/camo",
    "chameleon": "the TestDataset of https://github.com/GewelsJI/SINet-V2",
}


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


class Layout(NamedTuple):
    dataset: str
    photos: str  # A glob below the root, for a photo folder or the folder that holds one.
    names: str = "*"
    shared_masks: str = ""  # Otherwise, masks lie beside the photo folder.


# A set's JSON file, wherever it is, is preferred to mask folders: the papers' AP uses it.
JSON_NAMES = {
    "cod10k_train": ("train_instance.json", "CAM_Instance_Train.json"),
    "cod10k_test": ("test2026.json", "CAM_Instance_Test.json"),
    "nc4k_test": ("nc4k_test.json",),
}

LAYOUTS = [
    # The downloads themselves; OSFormer adds JSON files to them.
    Layout("cod10k_train", "COD10K-v[23]/Train"),
    Layout("cod10k_test", "COD10K-v[23]/Test"),
    Layout("nc4k_test", "NC4K"),
    Layout("camo_train", "CAMO-V.1.0-CVIU2019/Images/Train", shared_masks="../../GT"),
    Layout("camo_test", "CAMO-V.1.0-CVIU2019/Images/Test", shared_masks="../../GT"),
    Layout("chameleon_test", "CHAMELEON"),
    # DCNet, and Mask2Camouflage's authors
    Layout("cod10k_train", "COD10K/Train_Image_CAM"),
    Layout("cod10k_test", "COD10K/Test_Image_CAM"),
    Layout("nc4k_test", "NC4K/test"),
    # SINet and SINet-V2
    Layout("cod10k_train", "Train*Dataset", "COD10K-*"),
    Layout("camo_train", "Train*Dataset", "camourflage_*"),
    Layout("cod10k_test", "TestDataset/COD10K"),
    Layout("nc4k_test", "TestDataset/NC4K"),
    Layout("camo_test", "TestDataset/CAMO"),
    Layout("chameleon_test", "TestDataset/CHAMELEON"),
    # ZoomNeXt
    Layout("cod10k_train", "Train/COD10K-TR"),
    Layout("camo_train", "Train/CAMO-TR"),
    Layout("cod10k_test", "Test/COD10K-TE"),
    Layout("nc4k_test", "Test/NC4K"),
    Layout("camo_test", "Test/CAMO-TE"),
    Layout("chameleon_test", "Test/CHAMELEON"),
    # BiRefNet
    Layout("cod10k_train", "COD/TR-COD10K"),
    Layout("camo_train", "COD/TR-CAMO"),
    Layout("cod10k_test", "COD/TE-COD10K"),
    Layout("nc4k_test", "COD/NC4K"),
    Layout("camo_test", "COD/TE-CAMO"),
    Layout("chameleon_test", "COD/CHAMELEON"),
]

STANDARD_NAMES = sorted({layout.dataset for layout in LAYOUTS})
_JSON = frozenset({".json"})


def _subfolder(parent: Path, names: Sequence[str]) -> Path | None:
    children = {child.name.lower(): child for child in parent.iterdir() if child.is_dir()}
    return next((children[name] for name in names if name in children), None)


def _beside(photos: Path) -> Source:
    masks, instances = (
        _subfolder(photos.parent, names) for names in (MASK_FOLDERS, INSTANCE_FOLDERS)
    )
    return Source((photos,), None, masks, instances)


def _matches(root: Path, name: str) -> Iterator[Source]:
    for layout in (layout for layout in LAYOUTS if layout.dataset == name):
        for folder in sorted(filter(Path.is_dir, root.glob(layout.photos)), reverse=True):
            photos = _subfolder(folder, PHOTO_FOLDERS)
            source = replace(_beside(photos) if photos else Source((folder,)), names=layout.names)
            if layout.shared_masks and (masks := (folder / layout.shared_masks).resolve()).is_dir():
                source = replace(source, masks=masks, shared_masks=True)
            places = (folder, folder / "annotations", folder.parent, folder.parent / "annotations")
            files = (place / file for file in JSON_NAMES.get(name, ()) for place in places)
            source = replace(source, json=next(filter(Path.is_file, files), None))
            # A folder that mixes two sets may hold only the other one.
            if source.labelled and any(
                path.suffix.lower() in PHOTO_SUFFIXES
                for path in source.photos[0].glob(layout.names)
            ):
                yield source


def find_standard(root: Path, name: str) -> Source | None:
    """The set in any known layout: one with JSON if possible, else one with instance masks."""
    return min(_matches(root, name), key=lambda s: (not s.json, not s.instances), default=None)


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
        folder for parent in file.parents[:2] if (folder := _subfolder(parent, PHOTO_FOLDERS))
    ]
    known = [
        source.photos[0]
        for name, files in JSON_NAMES.items()
        if file.name in files
        for root in file.parents[:4]
        for source in _matches(root, name)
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
    photos = folder if folder.name.lower() in PHOTO_FOLDERS else _subfolder(folder, PHOTO_FOLDERS)
    source = _beside(photos) if photos else Source(())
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
