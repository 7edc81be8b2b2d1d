"""Knowing a file again, by its content as well as its path."""

import itertools
import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import InputError
from ..io.files import PICTURE_FOLDERS, content_hash, digest, portable_name
from ..io.journal import Line
from ..io.photos import read_photo
from .entries import Entry, Outcome, Place, file_stamp
from .inputs import Item, collect
from .store import Store

LONGEST_STEM = 200  # Bytes. Most disks allow 255, and suffixes need room.
GLANCE = (64, 64)
JPEG_NOISE = 3  # Grey levels by which most of a photo and its overlay differ, at a glance.


def place_of(store: Store, item: Item, content: str, stamp: list[int]) -> Place:
    near = None
    with suppress(ValueError):  # On another drive.
        near = Path(os.path.relpath(item.root, store.folder)).as_posix()
    return Place(item.root.as_posix(), item.within, near, content, stamp)


def at_path(store: Store, path: Path) -> list[Entry]:
    """The entries whose file is, or was, there. The latest comes first."""
    entries = (entry for entry in store.related(path.name) if path in store.places(entry))
    return sorted(entries, key=lambda entry: -entry.arrived)


def examine(store: Store, item: Item) -> Place:
    """Reads the file only if the record has not seen it in this very state."""
    stamp = file_stamp(item.source)
    known = (entry.place for entry in at_path(store, item.source))
    content = next((place.content for place in known if place.stamp == stamp), "")
    return place_of(store, item, content or content_hash(item.source), stamp)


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
    )


def recognise(store: Store, item: Item, place: Place) -> Entry | None:
    """The entry of this very file, with its move recorded. A copy of one that stays is new."""
    with store.lock:
        here = at_path(store, item.source)
        same = [e for e in store.related(place.content) if e.place.content == place.content]
        same += [
            entry
            for entry in store.related(item.source.name)
            if not entry.place.content
            and entry.released
            and is_released_original(store, entry.name, list(entry.place.stamp), item.source)
        ]
        # Of several equal files, each follows its own name to a renamed folder.
        same.sort(key=lambda entry: (entry not in here, entry.place.within != place.within))
        entry = next((e for e in same if e in here or not _is_elsewhere(store, e, item)), None)
        if entry is None:
            return None
        if entry.place.path == place.path:  # Naming one file does not change what it is called.
            kept = Item(item.source, Path(entry.place.root))
            place = place_of(store, kept, place.content, list(place.stamp))
        if entry.place != place:
            store.append({"entry": entry.id, "place": place._asdict()})
        return store.entry(entry.id)


def save(store: Store, item: Item, place: Place, outcome: Outcome, settings: Line) -> Entry:
    """Record an outcome: for the file's entry, or for a new one."""
    with store.lock:
        store.refresh()  # Another job may have the same file in hand.
        here = at_path(store, item.source)
        entry = recognise(store, item, place) if place.content else None
        # The same pixels in the same place are the same photo, with a tag added or a clock set.
        retagged = (e for e in here if outcome.look and e.outcome.look == outcome.look)
        entry = entry or next(retagged, None)
        # A failure holds no work, so it gives way to whatever comes to its path.
        entry = entry or next((e for e in here if e.failed), None)
        if not entry and not place.content and here:  # Unreadable now, so it may well be that one.
            entry = here[0]
        if entry and not entry.failed and not outcome.bundle:
            return entry
        blank = Outcome()._asdict()
        line: Line = settings | {
            "outcome": {k: v for k, v in outcome._asdict().items() if v != blank[k]}
        }
        if not entry:
            ids = (digest(place.path, place.content, turn)[:16] for turn in itertools.count())
            line["entry"] = next(name for name in ids if not store.has_had(name))
            line |= {"name": claim_name(store, item.name, line["entry"]), "place": place._asdict()}
        elif (entry.place.content, entry.place.path) != (place.content, place.path):
            line["place"] = place._asdict()
        line.setdefault("entry", entry and entry.id)
        store.append(line)
        return store.entry(line["entry"])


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


def claim(store: Store, name: str, owner: str) -> bool:
    """Creating a file that must not exist is atomic on shared disks too, where locks are not."""
    key = digest(portable_name(name).casefold())
    path = store.home / "names" / key[:2] / key
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), path.open("x") as file:
        file.write(owner)
    return path.read_text() == owner


def claim_name(store: Store, wanted: str, owner: str) -> str:
    """A name that no other entry, and no file already there, has."""
    parent, stem = posixpath.split(wanted)
    while len(os.fsencode(stem)) > LONGEST_STEM:
        stem = stem[:-1]
    # These forms are for our files beside changed ones, and for the frames in a clip's folder.
    stem = re.sub(r" \((new( \d+)?)\)$", r"_\1", stem)
    if parent and re.fullmatch(r"frame_\d{6}", stem) and not claim(store, parent, "photos"):
        stem += "_photo"
    wanted = posixpath.join(parent, stem)
    names = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
    return next(
        name
        for name in names
        if not any(
            (store.folder / kind / f"{name}{ending}").exists()
            for kind in PICTURE_FOLDERS
            for ending in ((".jpg", ".mp4") if kind == "overlays" else (".png",))
        )
        and claim(store, name, owner)
    )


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
