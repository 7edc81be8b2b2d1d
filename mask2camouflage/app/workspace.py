"""What the page can do with a result folder, apart from how HTTP carries it."""

import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, check_choice
from ..io import rle
from ..survey import exports
from ..survey.decisions import Decisions
from ..survey.defaults import FAINT, FORMATS
from ..survey.entries import Entry
from ..survey.identity import relocate
from ..survey.pictures import originals
from ..survey.store import Store
from .detail import Overview, describe, frame_of, overview
from .fields import Fields
from .listing import Listing, version
from .models import Choice, Models
from .outlining import counted_already, outline
from .runs import Runs
from .upkeep import Upkeep
from .uploads import LIMITS, Drop

Reply = dict[str, Any]
SMALLEST_BOX = 2  # Pixels each way.
_COPIERS = {"cutouts": exports.cut_out, "photos": exports.copy_photos}


class Workspace:
    """Each method that takes `Fields` answers one kind of request."""

    def __init__(self, store: Store, models: Models) -> None:
        self.store, self.models = store, models
        self.runs, self.upkeep = Runs(store, models), Upkeep(store)
        self._listing, self._decisions = Listing(store), Decisions(store, self.upkeep.soon)
        self._drops: dict[str, Drop] = {}
        self._last_clip: tuple[object, Overview | None] = (None, None)
        self._launch = uuid.uuid4().hex  # Tells a page that it has outlived its server.

    def close(self) -> None:
        self.runs.close()
        self.upkeep.close()

    def setup(self, _: Fields) -> Reply:
        return {
            "folder": str(self.store.folder),
            "models": self.models.names,
            "choice": self.models.default._asdict(),
            "limits": LIMITS,
            "faint": FAINT,
        }

    def state(self, fields: Fields) -> Reply:
        job = self.runs.status()  # First, so that a finished job comes with all its rows.
        return self._listing.since(fields.get("since", int, -1)) | {
            "launch": self._launch,
            "threshold": self.store.threshold,
            "job": job,
            "loading": self.models.loading,
            "writing": self.upkeep.busy,
            "notes": self.upkeep.notes,
        }

    def photo(self, fields: Fields) -> Reply:
        """A page that has the `frames` of a clip's `version` is not sent them with each frame."""
        entry, threshold = self.store.entry(fields.need("id", str)), fields.threshold()
        threshold = entry.threshold if threshold is None else threshold
        state, (kept_for, whole) = (entry.id, version(entry), threshold), self._last_clip
        if not whole or kept_for != state:
            whole = overview(self.store, entry, threshold)
            if entry.is_video:
                self._last_clip = state, whole
        reply = describe(self.store, entry, fields.get("frame", int), threshold, whole)
        if fields.get("version", str) == reply["version"]:
            del reply["frames"]
        return reply

    def decide(self, fields: Fields) -> Reply:
        decisions, name, frame = self._decisions, fields.get("name", str), fields.frame()
        entry_id, threshold = fields.need("id", str), fields.threshold()

        def find() -> str:
            return fields.need("find", str)

        def mask() -> np.ndarray:
            outcome = self.store.entry(entry_id).outcome
            counts = fields.run_lengths("mask", outcome.width * outcome.height)
            size = [outcome.height, outcome.width]
            return rle.decode(rle.from_segmentation({"size": size, "counts": counts}, *size))

        actions: dict[str, Callable[[], Entry]] = {
            "accept": lambda: decisions.accept(entry_id, find(), threshold),
            "reject": lambda: decisions.reject(entry_id, find(), threshold),
            "rename": lambda: decisions.rename(entry_id, find(), name or "", threshold),
            "confirm": lambda: decisions.confirm(entry_id, threshold),
            "empty": lambda: decisions.mark_empty(entry_id, threshold),
            "add": lambda: decisions.add(entry_id, mask(), name, frame, threshold),
            "mend": lambda: decisions.mend(entry_id, find(), mask(), frame, threshold),
        }
        check_choice("the action", action := fields.need("action", str), actions)
        return self._saved(fields, actions[action])

    def _saved(self, fields: Fields, decision: Callable[[], Entry]) -> Reply:
        with self.store.lock:
            self.store.refresh()
            before = self.store.entry(fields.need("id", str))
            # Else "right as shown" would accept finds that nobody has seen.
            if before.outcome.bundle != fields.need("result", str):
                raise InputError(f"{before.place.within}: was predicted anew; look at it again")
            entry = decision()
        self.upkeep.touch([entry])
        return {"find": next((mark for mark in entry.marks if mark not in before.marks), None)}

    def outline(self, fields: Fields) -> Reply:
        """Adds what the model sees in a box. If it is counted already, names that find."""
        store, threshold = self.store, fields.threshold()
        entry, number = store.entry(fields.need("id", str)), fields.frame()
        size = entry.outcome.width, entry.outcome.height
        box = np.clip(fields.numbers("box", 4), 0, size * 2).round().astype(int).tolist()
        if min(box[2] - box[0], box[3] - box[1]) < SMALLEST_BOX:
            raise InputError("the box must cover a part of the photo")
        if not (frame := frame_of(store, entry, number)):
            raise InputError(f"{entry.place.within}: has no frame {number}")
        if not store.original(entry):
            raise InputError("the box needs the original. Say where it is, or draw by hand")
        photo = next(originals(store, entry, [frame]))
        if not (found := outline(self.models.get(self._choice(fields)), photo, box)):
            return {"find": None}
        # Another model than the folder's must not bring in a class of its own.
        mask, name = found[0], found[1] if found[1] in store.classes() else None
        if known := counted_already(store, store.entry(entry.id), number, threshold, mask):
            return {"find": known, "known": True}
        return self._saved(
            fields, lambda: self._decisions.add(entry.id, mask, name, number, threshold)
        )

    def undo(self, _: Fields) -> Reply:
        if entry := self._decisions.undo():
            self.upkeep.touch([entry])
        return {"id": entry and entry.id}

    def set_threshold(self, fields: Fields) -> Reply:
        """Answers how many files kept no finds so faint, as those of version 0.1."""
        self.store.set_threshold(threshold := fields.need("threshold", float))
        self.upkeep.touch(entries := self.store.entries())
        return {"short": sum(entry.outcome.floor > threshold for entry in entries)}

    def locate(self, fields: Fields) -> Reply:
        # Windows's "Copy as path" adds the quotes.
        text = fields.need("folder", str).strip().strip("\"'")
        folder = Path.home() / text[2:] if text.startswith("~/") else Path(text)
        if not (text and folder.is_dir()):
            raise InputError(f"{text}: no such folder")
        if found := relocate(self.store, folder):
            self.upkeep.touch(self.store.entries())
        missing = sum(not (e.failed or self.store.original(e)) for e in self.store.entries())
        return {"found": found, "missing": missing}

    def export(self, fields: Fields) -> Reply:
        check_choice("the format", form := fields.need("format", str), [*FORMATS, *_COPIERS])
        only_checked = fields.get("checked", bool, False)
        folder = self.store.folder / "exports" / (form + "-checked" * only_checked)
        if not (entries := self.store.entries(only_checked)):
            raise InputError("there is no such photo to export yet")
        if form in _COPIERS:
            missing = _COPIERS[form](self.store, folder, entries)
        else:
            missing = exports.export(self.store, form, folder, entries)
        return {"folder": str(folder), "missing": len({entry.id for entry in missing})}

    def _choice(self, fields: Fields) -> Choice:
        model = fields.get("model", str, self.models.default.model)
        return self.models.check(Choice(model, fields.get("smallest", float)))

    def load_model(self, fields: Fields) -> Reply:
        self.models.get(self._choice(fields))
        return {}

    def begin_drop(self, _: Fields) -> Reply:
        self._drops[name := uuid.uuid4().hex] = Drop(self.store)
        return {"drop": name}

    def drop(self, name: str) -> Drop:
        if name not in self._drops:
            raise InputError("this upload is over; drop the files again")
        return self._drops[name]

    def _end_drop(self, fields: Fields) -> Drop:
        drop = self.drop(name := fields.need("drop", str))
        del self._drops[name]
        return drop

    def discard_drop(self, fields: Fields) -> Reply:
        self._end_drop(fields).discard()
        return {}

    def predict_drop(self, fields: Fields) -> Reply:
        choice, every = self._choice(fields), fields.get("every", float)
        self.runs.start(self._end_drop(fields).inputs, choice, every)
        return {}

    def predict_again(self, fields: Fields) -> Reply:
        def within_reach() -> list[Path]:
            return list(filter(None, map(self.store.original, self.store.entries())))

        self.runs.start(within_reach, self._choice(fields), fields.get("every", float))
        return {}

    def resume(self, fields: Fields) -> Reply:
        self.runs.resume(self._choice(fields), fields.get("every", float))
        return {}

    def stop(self, _: Fields) -> Reply:
        self.runs.stop()
        return {}
