"""Reading a result folder: what counts in each photo, by the model and by people's decisions."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import groupby, takewhile
from pathlib import Path, PurePosixPath
from typing import Any

from PIL import Image
from pycocotools import mask as coco_mask

from ..config.zoo import DEFAULT_THRESHOLD
from ..errors import InputError
from ..inference.drawing import Patch
from ..io import rle
from ..io.files import content_hash
from ..io.photos import read_small
from ..io.pixels import as_array
from .bundles import PREVIEW, PREVIEW_SIDE, Bundle, LostBundleError, jpeg_preview
from .entries import ACCEPTED, Entry, Find, Frame, Subject, file_stamp
from .record import Record

SAME_OBJECT = 0.5  # The IoU from which a new find is one that a person has decided on already.


@lru_cache(maxsize=4096)
def _content(path: Path, _stamp: tuple[int, ...]) -> str:
    return content_hash(path)


def frame_file(number: int) -> str:
    return f"frame_{number:06d}.png"


def _files(entries: Sequence[Entry]) -> dict[str, str]:
    # Unlike `commonpath`, this takes two drives, and paths that another system wrote.
    roots = [root.rstrip("/").split("/") for root in {entry.place.root for entry in entries}]
    common = takewhile(lambda parts: len(set(parts)) == 1, zip(*roots, strict=False))
    shared = sum(len(parts[0]) + 1 for parts in common)
    files, later = {}, dict[str, int]()
    for entry in reversed(entries):
        file = path = entry.place.path[shared:]
        if count := later.get(path, 0):
            pure = PurePosixPath(path)
            file = str(pure.with_stem(f"{pure.stem} (earlier {count})"))
        files[entry.id] = file
        later[path] = count + 1
    return files


class Store(Record):
    """Where a method takes a `threshold`, None stands for the entry's own."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._opened = lru_cache(maxsize=8)(partial(Bundle, self.home))
        self._held: dict[str, Bundle] = {}
        self._files: tuple[int, dict[str, str]] = (-1, {})  # As of that count of moves.
        self._decided_already = lru_cache(maxsize=None)(self._overlapping)

    def bundle(self, name: str) -> Bundle:
        return self._held.get(name) or self._opened(name)

    @contextmanager
    def holding(self, bundle: Bundle) -> Iterator[None]:
        """Spares reading back what has just been written."""
        self._held[bundle.name] = bundle
        try:
            yield
        finally:
            del self._held[bundle.name]

    @property
    def threshold(self) -> float:
        """The one that was last set for the whole folder."""
        return float(self.setting("threshold", DEFAULT_THRESHOLD))

    @property
    def polygons(self) -> bool:
        """Whether its COCO files hold outlines rather than run lengths."""
        return bool(self.setting("polygons"))

    def set_threshold(self, threshold: float) -> None:
        if not 0 <= threshold <= 1:
            raise InputError(f"the threshold must be between 0 and 1, not {threshold}")
        self.change_setting("threshold", threshold)

    def subjects(self, entry: Entry) -> list[Subject]:
        """All of them, faint and rejected ones too, best first."""
        outcome, decided = entry.outcome, frozenset[int]()
        foreign = tuple(
            (mark.bundle, mark.number)
            for mark in entry.marks.values()
            if mark.bundle != outcome.bundle
        )
        if foreign and outcome.objects:
            decided = self._decided_already(outcome.bundle, foreign)
        own = (
            Subject(outcome.bundle, number, name, score)
            for number, (score, name, _) in enumerate(outcome.objects)
            if number not in decided
        )
        every = {subject.id: subject for subject in own} | dict(entry.marks)
        return sorted(every.values(), key=lambda subject: -subject.score)

    def counted(self, entry: Entry, threshold: float | None = None) -> list[Subject]:
        """Those that the tables show. As in `Predictor`, 0 keeps repeats and 1 keeps nothing."""
        if entry.checked:
            accepted = (mark for mark in entry.marks.values() if mark.verdict == ACCEPTED)
            return sorted(accepted, key=lambda subject: -subject.score)
        least, outcome = entry.threshold if threshold is None else threshold, entry.outcome
        passing = [
            Subject(outcome.bundle, number, name, score)
            for number, (score, name, repeat) in enumerate(outcome.objects)
            if least <= score and least < 1 and not (repeat and least > 0)
        ]
        if not entry.marks:
            return passing
        numbers = {subject.number for subject in passing}
        return [
            subject
            for subject in self.subjects(entry)
            if (subject.verdict == ACCEPTED if subject.verdict else subject.number in numbers)
        ]

    def best_score(self, entry: Entry) -> float | None:
        """Even if it is below the threshold, so that the doubtful photos can be found."""
        if not entry.marks and not entry.checked:
            return entry.outcome.objects[0][0] if entry.outcome.objects else None
        return max((subject.score for subject in self.counted(entry, 0)), default=None)

    def status(self, entry: Entry, threshold: float | None = None) -> str:
        """One of found, empty, failed, and damaged: a clip of which only part could be read."""
        if entry.outcome.problem:
            return "failed" if entry.failed else "damaged"
        return "found" if self.counted(entry, threshold) else "empty"

    def is_as_released(self, entry: Entry) -> bool:
        """Whether the files that version 0.1 wrote for it still say all there is to say."""
        return (
            bool(entry.released)
            and entry.released == entry.outcome.bundle
            and not entry.decisions
            and len(self.counted(entry)) == len(entry.outcome.objects)
        )

    def frames(
        self,
        entry: Entry,
        threshold: float | None = None,
        uncounted: bool = False,
        only: int | None = None,
    ) -> list[Frame]:
        """A photo has one, numbered 0. `uncounted` adds the faint and rejected finds."""
        if entry.failed:
            return []
        least = entry.threshold if threshold is None else threshold
        counted = self.counted(entry, least)
        tracks = {subject.id: track for track, subject in enumerate(counted, 1)}
        subjects = {
            (subject.bundle, subject.number): subject
            for subject in (self.subjects(entry) if uncounted else counted)
        }
        if not subjects and not entry.is_video:
            return [Frame(0, 0.0, [], entry.outcome.bundle)]
        frames: dict[int, Frame] = {}
        for name in dict.fromkeys([entry.outcome.bundle, *(name for name, _ in subjects)]):
            stored = self.bundle(name).frames
            for number in stored if only is None else {only} & stored.keys():
                seconds, spots = stored[number]
                finds = []
                for index, spot in enumerate(spots):
                    if not (subject := subjects.get((name, spot.number))):
                        continue
                    mended = next((other for at, other in subject.mended if at == number), None)
                    shown = spot.score >= (subject.lowest if subject.verdict else least)
                    track = tracks.get(subject.id, 0) if shown or mended else 0
                    shape = self.bundle(mended).frames[number].spots[0] if mended else spot
                    at = (mended, number, 0) if mended else (name, number, index)
                    if track or uncounted:
                        measures = shape.box, shape.area, shape.centre
                        finds.append(Find(subject, track, spot.score, *measures, at))
                if finds or name == entry.outcome.bundle:
                    frames.setdefault(number, Frame(number, seconds, [], name)).finds.extend(finds)
        for frame in frames.values():
            frame.finds.sort(key=lambda find: -find.score)
        return [frames[number] for number in sorted(frames)]

    def finds(
        self, entry: Entry, frame: int = 0, threshold: float | None = None, uncounted: bool = False
    ) -> list[Find]:
        """In one photo or frame, best first."""
        frames = self.frames(entry, threshold, uncounted, only=frame)
        return [find for one in frames if one.number == frame for find in one.finds]

    def masks(self, finds: Sequence[Find]) -> list[rle.RLE]:
        wanted = {find.mask_at[:2] for find in finds}
        stored = {(name, frame): self.bundle(name).masks(frame) for name, frame in wanted}
        return [stored[find.mask_at[:2]][find.mask_at[2]] for find in finds]

    def patches(self, finds: Sequence[Find]) -> list[Patch]:
        return [
            patch
            for (name, frame), together in groupby(finds, lambda find: find.mask_at[:2])
            for patch in self.bundle(name).patches(frame, [find.mask_at[2] for find in together])
        ]

    def _overlapping(self, name: str, marks: Iterable[tuple[str, int]]) -> frozenset[int]:
        """The subjects of one bundle that mostly coincide with a marked one of another."""
        bundle, same = self.bundle(name), set()
        for other, marked in marks:
            met, matched = Counter[int](), Counter[int]()
            for frame, (_, spots) in self.bundle(other).frames.items():
                numbers = [spot.number for spot in spots]
                if marked not in numbers or frame not in bundle.frames:
                    continue
                mask: Any = [self.bundle(other).masks(frame)[numbers.index(marked)]]
                masks: Any = bundle.masks(frame)
                overlaps = coco_mask.iou(masks, mask, [False])
                for spot, (overlap,) in zip(bundle.frames[frame].spots, overlaps, strict=True):
                    met[spot.number] += 1
                    matched[spot.number] += overlap >= SAME_OBJECT
            same |= {number for number in met if 2 * matched[number] >= met[number]}
        return frozenset(same)

    def preview(self, entry: Entry, frame: int = 0) -> bytes | None:
        """A small JPEG of the photo. Version 0.1 kept none, so its overlay may have to serve."""
        if entry.failed:
            return None
        for name in dict.fromkeys(
            [entry.outcome.bundle, *(m.bundle for m in entry.marks.values())]
        ):
            if stored := self.bundle(name).picture(frame, PREVIEW):
                return stored
        if entry.is_video:
            return None
        source = self.original(entry) or self.folder / "overlays" / f"{entry.name}.jpg"
        return jpeg_preview(as_array(read_small(source, PREVIEW_SIDE))) if source.exists() else None

    def small_picture(self, entry: Entry, frame: int = 0) -> Image.Image | None:
        preview = self.preview(entry, frame)
        return Image.open(io.BytesIO(preview)) if preview else None

    def write_off(self, lost: LostBundleError) -> None:
        """A power cut can take a result that was just written. Its file then counts as failed."""
        entries = [entry for entry in self.entries() if entry.outcome.bundle == lost.bundle]
        if not entries:
            raise lost
        for entry in entries:
            problem = "its stored result is damaged; predict it again"
            self.append({"entry": entry.id, "outcome": {"problem": problem}})

    def places(self, entry: Entry) -> list[str]:
        """Where its file may be: as it lay from this folder, and by its full path."""
        place = entry.place
        full = os.path.normpath(place.path)
        if not place.near:
            return [full]
        near = os.path.normpath(f"{self.folder}/{place.near}/{place.within}")
        return [full] if near == full else [near, full]

    def is_at(self, entry: Entry, path: Path) -> bool:
        """Whether that is one of its places."""
        return os.path.normcase(path) in map(os.path.normcase, self.places(entry))

    def original(self, entry: Entry) -> Path | None:
        """The very file, and never another that has come to its path."""
        for path in map(Path, self.places(entry) if entry.place.content else ()):
            try:
                stamp = file_stamp(path)
                if stamp == entry.place.stamp or (
                    stamp[0] == entry.place.stamp[0]
                    and _content(path, tuple(stamp)) == entry.place.content
                ):
                    return path
            except OSError:
                continue
        return None

    def files(self) -> dict[str, str]:
        """By id, each file's path from the folder that holds them all. No two are the same.

        Where a later card has taken a path, the earlier file is "NAME (earlier 1).jpg".
        """
        with self.lock:
            if self._files[0] != self.moves:
                self._files = self.moves, _files(self.entries())
            return self._files[1]

    def classes(self, earlier: Sequence[Entry] = ()) -> dict[str, int]:
        """Each name's COCO id: the one that its model gave it, if that is free.

        `earlier` entries may have names that a decision or a job has taken away since.
        """
        with self.lock:
            used = {*+self._models_used, *(entry.outcome.model for entry in earlier)}
            pairs = [
                pair for key in self.models if key in used for pair in self.models[key]["classes"]
            ]
            marks = (mark for entry in earlier for mark in entry.marks.values())
            given = {*+self._names_given, *(mark.name for mark in marks)}
        ids: dict[str, int] = {}
        for number, name in [*pairs, *((None, name) for name in sorted(given))]:
            if name not in ids:
                taken = ids.values()
                ids[name] = (
                    max(taken, default=0) + 1 if number is None or number in taken else number
                )
        return ids

    def passed_over_files(self) -> list[str]:
        """The files in the inputs' folders that are neither photos nor clips."""
        roots = {entry.place.root for entry in self.entries()}
        with self.lock:
            return sorted(
                {f"{root}/{name}" for root in roots for name in self.passed_over.get(root, ())}
            )
