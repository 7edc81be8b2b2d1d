"""Bringing tables and pictures up to date whenever the person pauses."""

import threading
from collections.abc import Iterable, Iterator

from ..survey.derived import update_all, update_listings
from ..survey.entries import Entry
from ..survey.store import Store
from .runs import explain

PAUSE = 2.0  # Seconds without a change. A large folder's tables take about as long to write.
FEW = 20  # So many photos' pictures may hold up the tables, or the exit.
UNTIDY = "untidy"  # A setting that stays on if the app is killed, so that the next start goes on.


class Upkeep:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._pending: set[str] = set()
        self._changed, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self.notes: list[str] = []

    @property
    def busy(self) -> bool:
        return bool(self._store.setting(UNTIDY))

    def start(self) -> None:
        if self.busy:
            self.touch(self._store.entries())
        self._thread.start()

    def touch(self, entries: Iterable[Entry]) -> None:
        with self._lock:
            self._pending.update(entry.id for entry in entries)
            self._changed.set()
            if not self.busy:
                self._store.change_setting(UNTIDY, True)

    def close(self) -> None:
        """The tables are right afterwards. Pictures past a few wait for the next start."""
        self._closing = True
        self._changed.set()
        self._thread.join()
        self._changed.clear()
        if self.busy:
            self._update(FEW)

    def _work(self) -> None:
        while self._changed.wait():
            self._changed.clear()
            if self._closing:
                return
            if not self._changed.wait(PAUSE):
                self._update()

    def _taken(self, entries: list[Entry], most: int | None) -> Iterator[Entry]:
        for entry in [entry for entry in entries if entry.id in self._pending][:most]:
            with self._lock:
                if self._changed.is_set():
                    return
                self._pending.discard(entry.id)
            yield entry

    def _update(self, most: int | None = None) -> None:
        store = self._store
        try:
            if most is None and len(self._pending) > FEW:
                update_listings(store)
            self.notes = update_all(store, lambda entries: self._taken(entries, most))
            with self._lock:
                if not (self._pending or self._changed.is_set()):
                    store.change_setting(UNTIDY, False)
        except Exception as error:
            self.notes = [f"Decisions are saved, but not all tables and pictures: {explain(error)}"]
