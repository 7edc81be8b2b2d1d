"""Bringing the files that people see up to date with the record."""

from collections.abc import Callable, Iterable

from ..errors import InputError
from ..io.files import PICTURE_FOLDERS, RECORD
from ..io.journal import without_collecting
from ..io.leftovers import clear_leftovers
from ..io.own_files import OwnFiles
from ..io.result_folder import PREDICTIONS, listings
from .bundles import LostBundleError
from .checked import CheckedSet
from .coco import write_results
from .entries import Entry
from .overlap import in_background, usable_cores
from .pictures import Pictures
from .released import json_still_holds
from .rows import keep_rows
from .store import Store
from .tables import COLUMNS, Tables


@without_collecting()
def _write_listings(store: Store, files: OwnFiles, pictures: Pictures) -> None:
    tables = Tables(store)
    keep_rows(store, tables.entries, store.polygons)
    for table in COLUMNS:
        with files.writing_beside(f"{table}.csv") as scratch:
            tables.write(table, scratch)
    if not json_still_holds(store, tables.entries):
        with files.writing_beside(PREDICTIONS) as scratch:
            write_results(store, tables.entries, scratch, pictures)
    CheckedSet(store).write()


def _clear_leftovers(store: Store) -> None:
    clear_leftovers(store.folder, recursive=False)  # The rest of it may be the user's photos.
    for folder in (RECORD, *PICTURE_FOLDERS, "uploads", "exports"):
        clear_leftovers(store.folder / folder)


def update_listings(store: Store, pictures: Pictures | None = None) -> list[str]:
    """Write the tables and the COCO files. Returns a note for each that went beside a user's."""
    files, pictures, seen = listings(store.folder), pictures or Pictures(store), -1
    store.append({"finished": True})
    store.refresh()
    # Whoever else finished meanwhile may have written first, and we have then replaced the newer.
    while seen != store.milestones:
        seen = store.milestones
        try:
            _write_listings(store, files, pictures)
        except LostBundleError as lost:
            store.write_off(lost)
            seen = -1
        store.refresh()
    _clear_leftovers(store)
    return [
        f"{store.folder / name} is not ours to replace, as it is open or changed; see {other}"
        for name, other in (files.beside | pictures.files.beside).items()
    ]


def update_all(
    store: Store,
    watch: Callable[[list[Entry]], Iterable[Entry]] = iter,
    pictures: Pictures | None = None,
) -> list[str]:
    """Pictures too, where they are out of date. `watch` may show progress, or end early."""
    store.refresh()
    pictures, notes = pictures or Pictures(store), []

    def redraw(entry: Entry) -> None:
        try:
            pictures.update(store.entry(entry.id))
        except LostBundleError as lost:
            store.write_off(lost)
        except InputError as error:
            notes.append(f"{error}, so its overlay was not redone")

    try:
        with in_background(1, usable_cores()) as submit:
            for entry in watch(store.entries()):
                if not pictures.are_current(store.entry(entry.id)):
                    submit(redraw, entry, pixels=entry.pixels_to_draw)
    finally:
        notes += update_listings(store, pictures)
    return notes
