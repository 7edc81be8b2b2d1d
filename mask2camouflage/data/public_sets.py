"""The public sets, in the layouts of their downloads and of other projects."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..io.photos import PHOTO_SUFFIXES
from .source import PHOTO_FOLDERS, Source, beside, subfolder

SOURCES = {
    "cod10k": "https://github.com/DengPingFan/SINet, with instances at https://github.com/PJLallen/OSFormer",
    "nc4k": "https://github.com/JingZhang617/COD-Rank-Localize-and-Segment",
    "camo": "https://sites.google.com/view/ltnghia/research/camo",
    "chameleon": "the TestDataset of https://github.com/GewelsJI/SINet-V2",
}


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


def standard_sources(root: Path, name: str) -> Iterator[Source]:
    for layout in (layout for layout in LAYOUTS if layout.dataset == name):
        for folder in sorted(filter(Path.is_dir, root.glob(layout.photos)), reverse=True):
            photos = subfolder(folder, PHOTO_FOLDERS)
            source = replace(beside(photos) if photos else Source((folder,)), names=layout.names)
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
    return min(
        standard_sources(root, name), key=lambda s: (not s.json, not s.instances), default=None
    )
