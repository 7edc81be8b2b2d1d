"""Which files a job is given."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..io.files import PICTURE_FOLDERS, is_result_folder, walk
from ..io.own_files import RECEIPTS, written_in
from ..io.photos import PHOTO_SUFFIXES, RAW_SUFFIXES
from ..io.result_folder import PREDICTIONS
from ..io.video import VIDEO_SUFFIXES

# Raw files fail by name, rather than being passed over as if they were no photos.
SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES | RAW_SUFFIXES


class Item(NamedTuple):
    source: Path
    root: Path  # The folder that the user named, or else the file's own.
    name: str = ""  # The one that it would like for its pictures.

    @property
    def is_video(self) -> bool:
        return self.source.suffix.lower() in VIDEO_SUFFIXES

    @property
    def within(self) -> str:
        return self.source.as_posix()[len(self.root.as_posix().rstrip("/")) + 1 :]


class Inputs(NamedTuple):
    items: list[Item]
    passed_over: list[Item]


def _is_ours(folder: Path) -> bool:
    """Whether it lies among the pictures of a result folder."""
    return any(
        place.name in PICTURE_FOLDERS and is_result_folder(place.parent)
        for place in (folder, *folder.parents)
    )


def outside_pictures(items: Sequence[Item], folder: Path) -> list[Item]:
    """Those that do not lie in the picture folders of `folder`, a full path."""
    own = tuple(os.path.normcase(folder / kind) + os.sep for kind in PICTURE_FOLDERS)
    return [item for item in items if not os.path.normcase(item.source).startswith(own)]


def _in_folder(root: Path) -> tuple[list[Path], set[Path]]:
    """Its files, less what we wrote there; and those of them that are input.

    What was exported into `root` itself is input only if no other photo lies there.
    """
    files, ours, exported = [], set[Path](), set[Path]()

    def unreadable(error: OSError) -> None:
        # Cards and disks come with such folders, as "System Volume Information" and "lost+found".
        files.append(Path(error.filename))

    for here, names in () if _is_ours(root) else walk(root, unreadable):
        if is_result_folder(here):
            ours.add(here / PREDICTIONS)
        if (here / RECEIPTS).is_dir():
            (ours if here != root or is_result_folder(here) else exported).update(written_in(here))
        files += [here / name for name in names]
    files = sorted(file for file in files if file not in ours)
    media = {file for file in files if file.suffix.lower() in SUFFIXES}
    return files, (media - exported) or media


def collect(inputs: Sequence[Path]) -> Inputs:
    items: dict[Path, Item] = {}
    others: dict[Path, Item] = {}
    for given in inputs:
        if not given.exists():
            raise InputError(f"{given}: no such file or folder")
        if not given.is_dir():
            root = given.parent.resolve()
            items.setdefault(root / given.name, Item(root / given.name, root))
            continue
        root = given.resolve()
        files, media = _in_folder(root)
        if not (is_result_folder(root) or media):
            raise InputError(f"{given}: holds no photos or videos")
        for file in files:
            (items if file in media else others)[file] = Item(file, root)
    if inputs and not items:
        raise InputError(f"{', '.join(map(str, inputs))}: holds results, and no photos or videos")
    stems = [Path(item.within).with_suffix("").as_posix() for item in items.values()]
    counts = Counter(stem.casefold() for stem in stems)
    named = [
        item._replace(
            name=stem + item.source.suffix.replace(".", "_") * (counts[stem.casefold()] > 1)
        )
        for item, stem in zip(items.values(), stems, strict=True)
    ]
    return Inputs(named, [item for file, item in others.items() if file not in items])
