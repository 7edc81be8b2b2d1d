"""The gallery's rows. A page that has them already is sent only those that changed."""

import threading
from itertools import takewhile
from typing import Any, NamedTuple

from ..io.journal import without_collecting
from ..survey.defaults import FAINT
from ..survey.entries import Entry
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
    row: Row
    revision: int  # At which the row last changed.


class Listing:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._kept: dict[str, _Kept] = {}  # The one that changed last comes last.
        self._files: dict[str, str] = {}
        self._classes: list[str] = []
        self._revision = -1
        with without_collecting():
            self._update()  # Now, as beside the page's first requests it would slow each of them.

    def since(self, revision: int) -> dict[str, Any]:
        with self._lock:
            self._store.refresh()
            if self._revision != self._store.revision:
                self._update()
            later = takewhile(lambda kept: kept.revision > revision, reversed(self._kept.values()))
            rows = [kept.row for kept in later][::-1]
            return {"revision": self._revision, "rows": rows, "classes": self._classes}

    def _update(self) -> None:
        store, kept, old_files = self._store, self._kept, self._files
        with store.lock:
            revision, files = store.revision, store.files()
            changed = store.changed_since(self._revision)
            if files is not old_files:  # One file's coming may change what others are called.
                renamed = (name for name, file in files.items() if old_files.get(name) != file)
                changed = {name: store.entry(name) for name in renamed} | changed
        for name, entry in changed.items():
            row = _row(store, entry, files[name]) if entry else {"id": name, "gone": True}
            if kept[name].row != row if name in kept else entry:
                kept.pop(name, None)
                kept[name] = _Kept(row, revision)
        self._revision, self._files, self._classes = revision, files, list(store.classes())
