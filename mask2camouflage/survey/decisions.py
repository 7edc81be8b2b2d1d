"""What a person says of the finds. Each decision is on the disk when its call returns."""

import operator
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from ..errors import InputError
from ..io.files import wait_for_disk
from ..io.journal import Line
from .bundles import measured, writing_bundle
from .checked import CheckedSet
from .entries import ACCEPTED, REJECTED, Entry, Subject
from .store import Store

LONGEST_NAME = 200


def _class_name(name: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= LONGEST_NAME:
        raise InputError(f"a class name must have between 1 and {LONGEST_NAME} characters")
    return name


class Decisions:
    """Each method takes ids, and returns the entry as it then is.

    `threshold` is the one that the person is looking at; by default the entry's own. A photo is
    checked once no find that it shows is left undecided.
    """

    def __init__(
        self, store: Store, run: Callable[[Callable[[], None]], object] = operator.call
    ) -> None:
        """`run` is given the writing of the checked data set, and may leave it to a thread."""
        self.store, self._checked, self._run = store, CheckedSet(store), run

    def accept(self, entry_id: str, subject_id: str, threshold: float | None = None) -> Entry:
        return self._decide(entry_id, threshold, lambda e: [self._accepted(e, subject_id)])

    def reject(self, entry_id: str, subject_id: str, threshold: float | None = None) -> Entry:
        return self._decide(
            entry_id,
            threshold,
            lambda e: [self._accepted(e, subject_id)._replace(verdict=REJECTED)],
        )

    def rename(
        self, entry_id: str, subject_id: str, name: str, threshold: float | None = None
    ) -> Entry:
        """Which accepts it too."""
        name = _class_name(name)
        return self._decide(
            entry_id, threshold, lambda e: [self._accepted(e, subject_id)._replace(name=name)]
        )

    def confirm(self, entry_id: str, threshold: float | None = None) -> Entry:
        """The photo is right as it is shown: with these finds, or with none."""
        return self._decide(entry_id, threshold, self._all(ACCEPTED, threshold))

    def mark_empty(self, entry_id: str, threshold: float | None = None) -> Entry:
        return self._decide(entry_id, threshold, self._all(REJECTED, threshold))

    def add(
        self,
        entry_id: str,
        mask: np.ndarray,
        name: str | None = None,
        frame: int = 0,
        threshold: float | None = None,
    ) -> Entry:
        """A missed object, with a score of 1. `mask` is H x W bool, of the upright photo."""

        def marks(entry: Entry) -> list[Subject]:
            usual = self.store.models[entry.outcome.model]["classes"][:1] or [(1, "object")]
            named = _class_name(name or usual[0][1])
            return [Subject(self._keep(entry, mask, frame), 0, named, 1.0, ACCEPTED)]

        return self._decide(entry_id, threshold, marks)

    def mend(
        self,
        entry_id: str,
        subject_id: str,
        mask: np.ndarray,
        frame: int = 0,
        threshold: float | None = None,
    ) -> Entry:
        """Replace its mask in one frame, which accepts it too."""

        def marks(entry: Entry) -> list[Subject]:
            subject = self._accepted(entry, subject_id)
            there = self.store.finds(entry, frame, uncounted=True)
            if subject_id not in {find.subject.id for find in there}:
                raise InputError(f"{entry.place.path}: that find is not in frame {frame}")
            others = [pair for pair in subject.mended if pair[0] != frame]
            return [subject._replace(mended=[*others, [frame, self._keep(entry, mask, frame)]])]

        return self._decide(entry_id, threshold, marks)

    def undo(self, entry_id: str | None = None) -> Entry | None:
        """Take back the last decision on that photo, or in the folder. None if there is none."""
        with self.store.lock:
            self.store.refresh()
            entries = [self.store.entry(entry_id)] if entry_id else self.store.entries()
            decided = [entry for entry in entries if entry.decisions]
            if not decided:
                return None
            entry = max(decided, key=lambda entry: entry.decisions[-1])
            return self._save(entry, {"undo": entry.decisions[-1][1]})

    def _accepted(self, entry: Entry, subject_id: str) -> Subject:
        for subject in self.store.subjects(entry):
            if subject.id == subject_id:
                return subject._replace(verdict=ACCEPTED)
        raise InputError(f"{entry.place.path}: has no such find; it may have been predicted anew")

    def _all(self, verdict: str, threshold: float | None) -> Callable[[Entry], list[Subject]]:
        return lambda entry: [
            subject._replace(verdict=verdict) for subject in self.store.counted(entry, threshold)
        ]

    def _keep(self, entry: Entry, mask: np.ndarray, number: int) -> str:
        """Store a mask as a bundle of its own."""
        outcome, path = entry.outcome, entry.place.path
        if mask.shape != (outcome.height, outcome.width) or not mask.any():
            raise InputError(
                f"{path}: a mask must be {outcome.width} x {outcome.height}, and cover a pixel"
            )
        frames = [one for one in self.store.frames(entry, only=number) if one.number == number]
        if not frames:
            raise InputError(f"{path}: has no frame {number}")
        with writing_bundle(self.store.home, durable=True) as bundle:
            bundle.add(number, frames[0].seconds, [measured(mask.astype(bool), 1.0)])
        return bundle.name

    def _decide(
        self,
        entry_id: str,
        threshold: float | None,
        marks_for: Callable[[Entry], Iterable[Subject]],
    ) -> Entry:
        with self.store.lock:
            self.store.refresh()
            entry = self.store.entry(entry_id)
            if entry.failed:
                raise InputError(f"{entry.place.path}: could not be read, so cannot be checked")
            # A decision must not outlive, in a power cut, the result that it refers to.
            with suppress(PermissionError):  # Another account's file, which we cannot sync.
                wait_for_disk(self.store.bundle(entry.outcome.bundle).path)
            least = entry.threshold if threshold is None else threshold
            marks = {
                mark.id: mark
                if mark.id in entry.marks
                else mark._replace(lowest=min(least, mark.score))
                for mark in marks_for(entry)
            }
            after = self.store.counted(entry._replace(marks={**entry.marks, **marks}), least)
            line = {
                "decision": uuid.uuid4().hex[:16],
                "marks": [mark._asdict() for mark in marks.values()],
                "checked": all(subject.verdict for subject in after),
            }
            return self._save(entry, line)

    def _save(self, entry: Entry, line: Line) -> Entry:
        self._checked.withdraw()
        self.store.append({"entry": entry.id} | line, durable=True)
        self._run(self._checked.write)
        return self.store.entry(entry.id)
