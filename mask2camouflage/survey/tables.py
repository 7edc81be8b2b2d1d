"""photos.csv, objects.csv and events.csv."""

import csv
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from ..io.files import spreadsheet_text
from .defaults import EVENT_GAP
from .entries import Entry, Subject
from .events import group_events
from .rows import frame_rows
from .store import Store

Row = dict[str, Any]
COLUMNS = {
    "photos": "file taken objects best_score status checked crowded classes latitude longitude "
    "event threshold model width height frames problem copy_of name path",
    "objects": "file class score area share left top width height centre_x centre_y "
    "frame seconds track checked",
    "events": "event folder start end files objects best_score status checked crowded "
    "classes best_file",
}


def _yes(flag: object) -> str:
    return "yes" if flag else "no"


def _score(score: float | None) -> float | None:
    return score and round(score, 4)


def _classes(groups: Iterable[Sequence[Subject]]) -> str:
    """Each class with its largest count in any one group, as "owl: 2, hare: 1"."""
    most: dict[str, int] = {}
    for subjects in groups:
        names = [subject.name for subject in subjects]
        for name in dict.fromkeys(names):
            most[name] = max(most.get(name, 0), names.count(name))
    return ", ".join(f"{name}: {most[name]}" for name in sorted(most, key=lambda name: -most[name]))


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Excel needs the byte-order mark for UTF-8. Quotes keep a ";" from starting a cell."""
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        csv.writer(file).writerow(columns)
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
            [
                spreadsheet_text(cell) if isinstance(cell, str) else cell
                for cell in map(row.get, columns)
            ]
            for row in rows
        )


class Tables:
    """The rows for one state of the record."""

    def __init__(self, store: Store) -> None:
        self.store = store
        with store.lock:
            self.entries, self.files = store.entries(), store.files()

    def write(self, table: str, path: Path) -> None:
        write_table(path, COLUMNS[table].split(), getattr(self, table)())

    @cached_property
    def _counted(self) -> dict[str, list[Subject]]:
        return {entry.id: self.store.counted(entry) for entry in self.entries}

    @cached_property
    def _events(self) -> list[list[Entry]]:
        return group_events(self.entries, self.store.setting("event_gap", EVENT_GAP))

    def photos(self) -> Iterator[Row]:
        store, first = self.store, dict[str, str]()
        events = {entry.id: n for n, members in enumerate(self._events, 1) for entry in members}
        for entry in self.entries:
            outcome, file, counted = entry.outcome, self.files[entry.id], self._counted[entry.id]
            twin = first.setdefault(entry.place.content or entry.id, file)
            row = {
                "file": file,
                "taken": outcome.taken,
                "status": store.status(entry),
                "checked": _yes(entry.checked),
                "latitude": outcome.latitude,
                "longitude": outcome.longitude,
                "problem": outcome.problem,
                "copy_of": twin if twin != file else None,
                "path": os.path.normpath(entry.place.path),
            }
            if not entry.failed:
                row |= {
                    # Nothing in part of a clip does not make it empty.
                    "objects": len(counted) or (None if outcome.problem else 0),
                    "best_score": _score(store.best_score(entry)),
                    "crowded": _yes(entry.may_hold_more),
                    "classes": _classes([counted]),
                    "event": events[entry.id],
                    "threshold": None
                    if store.is_as_released(entry)  # Version 0.1 did not say.
                    else _score(max(entry.threshold, outcome.floor)),
                    "model": store.models.get(outcome.model, {}).get("title"),
                    "width": outcome.width,
                    "height": outcome.height,
                    "frames": outcome.frames or None,
                    "name": entry.name,
                }
            yield row

    def objects(self) -> Iterator[Row]:
        columns = COLUMNS["objects"].split()
        for entry, frame in frame_rows(self.store, self.entries, self.store.polygons):
            for cells in frame.cells:
                yield dict(zip(columns, [self.files[entry.id], *cells], strict=True))

    def events(self) -> Iterator[Row]:
        for number, members in enumerate(self._events, 1):
            counted = [self._counted[entry.id] for entry in members]
            scores = [self.store.best_score(entry) or 0 for entry in members]
            best = max(range(len(members)), key=lambda n: (len(counted[n]), scores[n]))
            damaged = any(entry.outcome.problem for entry in members)
            ends = [
                datetime.fromisoformat(outcome.taken) + timedelta(seconds=round(outcome.seconds))
                for outcome in (entry.outcome for entry in members)
                if outcome.taken
            ]
            last = max(ends, key=lambda end: end.replace(tzinfo=None), default=None)
            yield {
                "event": number,
                "folder": posixpath.dirname(self.files[members[0].id]) or ".",
                "start": members[0].outcome.taken,
                "end": last and last.isoformat(),
                "files": len(members),
                "objects": len(counted[best]) or (None if damaged else 0),
                "best_score": _score(max(scores) or None),
                "status": "found" if counted[best] else "damaged" if damaged else "empty",
                "checked": _yes(all(entry.checked for entry in members)),
                "crowded": _yes(any(entry.may_hold_more for entry in members)),
                "classes": _classes(counted),
                "best_file": self.files[members[best].id],
            }
