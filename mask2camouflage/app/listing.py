"""The gallery's rows. A page that has them already is sent only those that changed."""

import threading
from typing import Any, NamedTuple

from ..survey.defaults import FAINT
from ..survey.entries import Entry, Place
from ..survey.store import Store

Row = dict[str, Any]


def version(entry: Entry) -> str:
    """Changes whenever its finds do."""
    return f"{entry.outcome.bundle}.{entry.decisions[-1][1] if entry.decisions else ''}"


def _row(store: Store, entry: Entry, file: str) -> Row:
    outcome, faint = entry.outcome, store.counted(entry, FAINT)
    row = {
        "id": entry.id,
        "file": file,
        "version": version(entry),
        "threshold": entry.threshold,
        "count": len(store.counted(entry)),
        # With these two, the page can count at any other threshold.
        "accepted": sum(bool(subject.verdict) for subject in faint),
        "scores": [subject.score for subject in faint if not subject.verdict],
        "best": store.best_score(entry),
        "taken": outcome.taken,
        "checked": entry.checked,
        "video": entry.is_video,
        "failed": entry.failed,
        "problem": outcome.problem,
    }
    return {key: value for key, value in row.items() if value}  # Most of a card is empty.


class _Kept(NamedTuple):
    entry: Entry | None  # None once a job has dropped it, as the double of another.
    row: Row
    revision: int  # At which the row last changed.


class Listing:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._kept: dict[str, _Kept] = {}
        self._places: dict[str, Place] = {}
        self._files: dict[str, str] = {}
        self._classes: list[str] = []
        self._revision = -1
        self._update()  # Now, as beside the page's first requests it would slow each of them.

    def since(self, revision: int) -> dict[str, Any]:
        with self._lock:
            self._store.refresh()
            if self._revision != self._store.revision:
                self._update()
            rows = [kept.row for kept in self._kept.values() if kept.revision > revision]
            return {"revision": self._revision, "rows": rows, "classes": self._classes}

    def _update(self) -> None:
        store, kept = self._store, self._kept
        with store.lock:
            revision, entries = store.revision, store.entries()
            if (places := {entry.id: entry.place for entry in entries}) != self._places:
                self._places, self._files = places, store.files()
        for name in kept.keys() - places.keys():
            if kept[name].entry:
                kept[name] = _Kept(None, {"id": name, "gone": True}, revision)
        for entry in entries:
            old, file = kept.get(entry.id), self._files[entry.id]
            if not old or old.entry is not entry or old.row["file"] != file:
                row = _row(store, entry, file)
                changed = old.revision if old and old.row == row else revision
                kept[entry.id] = _Kept(entry, row, changed)
        self._revision, self._classes = revision, list(store.classes())
