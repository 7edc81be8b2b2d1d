"""The source of truth: a journal of results, moves, settings and decisions, folded into entries."""

import threading
from collections import Counter, defaultdict
from itertools import takewhile
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..config.zoo import DEFAULT_THRESHOLD
from ..errors import InputError
from ..io.files import RECORD
from ..io.journal import Journal, Line, without_collecting
from .entries import Entry, Outcome, Place, Subject

FORMAT = 1
_ENTRY_SETTINGS = ("threshold", "skip_empty")  # Set for one entry, or for all at once.
_time = itemgetter("at")


def _fold(lines: list[Line]) -> Entry | None:
    """One entry's lines, oldest first. The latest word on each field holds."""
    fields: Line = {}
    decisions: dict[str, Line] = {}
    name, arrived = None, 0
    for line in lines:
        if "decision" in line:
            decisions[line["decision"]] = line
        elif "undo" in line:
            decisions.pop(line["undo"], None)
        else:
            fields |= line
            name = line.get("name") if name is None else name  # Two jobs may each give one.
            arrived = line["at"] if "place" in line else arrived
    # Another machine's first line may come in after its second.
    if name is None or (fields.get("dropped") and not decisions):
        return None
    marks: dict[str, Subject] = {}
    standing, checked = [], False
    for decision, line in decisions.items():
        marks |= {mark.id: mark for mark in (Subject(**mark) for mark in line["marks"])}
        standing.append((line["at"], decision))
        checked |= line["checked"]
    return Entry(
        fields["entry"],
        name,
        Place(**fields["place"]),
        Outcome(**fields["outcome"]),
        marks,
        standing,
        checked,
        arrived,
        fields.get("threshold", DEFAULT_THRESHOLD),
        fields.get("skip_empty", False),
        fields.get("released", ""),
    )


class Record:
    """Safe to share among threads. Other processes' work arrives with `refresh`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.home = self.folder / RECORD
        self.lock = threading.RLock()
        self.revision = 0  # Rises with every change.
        self.milestones = 0  # Rises when someone has decided, or has finished a piece of work.
        self.moves = 0  # Rises when an entry comes, goes, or changes its place.
        self.models: dict[str, Line] = {}  # By identity: "title" and "classes".
        self.passed_over: dict[str, set[str]] = defaultdict(set)  # By root.
        self._journal = Journal(self.home / f"journal-{FORMAT}")
        self._settings: dict[str, Line] = {}
        self._lines: dict[str, list[Line]] = defaultdict(list)
        self._entries: dict[str, Entry] = {}
        self._revisions: dict[str, int] = {}  # At which each entry last changed, oldest first.
        self._ids: list[str] | None = None  # In the order of their paths, once that is asked for.
        self._models_used, self._names_given = Counter[str](), Counter[str]()  # By the entries.
        self._index: dict[str, list[str]] = defaultdict(list)
        if any(other != self._journal.folder for other in self.home.glob("journal-*")):
            raise InputError(f"{folder}: was written by a newer version; upgrade mask2camouflage")
        self.refresh()

    def refresh(self, thorough: bool = False) -> None:
        """See `Journal.read`."""
        with self.lock, without_collecting():
            self._take(self._journal.read(thorough))

    def append(self, line: Line, durable: bool = False) -> None:
        with self.lock:
            self._take([self._journal.append(line, durable)])

    def _take(self, lines: list[Line]) -> None:
        changed: dict[str, Any] = {}
        for line in lines:
            self.milestones += "decision" in line or "undo" in line or "finished" in line
            if "entry" in line:
                self._lines[line["entry"]].append(line)
                changed[line["entry"]] = None
            elif "model" in line:
                self.models[line["model"]] = line
            elif "passed_over" in line:
                self.passed_over[line["root"]].update(line["passed_over"])
            elif "setting" in line:
                key = line["setting"]
                if line["at"] >= self._settings.get(key, line)["at"]:
                    self._settings[key] = line
                changed.update(self._lines if key in _ENTRY_SETTINGS else {})
        self.revision += len(lines)
        shared = [
            {key: line["value"], "at": line["at"]}
            for key, line in self._settings.items()
            if key in _ENTRY_SETTINGS
        ]
        for name in changed:
            self._replace(name, _fold(sorted(self._lines[name] + shared, key=_time)))

    def _replace(self, name: str, entry: Entry | None) -> None:
        old = self._entries.get(name)
        self._revisions.pop(name, None)
        self._revisions[name] = self.revision
        if entry:
            self._entries[name] = entry
        elif old:
            del self._entries[name]
        for counted, change in ((old, -1), (entry, 1)):
            if counted:
                self._models_used[counted.outcome.model] += change
                for mark in counted.marks.values():
                    self._names_given[mark.name] += change
        if (old and (old.arrived, old.place)) != (entry and (entry.arrived, entry.place)):
            self.moves, self._ids = self.moves + 1, None
            if entry:
                self._index[entry.place.within.rpartition("/")[2]].append(name)
                self._index[entry.place.content].append(name)

    def setting(self, key: str, default: Any = None) -> Any:
        return self._settings[key]["value"] if key in self._settings else default

    def change_setting(self, key: str, value: Any) -> None:
        """For the whole folder."""
        self.append({"setting": key, "value": value})

    def entries(self, checked: bool = False) -> list[Entry]:
        """All, or only the checked ones, in the order of their paths."""
        with self.lock:
            if self._ids is None:
                order = ((e.place.path, e.arrived, e.id) for e in self._entries.values())
                self._ids = [name for *_, name in sorted(order)]
            entries = list(map(self._entries.__getitem__, self._ids))
        return [entry for entry in entries if entry.checked] if checked else entries

    def changed_since(self, revision: int) -> dict[str, Entry | None]:
        """By id. None stands for one that was dropped."""
        with self.lock:
            later = takewhile(lambda pair: pair[1] > revision, reversed(self._revisions.items()))
            return {name: self._entries.get(name) for name, _ in later}

    def entry(self, entry_id: str) -> Entry:
        if entry := self._entries.get(entry_id):
            return entry
        raise InputError(f"{self.folder}: has no photo with the id {entry_id!r}")

    def has_had(self, entry_id: str) -> bool:
        return entry_id in self._lines

    def related(self, clue: str) -> list[Entry]:
        """The entries that have, or once had, this file name or this content."""
        # It takes no lock, as a job's threads would queue behind each write of the journal.
        return list(filter(None, map(self._entries.get, sorted({*self._index.get(clue, ())}))))
