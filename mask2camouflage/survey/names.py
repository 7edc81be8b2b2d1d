"""Giving each file a name of its own for its pictures."""

import itertools
import os
import posixpath
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..io.files import PICTURE_FOLDERS, digest, portable_name, write_to
from .store import Store

LONGEST_STEM = 200  # Bytes. Most disks allow 255, and suffixes need room.
_PICTURES = [
    (kind, ending)
    for kind in PICTURE_FOLDERS
    for ending in ((".jpg", ".mp4") if kind == "overlays" else (".png",))
]


def folded(name: str) -> str:
    """The same for names that some disk takes for one."""
    return portable_name(name).casefold()


def _claim_file(store: Store, name: str) -> str:
    key = digest(folded(name))
    return f"{store.home}/names/{key[:2]}/{key}"


def _is_owner(store: Store, name: str, owner: str) -> bool:
    with suppress(FileNotFoundError):
        return Path(_claim_file(store, name)).read_text() == owner
    return False


def claim(store: Store, name: str, owner: str) -> bool:
    """Creating a file that must not exist is atomic on shared disks too, where locks are not."""
    try:
        write_to(_claim_file(store, name), owner.encode(), os.O_EXCL)
    except FileExistsError:
        return _is_owner(store, name, owner)
    return True


def _allowed(store: Store, wanted: str) -> str:
    parent, stem = posixpath.split(wanted)
    while len(os.fsencode(stem)) > LONGEST_STEM:
        stem = stem[:-1]
    # These forms are for our files beside changed ones, and for the frames in a clip's folder.
    stem = re.sub(r" \((new( \d+)?)\)$", r"_\1", stem)
    if parent and re.fullmatch(r"frame_\d{6}", stem) and not claim(store, parent, "photos"):
        stem += "_photo"
    return posixpath.join(parent, stem)


def _numbered(name: str) -> Iterator[str]:
    return (f"{name}_{number}" for number in itertools.count(2))


def distinct_names(store: Store, wanted: Sequence[str]) -> list[str]:
    """Settled before the work, so that no name depends on which file is done first."""
    if not wanted:
        return []
    taken = {folded(entry.name) for entry in store.entries()}
    names, contested = [_allowed(store, name) for name in wanted], []
    for index, name in enumerate(names):
        if folded(name) in taken:
            contested.append(index)
        taken.add(folded(name))
    others = {names[index]: _numbered(names[index]) for index in contested}
    for index in contested:
        names[index] = next(name for name in others[names[index]] if folded(name) not in taken)
        taken.add(folded(names[index]))
    return names


def claim_name(store: Store, wanted: str, owner: str, reserved: Container[str] = ()) -> str:
    """`wanted`, unless another entry or a file already there has it. `reserved` is folded."""

    def gets(name: str) -> bool:
        paths = (f"{store.folder}/{kind}/{name}{ending}" for kind, ending in _PICTURES)
        if any(os.access(path, os.F_OK) for path in paths):
            return _is_owner(store, name, owner)  # Another job may have drawn this very file.
        return claim(store, name, owner)

    others = (name for name in _numbered(wanted) if folded(name) not in reserved)
    return next(filter(gets, itertools.chain([wanted], others)))
