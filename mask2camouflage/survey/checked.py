"""The checked photos, as the data set that `train_net.py --train-data` reads."""

import posixpath

from ..io.files import scratch_for
from ..io.result_folder import CHECKED
from .coco import CHECKED_MARK, Row, image_row, write_coco
from .entries import Entry
from .rows import FrameRows, frame_rows, made_rows
from .store import Store


class CheckedSet:
    """Clips are no part of it: a person judges a track, not its outline in every frame."""

    def __init__(self, store: Store) -> None:
        self.store, self.path = store, store.folder / CHECKED
        self._rows: dict[str, tuple[Entry, Row, FrameRows]] = {}  # So that a decision makes one.

    def withdraw(self) -> None:
        """Before a decision, so that a kill leaves no file rather than a stale one."""
        self.path.unlink(missing_ok=True)

    def write(self) -> None:
        """Decisions need not wait for it, and it starts over if one is made meanwhile."""
        store, seen = self.store, -1
        while seen != store.milestones:
            with store.lock:
                seen, checked = store.milestones, store.entries(checked=True)
                entries = [entry for entry in checked if not (entry.is_video or entry.failed)]
                if not entries:
                    self.withdraw()
            if entries:
                self._write(entries, seen)
            store.refresh()

    def _write(self, entries: list[Entry], seen: int) -> None:
        store, pictures = self.store, self._pictures(entries)
        names = {cells.name for _, frame in pictures for cells in frame.cells}
        # A class with no checked example is none that could be learnt.
        every = store.classes(entries).items()
        classes = {name: number for name, number in every if name in names or not names}
        with scratch_for(self.path) as scratch:
            write_coco(scratch, CHECKED_MARK, classes, pictures)
            with store.lock:
                if seen == store.milestones:
                    scratch.replace(self.path)

    def _pictures(self, entries: list[Entry]) -> list[tuple[Row, FrameRows]]:
        store, known = self.store, self._rows
        changed = [e for e in entries if e.id not in known or known[e.id][0] != e]
        made = ((entry, rows) for entry in changed for rows in made_rows(store, entry, False))
        for entry, frame in made if known else frame_rows(store, changed, False):
            file = entry.name + posixpath.splitext(entry.place.within)[1]
            known[entry.id] = entry, image_row(entry, frame, file), frame
        return [known[entry.id][1:] for entry in entries]
