"""Predicting on photos and clips, into a result folder."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from ..config import describe
from ..errors import InputError
from ..inference.predictor import Predictor
from ..inference.result import Result
from ..io.capture import Capture, glance_at
from ..io.files import content_hash, digest
from ..io.video import Video
from . import bundles, identity
from .clips import watch
from .defaults import FAINT
from .derived import update_listings
from .entries import Entry, Outcome, Place, file_stamp
from .inputs import Inputs, Item, outside_pictures
from .likeness import looks_the_same
from .names import folded
from .outcomes import keep_photo
from .overlap import ahead, batches, in_background, usable_cores
from .pictures import Pictures
from .plan import Step, each_once, make_plan, share
from .store import Store
from .team import Team, check_same, check_same_inputs

_Each = TypeVar("_Each")

REFRESH_SECONDS = 1.0  # How often a job reads what others have recorded.


@dataclass
class Progress:
    total: int = 0  # Until the end of a shared job, all of these are this process's part.
    compared: int = 0  # Files that were compared with the record, before the work began.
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
    pixels: int = 0
    capture: Capture = Capture()
    prepared: Any = None
    error: Exception | None = None


class _StoppedError(Exception):
    pass


def model_identity(predictor: Predictor) -> str:
    """The same wherever the model is installed, and whatever its file is called."""
    return digest(content_hash(predictor.source), describe(predictor.config))[:16]


class Job:
    """`threshold` and `skip_empty` hold for these files; by default, the folder's own do.

    `report` is called, from any thread, whenever `progress` changes. Every process of a `team`
    runs the same job, and the leader's `progress` ends as that of the whole.
    """

    def __init__(
        self,
        predictor: Predictor,
        store: Store,
        threshold: float | None = None,
        every: float | None = None,
        skip_empty: bool | None = None,
        report: Callable[[Progress], None] = lambda _: None,
        team: Team | None = None,
    ) -> None:
        threshold = store.threshold if threshold is None else threshold
        if not 0 <= threshold <= 1:
            raise InputError(f"the threshold must be between 0 and 1, not {threshold}")
        if every is not None and not 0 < every < math.inf:
            raise InputError(f"the seconds between frames must be above 0, not {every}")
        if skip_empty is None:
            skip_empty = store.setting("skip_empty", False)
        self.store, self.every, self.report = store, every, report
        self.progress, self.pictures, self._team = Progress(), Pictures(store), team or Team()
        self._lock, self._refreshed = Lock(), 0.0
        self._drawn: dict[Item, Entry] = {}  # Each file that is through, as its pictures show it.
        self._reserved: set[str] = set()
        self._view = {"threshold": threshold, "skip_empty": skip_empty}
        self._predictor = copy.copy(predictor)
        self._blank = Outcome(model=model_identity(predictor), floor=min(threshold, FAINT))

    def stop(self) -> None:
        """From any thread. Photos in hand are finished; a clip in hand starts over next time."""
        self.progress.stopped = True

    def run(self, inputs: Inputs) -> Progress:
        """A file that cannot be read is recorded as failed. A write that fails raises OSError."""
        store, team, progress = self.store, self._team, self.progress
        items = outside_pictures(inputs.items, store.folder)
        if left_out := len(inputs.items) - len(items):
            progress.notes.append(f"{left_out} inputs are this folder's own pictures; left out")
        items = each_once(items)
        progress.total = len(items)
        if team.size > 1:
            options = {"every": self.every} | self._view
            check_same(team, {"their model": self._blank.model, "their options": options})
            check_same_inputs(team, items)
        try:
            steps = team.gather(self._plan(items, inputs.passed_over) if team.leads else [])[0]
            items = [items[step.position]._replace(name=step.name) for step in steps]
            self._reserved = {folded(step.name) for step in steps if not step.done}
            own = share(steps, team.rank, team.size)
            progress.total -= len(steps) - len(own)
            store.refresh(thorough=True)
            self._work([(items[step.position], step.done) for step in own])
            self._join({step.position: self._drawn.get(items[step.position]) for step in own})
        except BaseException:
            with suppress(OSError):  # On a full disk, the first error names the cause best.
                if team.leads:
                    update_listings(store, self.pictures)
            raise
        if team.leads:
            progress.notes += update_listings(store, self.pictures)
        return progress

    def _plan(self, items: Sequence[Item], passed_over: Sequence[Item]) -> list[Step]:
        store, predictor = self.store, self._predictor
        store.refresh()
        if self._blank.model not in store.models:
            classes, title = predictor.categories, predictor.source.stem
            store.append({"model": self._blank.model, "title": title, "classes": classes})
        self._note_passed_over(passed_over)

        def goes_on() -> bool:
            self.progress.compared += 1
            self.report(self.progress)
            return not self.progress.stopped

        return make_plan(store, items, self._is_done, goes_on)

    def _work(self, files: Sequence[tuple[Item, str]]) -> None:
        """Each comes with the id of its entry, if that holds its result already."""
        with in_background(self._predictor.batch_size, usable_cores()) as submit:
            for item, done in self._until_stopped(files):
                if done:
                    self._revisit(item, self.store.entry(done), submit)
            self._photos([item for item, done in files if not (done or item.is_video)], submit)
        with suppress(_StoppedError):
            for item, done in self._until_stopped(files):
                if item.is_video and not done:
                    self._clip(self._examined(item))
        # Another job may have recorded a file meanwhile, and its pictures must not lose to ours.
        self.store.refresh()
        for drawn in self._drawn.values():
            with suppress(InputError):
                while drawn != (latest := self.store.entry(drawn.id)):
                    self.pictures.update(drawn := latest)
                    self.store.refresh()

    def _join(self, own: dict[int, Entry | None]) -> None:
        """Add the other processes' parts, which are given by position among the inputs."""
        progress, team = self.progress, self._team
        ids = {position: entry.id for position, entry in own.items() if entry}
        parts = team.gather((ids, replace(progress, entries=[]), self.pictures.files.beside))
        if not team.leads:
            return
        self.store.refresh(thorough=True)
        for their_ids, theirs, beside in parts[1:]:
            ids |= their_ids
            progress.total += theirs.total
            progress.done_before += theirs.done_before
            progress.problems += theirs.problems
            self.pictures.files.beside |= beside
        progress.entries = [ids[position] for position in sorted(ids)]
        self._merge_copies()

    def _until_stopped(self, items: Iterable[_Each]) -> Iterator[_Each]:
        return takewhile(lambda _: not self.progress.stopped, items)

    def _merge_copies(self) -> None:
        ids = list(dict.fromkeys(self.progress.entries))  # Two spellings may be one file.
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
        return not entry.failed and bundles.is_whole(self.store.home, have.bundle)

    def _revisit(self, item: Item, entry: Entry, submit: Callable[..., None]) -> None:
        task, entry = _Task(item, entry.place, entry), self._viewed(entry)
        if self.pictures.are_current(entry):
            self._count(task, entry, entry.outcome.problem)
        else:
            submit(self._finish, task, pixels=entry.pixels_to_draw)

    def _viewed(self, entry: Entry) -> Entry:
        """With this job's threshold."""
        if any(getattr(entry, key) != value for key, value in self._view.items()):
            self.store.append({"entry": entry.id} | self._view)
        return self.store.entry(entry.id)

    def _examined(self, item: Item) -> _Task:
        try:
            place = identity.examine(self.store, item)
        except (OSError, InputError) as error:
            return _Task(item, identity.place_of(self.store, item, "", []), error=error)
        if time.monotonic() > self._refreshed + REFRESH_SECONDS:
            self._refreshed = time.monotonic()
            self.store.refresh()
        entry = identity.recognise(self.store, item, place)
        if entry and self._is_done(entry, item):  # By another job, since the plan was made.
            return _Task(item, place, entry, entry.pixels_to_draw)
        return _Task(item, place, None, *() if item.is_video else glance_at(item.source))

    def _read(self, task: _Task) -> _Task:
        if task.done or task.error:
            return task
        try:
            return task._replace(prepared=self._predictor.prepare(task.item.source))
        except Exception as error:  # Whatever one file sets off, the rest are still done.
            return task._replace(error=error)

    def _predict(self, tasks: Sequence[_Task]) -> Sequence[Result | Exception]:
        try:
            return self._predictor.predict([task.prepared for task in tasks]) if tasks else []
        except Exception as error:
            if len(tasks) == 1:
                return [error]
        return [self._predict([task])[0] for task in tasks]

    def _photos(self, items: Sequence[Item], submit: Callable[..., None]) -> None:
        size, self._predictor.threshold = self._predictor.batch_size, self._blank.floor
        with (
            closing(ahead(self._examined, items, size)) as examined,
            closing(ahead(self._read, examined, size, _pixels)) as read,
        ):
            for batch in self._until_stopped(batches(read, size, _pixels)):
                self._hand_on(batch, submit)
                batch.clear()  # Or its photos would stay while the next are read.

    def _hand_on(self, batch: Sequence[_Task], submit: Callable[..., None]) -> None:
        results = iter(self._predict([task for task in batch if task.prepared is not None]))
        for task in batch:
            result = task.error if task.prepared is None else next(results)
            submit(self._photo, task._replace(prepared=None), result, pixels=task.pixels)

    def _photo(self, task: _Task, result: Result | Exception | None) -> None:
        if not isinstance(result, Result):
            self._finish(task._replace(error=result))
            return
        settings = self._blank._replace(**task.capture._asdict())
        outcome, bundle, photo = keep_photo(self.store.home, result, settings)
        is_retagged = partial(looks_the_same, task.item.source, result.source, outcome.look)
        with self.store.holding(bundle):
            self._finish(task, outcome, photo, is_retagged)

    def _clip(self, task: _Task) -> None:
        def tell(done: float) -> None:
            if self.progress.stopped:
                raise _StoppedError
            self.progress.clip, self.progress.clip_share = task.item.within, done
            self.report(self.progress)

        outcome = None
        if not (task.done or task.error):
            tell(0.0)
            try:
                video, settings = Video(task.item.source, self.every), self._settings(task.item)
                outcome = watch(self._predictor, video, self.store.home, settings, tell)
            except (OSError, _StoppedError):
                raise
            except Exception as error:
                task = task._replace(error=error)
        self._finish(task, outcome)

    def _finish(
        self,
        task: _Task,
        outcome: Outcome | None = None,
        photo: Callable[[], Any] | None = None,
        is_retagged: Callable[[Outcome], bool] = lambda _: False,
    ) -> None:
        """Record a file's result or failure, and write its pictures."""
        error = task.error
        if outcome and not _is_unchanged(task):
            outcome, error = None, InputError("changed, or went away, while it was being read")
        if task.done:
            entry, outcome = self._viewed(self.store.entry(task.done.id)), task.done.outcome
        else:
            outcome = outcome or Outcome(problem=_cause(error, task.item))
            entry = identity.save(
                self.store, task.item, task.place, outcome, self._view, is_retagged, self._reserved
            )
        problem = outcome.problem
        try:
            if outcome.bundle:
                self.pictures.update(entry, photo)
        except InputError as late:
            problem = _cause(late, task.item)
        self._count(task, entry, problem)

    def _count(self, task: _Task, entry: Entry, problem: str) -> None:
        progress = self.progress
        with self._lock:
            self._drawn[task.item] = entry
            if problem:
                progress.problems.append(f"{task.item.source}: {problem}")
            progress.entries.append(entry.id)
            progress.done_before += bool(task.done)
            progress.clip = ""
            self.report(progress)


def _pixels(task: _Task) -> int:
    return task.pixels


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
