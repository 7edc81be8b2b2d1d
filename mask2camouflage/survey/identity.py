"""Knowing a file again, by its content as well as its path."""

import itertools
import os
import posixpath
from collections.abc import Callable, Container
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import InputError
from ..io.files import content_hash, digest, portable_name
from ..io.journal import Line
from ..io.photos import read_photo
from .entries import Entry, Outcome, Place, file_stamp
from .inputs import Item, collect
from .names import claim_name
from .store import Store

GLANCE = (64, 64)
JPEG_NOISE = 3  # Grey levels by which most of a photo and its overlay differ, at a glance.


@lru_cache(maxsize=256)
def _near(root: Path, folder: Path) -> str | None:
    with suppress(ValueError):  # On another drive.
        return Path(os.path.relpath(root, folder)).as_posix()
    return None


def place_of(store: Store, item: Item, content: str, stamp: list[int]) -> Place:
    return Place(item.root.as_posix(), item.within, _near(item.root, store.folder), content, stamp)


def at_path(store: Store, path: Path) -> list[Entry]:
    """The entries whose file is, or was, there. The latest comes first."""
    entries = (entry for entry in store.related(path.name) if store.is_at(entry, path))
    return sorted(entries, key=lambda entry: -entry.arrived)


def known_content(store: Store, path: Path, stamp: list[int]) -> str:
    """Its hash, if the record has seen the file in this very state."""
    alike = (entry for entry in store.related(path.name) if entry.place.stamp == stamp)
    return next((entry.place.content for entry in alike if store.is_at(entry, path)), "")


def examine(store: Store, item: Item) -> Place:
    stamp = file_stamp(item.source)
    content = known_content(store, item.source, stamp) or content_hash(item.source)
    return place_of(store, item, content, stamp)


def is_released_original(store: Store, name: str, stamp: list[int], path: Path) -> bool:
    """Version 0.1 kept only size and time. Where a copy has lost the time, the overlay tells."""
    size, modified, *_ = file_stamp(path)
    if size != stamp[0] or modified == stamp[1]:
        return size == stamp[0]
    overlay = store.folder / "overlays" / f"{name}.jpg"
    try:
        first, second = (
            np.asarray(read_photo(file).resize(GLANCE, Image.Resampling.BOX), int)
            for file in (path, overlay)
        )
    except InputError:  # Compressed clips of one name and size are one clip.
        return overlay.with_suffix(".mp4").exists()
    return bool(np.percentile(np.abs(first - second), 25) <= JPEG_NOISE)


def _is_elsewhere(store: Store, entry: Entry, item: Item) -> bool:
    """Not if the two paths are spellings of one, as "Photos" and "photos" are on a Mac."""
    original = store.original(entry)
    return original is not None and not (
        portable_name(original.name).casefold() == portable_name(item.source.name).casefold()
        and original.parent.samefile(item.source.parent)
        and original.samefile(item.source)
    )


def recognise(store: Store, item: Item, place: Place) -> Entry | None:
    """The entry of this very file, with its move recorded. A copy of one that stays is new."""
    same = [e for e in store.related(place.content) if e.place.content == place.content]
    same += [
        entry
        for entry in store.related(item.source.name)
        if not entry.place.content
        and entry.released
        and is_released_original(store, entry.name, list(entry.place.stamp), item.source)
    ]
    here = [entry for entry in same if store.is_at(entry, item.source)]
    # Of several equal files, each follows its own name to a renamed folder.
    entry = min(here, key=lambda e: e.place.within != place.within, default=None) or next(
        (
            entry
            for entry in sorted(same, key=lambda e: e.place.within != place.within)
            if not _is_elsewhere(store, entry, item)
        ),
        None,
    )
    if entry is None or entry.place == place:
        return entry
    if entry.place.path == place.path:  # Naming one file does not change what it is called.
        kept = Item(item.source, Path(entry.place.root))
        place = place_of(store, kept, place.content, list(place.stamp))
    if entry.place != place:
        store.append({"entry": entry.id, "place": place._asdict()})
    return store.entry(entry.id)


def save(
    store: Store,
    item: Item,
    place: Place,
    outcome: Outcome,
    settings: Line,
    is_retagged: Callable[[Outcome], bool],
    reserved: Container[str],
) -> Entry:
    """Record an outcome: for the file's entry, or for a new one with a name not `reserved`."""
    if not outcome.bundle:
        store.refresh()  # Another job may have read the same file, and its result must stand.
    here = at_path(store, item.source)
    entry = recognise(store, item, place) if place.content else None
    # The same pixels in the same place are the same photo, with a tag added or a clock set.
    entry = entry or next((e for e in here if outcome.look and is_retagged(e.outcome)), None)
    # A failure holds no work, so it gives way to whatever comes to its path.
    entry = entry or next((e for e in here if e.failed), None)
    if not entry and not place.content and here:  # Unreadable now, so it may well be that one.
        entry = here[0]
    if entry and not entry.failed and not outcome.bundle:
        return entry
    blank = Outcome._field_defaults
    line: Line = settings | {
        "outcome": {k: v for k, v in outcome._asdict().items() if v != blank[k]}
    }
    if not entry:
        ids = (digest(place.path, place.content, turn)[:16] for turn in itertools.count())
        line["entry"] = next(name for name in ids if not _is_spent(store, name, place))
        line["name"] = claim_name(store, item.name, line["entry"], reserved)
        line["place"] = place._asdict()
    elif (entry.place.content, entry.place.path) != (place.content, place.path):
        line["place"] = place._asdict()
    line.setdefault("entry", entry and entry.id)
    store.append(line)
    return store.entry(line["entry"])


def _is_spent(store: Store, entry_id: str, place: Place) -> bool:
    """Not if another job has, this very moment, recorded the same file under it."""
    return store.has_had(entry_id) and not any(
        (entry.id, entry.place.path, entry.place.content) == (entry_id, place.path, place.content)
        for entry in store.related(place.content)
    )


def merge_copies(store: Store, entry_id: str) -> tuple[str, list[Entry]]:
    """A card that was copied, and is now gone, was moved.

    Returns the id that the file now has, and the entries that were dropped, which had no decisions.
    """
    dropped = []
    with store.lock:
        entry = store.entry(entry_id)
        for twin in store.related(entry.place.content) if entry.place.content else ():
            same = twin.id != entry.id and twin.place.content == entry.place.content
            names = {posixpath.basename(one.place.within) for one in (entry, twin)}
            if not same or len(names) > 1 or (twin.decisions and entry.decisions):
                continue
            if entry.failed or store.original(twin) or not store.original(entry):
                continue
            if twin.decisions:
                entry, twin = twin._replace(place=entry.place), entry
            store.append({"entry": twin.id, "dropped": True})
            store.append({"entry": entry.id, "place": entry.place._asdict()})
            dropped.append(twin)
    return entry.id, dropped


def relocate(store: Store, folder: Path) -> int:
    """Look in and below `folder` for the originals that are missing. Returns how many were."""
    store.refresh()
    missing = [entry for entry in store.entries() if not store.original(entry)]
    sizes, found = {entry.place.stamp[0] for entry in missing if entry.place.stamp}, set()
    ids = {entry.id for entry in missing}
    for item in collect([folder]).items:
        with suppress(FileNotFoundError, PermissionError):
            if item.source.stat().st_size in sizes and (
                entry := recognise(store, item, examine(store, item))
            ):
                found.add(entry.id)
    return len(found & ids)


def content_if_readable(path: Path) -> str:
    """Whoever reads the file next will name the cause."""
    with suppress(OSError):
        return content_hash(path)
    return ""
