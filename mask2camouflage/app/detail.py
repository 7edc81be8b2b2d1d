"""All that the page shows of one photo, or of one frame of a clip."""

import io
from typing import Any, NamedTuple

from ..io.photos import open_image, read_header
from ..survey.entries import Entry, Frame
from ..survey.pictures import originals
from ..survey.store import Store
from .listing import version

LONGEST_SIDE = 16384  # Of a picture that we encode. Browsers fail on much more.


def _best_frames(frames: list[Frame]) -> dict[str, int]:
    """Where each subject scores highest."""
    sightings = [(find.score, -f.number, find.subject.id) for f in frames for find in f.finds]
    return {subject: -number for _, number, subject in sorted(sightings)}


class Overview(NamedTuple):
    """What is the same for all frames of a clip, and takes seconds for a long one."""

    timeline: list[list[Any]]  # Each frame's number, its time, and whether a find counts in it.
    best: dict[str, int]


def overview(store: Store, entry: Entry, threshold: float) -> Overview:
    frames = store.frames(entry, threshold, uncounted=True)
    timeline = [[f.number, f.seconds, any(find.track for find in f.finds)] for f in frames]
    return Overview(timeline, _best_frames(frames))


def describe(
    store: Store, entry: Entry, number: int | None, threshold: float, whole: Overview
) -> dict[str, Any]:
    """With no frame `number`, a clip opens on its best find."""
    outcome, counted, (timeline, best) = entry.outcome, store.counted(entry, threshold), whole
    tracks = {subject.id: track for track, subject in enumerate(counted, 1)}
    if number is None:
        number = best.get(counted[0].id, 0) if counted else timeline[0][0] if timeline else 0
    finds = store.finds(entry, number, threshold, uncounted=True)
    shapes = {
        find.subject.id: {"box": find.box, "mask": mask["counts"]}
        for find, mask in zip(finds, store.masks(finds), strict=True)
    }
    return {
        "id": entry.id,
        "version": version(entry),
        "result": outcome.bundle,
        "threshold": threshold,
        "checked": entry.checked,
        "crowded": entry.may_hold_more,
        "path": entry.place.path,
        "model": store.models.get(outcome.model, {}).get("title"),
        **{key: getattr(outcome, key) for key in ("width", "height", "latitude", "longitude")},
        "frame": number,
        "frames": timeline,
        "finds": [
            {
                "id": subject.id,
                "name": subject.name,
                "score": subject.score,
                "verdict": subject.verdict,
                "track": tracks.get(subject.id, 0),
                "frame": best.get(subject.id, number),
                **shapes.get(subject.id, {}),
            }
            for subject in store.subjects(entry)
        ],
    }


def frame_of(store: Store, entry: Entry, number: int) -> Frame | None:
    return next((f for f in store.frames(entry, only=number) if f.number == number), None)


def full_jpeg(store: Store, entry: Entry, number: int) -> bytes | None:
    """The picture as the model saw it, or None if the original is gone."""
    path, frame = store.original(entry), frame_of(store, entry, number)
    if not (path and frame):
        return None
    if not entry.is_video and read_header(path)[2] == 1:
        with open_image(path) as image:
            plain = image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L")
            if plain and max(image.size) <= LONGEST_SIDE:
                return path.read_bytes()
    picture, file = next(originals(store, entry, [frame])), io.BytesIO()
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture.save(file, "JPEG", quality=95, subsampling=0)
    return file.getvalue()
