"""Bringing the files that people see up to date with the record."""

from collections.abc import Callable, Iterable

from ..io.result_folder import PREDICTIONS, listings
from .checked import CheckedSet
from .coco import write_results
from .entries import Entry
from .pictures import Pictures
from .store import Store
from .tables import COLUMNS, Tables


def update_listings(store: Store, pictures: Pictures | None = None) -> list[str]:
    """Write the tables and the COCO files. Returns a note for each that went beside a user's."""
    files, pictures, seen = listings(store.folder), pictures or Pictures(store), -1
    store.append({"finished": True})
    # Whoever else finished meanwhile may have written first, and we have then replaced the newer.
    while seen != store.milestones:
        seen, tables = store.milestones, Tables(store)
        for table in COLUMNS:
            with files.writing_beside(f"{table}.csv") as scratch:
                tables.write(table, scratch)
        with files.writing_beside(PREDICTIONS) as scratch:
            write_results(store, tables.entries, scratch, pictures)
        CheckedSet(store).write()
        store.refresh()
    return [
        f"{store.folder / name} is not ours to replace, as it is open or changed; see {other}"
        for name, other in (files.beside | pictures.files.beside).items()
    ]


def update_all(store: Store, watch: Callable[[list[Entry]], Iterable[Entry]] = iter) -> list[str]:
    """Pictures too, where they are out of date. `watch` may show progress, or end early."""
    store.refresh()
    pictures = Pictures(store)
    try:
        for entry in watch(store.entries()):
            pictures.update(store.entry(entry.id))
    finally:
        notes = update_listings(store, pictures)
    return notes
