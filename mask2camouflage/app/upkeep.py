"""Bringing tables and pictures up to date whenever the person pauses."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from ..survey.derived import update_all, update_listings
from ..survey.entries import Entry
from ..survey.pictures import Pictures
from ..survey.store import Store
from .runs import explain

PAUSE = 2.0  # Seconds without a change, or as long as the tables last took, as they slow the page.
FEW = 20  # So many photos' pictures may hold up the tables, or the exit.
UNTIDY = "untidy"  # A setting that stays on if the app is killed, so that the next start goes on.


class Upkeep:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._pending: set[str] = set()
        self._changed, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._pictures, self._tables_took = Pictures(store), 0.0
        self._helper = ThreadPoolExecutor(1)
        self._waiting: Future[None] | None = None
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

    def soon(self, write: Callable[[], None]) -> None:
        """At once, in the background. The next pause writes the same, and reports what fails."""
        if self._waiting:
            self._waiting.cancel()
        self._waiting = self._helper.submit(write)

    def close(self) -> None:
        """The tables are right afterwards. Pictures past a few wait for the next start."""
        self._closing = True
        self._changed.set()
        self._thread.join()
        self._helper.shutdown()
        self._changed.clear()
        if self.busy:
            self._update(FEW)

    def _work(self) -> None:
        while self._changed.wait():
            self._changed.clear()
            if self._closing:
                return
            if not self._changed.wait(max(PAUSE, self._tables_took)):
                self._update()

    def _taken(self, entries: list[Entry], most: int | None) -> Iterator[Entry]:
        for entry in [entry for entry in entries if entry.id in self._pending][:most]:
            with self._lock:
                if self._changed.is_set():
                    return
                self._pending.discard(entry.id)
            yield entry

    def _update(self, most: int | None = None) -> None:
        store, drawn = self._store, 0.0

        def watch(entries: list[Entry]) -> Iterator[Entry]:
            nonlocal drawn
            yield from self._taken(entries, most)
            drawn = time.monotonic()

        self._pictures.files.beside.clear()  # The page has been told of those.
        try:
            if most is None and len(self._pending) > FEW:
                update_listings(store, self._pictures)
            self.notes = update_all(store, watch, self._pictures)
            self._tables_took = time.monotonic() - drawn
            with self._lock:
                if not (self._pending or self._changed.is_set()):
                    store.change_setting(UNTIDY, False)
        except Exception as error:
            self.notes = [f"Decisions are saved, but not all tables and pictures: {explain(error)}"]
