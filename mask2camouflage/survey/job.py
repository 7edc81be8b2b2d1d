"""Predicting on photos and clips, into a result folder."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from threading import Event
from typing import Any, NamedTuple

from ..config import describe
from ..errors import InputError
from ..inference.predictor import Predictor
from ..inference.result import Result
from ..io.files import PICTURE_FOLDERS, content_hash, digest
from ..io.video import Video
from . import identity
from .bundles import writing_bundle
from .defaults import FAINT
from .derived import update_listings
from .entries import Entry, Outcome, Place, file_stamp
from .inputs import Inputs, Item
from .outcomes import add_result, photo_outcome
from .overlap import batches_ahead, in_background
from .pictures import Pictures
from .store import Store
from .tracks import name_tracks


@dataclass
class Progress:
    total: int = 0
    entries: list[str] = field(default_factory=list)  # The id of each file that is through.
    done_before: int = 0
    problems: list[str] = field(default_factory=list)  # One for each failed or damaged file.
    clip: str = ""  # The clip in hand,
    clip_share: float = 0.0  # and how much of it is done, if it states its length.
    stopped: bool = False
    notes: list[str] = field(default_factory=list)


class _Task(NamedTuple):
    item: Item
    place: Place
    done: Entry | None = None
    prepared: Any = None
    error: Exception | None = None


class _StoppedError(Exception):
    pass


def model_identity(predictor: Predictor) -> str:
    """The same wherever the model is installed, and whatever its file is called."""
    return digest(content_hash(predictor.source), describe(predictor.config))[:16]


class Job:
    """`threshold` and `skip_empty` hold for these files; by default, the folder's own do.

    `report` is called, from any thread, whenever `progress` changes.
    """

    def __init__(
        self,
        predictor: Predictor,
        store: Store,
        threshold: float | None = None,
        every: float | None = None,
        skip_empty: bool | None = None,
        report: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        threshold = store.threshold if threshold is None else threshold
        if not 0 <= threshold <= 1:
            raise InputError(f"the threshold must be between 0 and 1, not {threshold}")
        if every is not None and not 0 < every < math.inf:
            raise InputError(f"the seconds between frames must be above 0, not {every}")
        if skip_empty is None:
            skip_empty = store.setting("skip_empty", False)
        self.store, self.every, self.report = store, every, report
        self.progress, self.pictures, self._stop = Progress(), Pictures(store), Event()
        self._view = {"threshold": threshold, "skip_empty": skip_empty}
        self._predictor = copy.copy(predictor)
        self._blank = Outcome(model=model_identity(predictor), floor=min(threshold, FAINT))

    def stop(self) -> None:
        """From any thread. Photos in hand are finished; a clip in hand starts over next time."""
        self.progress.stopped = True
        self._stop.set()

    def run(self, inputs: Inputs) -> Progress:
        """A file that cannot be read is recorded as failed. A write that fails raises OSError."""
        store, predictor = self.store, self._predictor
        own = [store.folder / kind for kind in PICTURE_FOLDERS]
        items = [item for item in inputs.items if not any(map(item.source.is_relative_to, own))]
        self.progress.total = len(items)
        if left_out := len(inputs.items) - len(items):
            self.progress.notes.append(
                f"{left_out} inputs are this folder's own pictures; left out"
            )
        store.refresh()
        if self._blank.model not in store.models:
            classes, title = predictor.categories, predictor.source.stem
            store.append({"model": self._blank.model, "title": title, "classes": classes})
        self._note_passed_over(inputs.passed_over)
        try:
            self._photos([item for item in items if not item.is_video])
            with suppress(_StoppedError):
                for task in self._tasks([item for item in items if item.is_video]):
                    self._clip(task)
            self._merge_copies()
        except BaseException:
            with suppress(OSError):  # On a full disk, the first error names the cause best.
                update_listings(store, self.pictures)
            raise
        self.progress.notes += update_listings(store, self.pictures)
        return self.progress

    def _merge_copies(self) -> None:
        ids = list(dict.fromkeys(self.progress.entries))  # Two inputs may be one file.
        for index, entry_id in enumerate(ids):
            ids[index], dropped = identity.merge_copies(self.store, entry_id)
            for entry in dropped:
                self.pictures.remove(entry)
                self.pictures.update(self.store.entry(ids[index]))
        self.progress.entries = ids

    def _note_passed_over(self, items: Sequence[Item]) -> None:
        roots = defaultdict(set)
        for item in items:
            roots[item.root.as_posix()].add(item.within)
        for root, names in roots.items():
            if new := names - self.store.passed_over.get(root, set()):
                self.store.append({"root": root, "passed_over": sorted(new)})

    def _settings(self, item: Item) -> Outcome:
        if not item.is_video:
            return self._blank
        # At 0 every animal has many masks, which no count of tracks could survive.
        return self._blank._replace(floor=self._blank.floor or FAINT, every=self.every)

    def _is_done(self, entry: Entry, item: Item) -> bool:
        have, want = entry.outcome, self._settings(item)
        if (have.model, have.every) != (want.model, want.every) or have.floor > want.floor:
            return False
        try:
            return not entry.failed and bool(self.store.bundle(have.bundle))
        except InputError:  # Lost in a power cut.
            return False

    def _tasks(self, items: Sequence[Item]) -> Iterator[_Task]:
        for item in items:
            if self._stop.is_set():
                return
            place = identity.place_of(self.store, item, "", [])
            try:
                place = identity.examine(self.store, item)
            except (OSError, InputError) as error:
                yield _Task(item, place, error=error)
                continue
            self.store.refresh()
            entry = identity.recognise(self.store, item, place)
            if entry and self._is_done(entry, item):
                yield _Task(item, place, done=entry)
                continue
            try:
                read = (
                    Video(item.source, self.every)
                    if item.is_video
                    else self._predictor.prepare(item.source)
                )
                task = _Task(item, place, prepared=read)
            except Exception as error:  # Whatever one file sets off, the rest are still done.
                task = _Task(item, place, error=error)
            yield task

    def _predict(self, tasks: Sequence[_Task]) -> Sequence[Result | Exception]:
        try:
            return self._predictor.predict([task.prepared for task in tasks]) if tasks else []
        except Exception as error:
            if len(tasks) == 1:
                return [error]
        return [self._predict([task])[0] for task in tasks]

    def _photos(self, items: Sequence[Item]) -> None:
        size, self._predictor.threshold = self._predictor.batch_size, self._blank.floor
        with (
            in_background(size) as submit,
            closing(batches_ahead(self._tasks(items), size)) as batches,
        ):
            for batch in batches:
                results = iter(self._predict([task for task in batch if task.prepared is not None]))
                for task in batch:
                    submit(
                        self._photo, task, task.error if task.prepared is None else next(results)
                    )

    def _photo(self, task: _Task, result: Result | Exception | None) -> None:
        if not isinstance(result, Result):
            self._finish(task._replace(error=result))
            return
        outcome = photo_outcome(self.store.home, task.item.source, result, self._blank)
        self._finish(task, outcome, result.photo)

    def _clip(self, task: _Task) -> None:
        outcome = None
        if task.prepared:
            self.progress.clip, self.progress.clip_share = task.item.within, 0.0
            try:
                outcome = self._watch(task.prepared, self._settings(task.item))
            except (OSError, _StoppedError):
                raise
            except Exception as error:
                task = task._replace(error=error)
        self._finish(task, outcome)

    def _watch(self, video: Video, outcome: Outcome) -> Outcome:
        predictor, names, crowded = self._predictor, [], False
        predictor.threshold, size = outcome.floor, predictor.batch_size
        frames = ((f.number, f.seconds, predictor.prepare(f.pixels)) for f in video)
        with writing_bundle(self.store.home) as bundle:
            with in_background(size) as submit, closing(batches_ahead(frames, size)) as batches:
                for batch in batches:
                    if self._stop.is_set():
                        raise _StoppedError
                    results = predictor.predict([prepared for *_, prepared in batch])
                    for (number, seconds, _), result in zip(batch, results, strict=True):
                        submit(add_result, bundle, number, seconds, result)
                        names.append(result.names)
                        crowded |= result.crowded
                    self.progress.clip_share = min(1, seconds / (video.stated_seconds or math.inf))
                    self.report(self.progress)
            objects = name_tracks(bundle.frames, names)
        return outcome._replace(
            bundle=bundle.name,
            problem=video.damage and f"is damaged; {video.damage}",
            objects=objects,
            crowded=bool(crowded),
            width=result.photo.width,
            height=result.photo.height,
            frames=len(names),
            rate=video.rate,
            seconds=video.seconds,
            **video.capture._asdict(),
        )

    def _finish(self, task: _Task, outcome: Outcome | None = None, photo: Any = None) -> None:
        """Record a file's result or failure, and write its pictures."""
        store, source, error = self.store, task.item.source, task.error
        if outcome and not _is_unchanged(task):
            outcome, error = None, InputError("changed, or went away, while it was being read")
        if task.done:
            entry, outcome = task.done, task.done.outcome
            if any(getattr(entry, key) != value for key, value in self._view.items()):
                store.append({"entry": entry.id} | self._view)
            self.progress.done_before += 1
        else:
            outcome = outcome or Outcome(problem=_cause(error, task.item))
            entry = identity.save(store, task.item, task.place, outcome, self._view)
        problem = outcome.problem
        try:
            drawn = None
            # Another job may record this file meanwhile, and its pictures must not lose to ours.
            while outcome.bundle and drawn != store.entry(entry.id):
                drawn = store.entry(entry.id)
                self.pictures.update(drawn, photo)
                store.refresh()
        except InputError as late:
            problem = _cause(late, task.item)
        if problem:
            self.progress.problems.append(f"{source}: {problem}")
        self.progress.entries.append(entry.id)
        self.progress.clip = ""
        self.report(self.progress)


def _is_unchanged(task: _Task) -> bool:
    try:
        return file_stamp(task.item.source)[:2] == task.place.stamp[:2]
    except OSError:
        return False


def _cause(error: Exception | None, item: Item) -> str:
    """Without the file's path, which may change."""
    if isinstance(error, InputError):
        return str(error).removeprefix(f"{item.source}: ")
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read ({error.strerror})"
    return f"cannot be processed ({type(error).__name__}: {error})"
