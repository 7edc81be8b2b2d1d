"""The checked photos, as the data set that `train_net.py --train-data` reads."""

from pathlib import Path
from typing import Any

from ..io.files import atomic
from ..io.result_folder import CHECKED
from .coco import CHECKED_MARK, Row, annotation_rows, image_row, write_coco
from .entries import Frame
from .store import Store


class CheckedSet:
    """Clips are no part of it: a person judges a track, not its outline in every frame."""

    def __init__(self, store: Store) -> None:
        self.store, self.path = store, store.folder / CHECKED
        self._rows: dict[Any, list[Row]] = {}  # So that a decision reads one photo's masks.

    def withdraw(self) -> None:
        """Before a decision, so that a kill leaves no file rather than a stale one."""
        self.path.unlink(missing_ok=True)

    def write(self) -> None:
        store, seen = self.store, -1
        with store.lock:
            while seen != store.milestones:  # Another process may have decided meanwhile.
                seen = store.milestones
                self._write()
                store.refresh()

    def _write(self) -> None:
        store = self.store
        entries = [
            entry for entry in store.entries(checked=True) if not (entry.is_video or entry.failed)
        ]
        if not entries:
            self.withdraw()
            return
        names = {subject.name for entry in entries for subject in store.counted(entry)}
        # A class with no checked example is none that could be learnt.
        classes = {name: n for name, n in store.classes().items() if name in names or not names}
        rows, pictures = {}, []
        for entry in entries:
            key = (entry.id, *entry.decisions, *classes.items())
            if key not in self._rows:
                self._rows[key] = annotation_rows(store, entry, store.frames(entry)[0], classes)
            rows[key] = self._rows[key]
            file = entry.name + Path(entry.place.within).suffix
            pictures.append((image_row(entry, Frame(0, 0, [], ""), file), rows[key]))
        self._rows = rows
        with atomic(self.path) as scratch:
            write_coco(scratch, CHECKED_MARK, classes, pictures)
