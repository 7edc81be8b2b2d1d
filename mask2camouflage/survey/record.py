"""The source of truth: a journal of results, moves, settings and decisions, folded into entries."""

import threading
from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.files import RECORD
from ..io.journal import Journal, Line
from .entries import Entry, Outcome, Place, Subject

FORMAT = 1
_ENTRY_SETTINGS = ("threshold", "skip_empty")  # Set for one entry, or for all at once.


def _fold(lines: list[Line]) -> Entry | None:
    """One entry's lines, oldest first. The latest word on each field holds."""
    fields: Line = {}
    decisions: dict[str, Line] = {}
    for line in lines:
        if "decision" in line:
            decisions[line["decision"]] = line
        elif "undo" in line:
            decisions.pop(line["undo"], None)
        else:
            fields |= line
    # Another machine's first line may come in after its second.
    if "name" not in fields or (fields.get("dropped") and not decisions):
        return None
    marks = [Subject(**mark) for line in decisions.values() for mark in line["marks"]]
    return Entry(
        fields["entry"],
        next(line["name"] for line in lines if "name" in line),  # Two jobs may each give one.
        Place(**fields["place"]),
        Outcome(**fields["outcome"]),
        {mark.id: mark for mark in marks},
        [(line["at"], name) for name, line in decisions.items()],
        any(line["checked"] for line in decisions.values()),
        next(line["at"] for line in reversed(lines) if "place" in line),
        **{key: fields[key] for key in (*_ENTRY_SETTINGS, "released") if key in fields},
    )


class Record:
    """Safe to share among threads. Other processes' work arrives with `refresh`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.home = self.folder / RECORD
        self.lock = threading.RLock()
        self.revision = 0  # Rises with every change.
        self.milestones = 0  # Rises when someone has decided, or has finished a piece of work.
        self.models: dict[str, Line] = {}  # By identity: "title" and "classes".
        self.passed_over: dict[str, set[str]] = defaultdict(set)  # By root.
        self._journal = Journal(self.home / f"journal-{FORMAT}")
        self._settings: dict[str, Line] = {}
        self._lines: dict[str, list[Line]] = defaultdict(list)
        self._entries: dict[str, Entry] = {}
        self._index: dict[Any, set[str]] = defaultdict(set)
        if any(other != self._journal.folder for other in self.home.glob("journal-*")):
            raise InputError(f"{folder}: was written by a newer version; upgrade mask2camouflage")
        self.refresh()

    def refresh(self) -> None:
        with self.lock:
            changed: set[str] = set()
            for line in self._journal.read():
                self.revision += 1
                self.milestones += "decision" in line or "undo" in line or "finished" in line
                if "entry" in line:
                    self._lines[line["entry"]].append(line)
                    changed.add(line["entry"])
                elif "model" in line:
                    self.models[line["model"]] = line
                elif "passed_over" in line:
                    self.passed_over[line["root"]].update(line["passed_over"])
                elif "setting" in line:
                    key = line["setting"]
                    if line["at"] >= self._settings.get(key, line)["at"]:
                        self._settings[key] = line
                    changed.update(self._lines if key in _ENTRY_SETTINGS else ())
            shared = [
                {key: line["value"], "at": line["at"]}
                for key, line in self._settings.items()
                if key in _ENTRY_SETTINGS
            ]
            for name in changed:
                if entry := _fold(sorted(self._lines[name] + shared, key=itemgetter("at"))):
                    self._entries[name] = entry
                    for clue in (entry.place.within.rpartition("/")[2], entry.place.content):
                        self._index[clue].add(name)
                else:
                    self._entries.pop(name, None)

    def append(self, line: Line, durable: bool = False) -> None:
        with self.lock:
            self._journal.append(line, durable)
            self.refresh()

    def setting(self, key: str, default: Any = None) -> Any:
        return self._settings[key]["value"] if key in self._settings else default

    def change_setting(self, key: str, value: Any) -> None:
        """For the whole folder."""
        self.append({"setting": key, "value": value})

    def entries(self, checked: bool = False) -> list[Entry]:
        """All, or only the checked ones, in the order of their paths."""
        with self.lock:
            entries = [entry for entry in self._entries.values() if entry.checked or not checked]
        return sorted(entries, key=lambda entry: (entry.place.path, entry.arrived, entry.id))

    def entry(self, entry_id: str) -> Entry:
        if entry := self._entries.get(entry_id):
            return entry
        raise InputError(f"{self.folder}: has no photo with the id {entry_id!r}")

    def has_had(self, entry_id: str) -> bool:
        return entry_id in self._lines

    def related(self, clue: str) -> list[Entry]:
        """The entries that have, or once had, this file name or this content."""
        with self.lock:
            names = sorted(self._index.get(clue, ()))
            return [self._entries[name] for name in names if name in self._entries]
