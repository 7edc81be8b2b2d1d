"""What the record knows of one photo or clip."""

import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ..config.zoo import DEFAULT_THRESHOLD
from ..io.video import VIDEO_SUFFIXES

ACCEPTED, REJECTED = "accepted", "rejected"


class Place(NamedTuple):
    """Where a file was last seen. Paths have forward slashes on every system."""

    root: str  # The folder that the user named, or else the file's own.
    within: str  # The path below `root`.
    near: str | None  # `root` from the result folder, for when both move together.
    content: str  # Its hash; empty if that is not known.
    stamp: Sequence[int]  # See `file_stamp`.

    @property
    def path(self) -> str:
        return f"{self.root.rstrip('/')}/{self.within}"


def file_stamp(path: Path) -> list[int]:
    """While these stay, so does the content. Two cards' files may share size and time."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


class Outcome(NamedTuple):
    """What one model made of a file, in brief. Masks and previews are in its bundle."""

    bundle: str = ""  # Empty if the file failed.
    problem: str = ""  # Why it failed, or how a clip is damaged.
    model: str = ""
    floor: float = 0.0  # No find below this score was kept.
    # Score, class, and whether it repeats a better mask. Best first; for a clip, one a track.
    objects: Sequence[Sequence[Any]] = ()
    crowded: bool = False  # It may hold more objects than the model told apart.
    width: int = 0
    height: int = 0
    taken: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    look: str = ""  # A hash of its pixels, which stays when only the metadata is edited.
    frames: int = 0  # The rest is for clips. How many frames were looked at,
    every: float | None = None  # how far apart,
    rate: float = 0.0  # its frames a second,
    seconds: float = 0.0  # and the time of its last.


class Subject(NamedTuple):
    """One object: a find in a photo, or a track in a clip."""

    bundle: str
    number: int  # In that bundle.
    name: str
    score: float
    verdict: str = ""  # ACCEPTED or REJECTED, once a person has decided.
    lowest: float = 0.0  # The threshold of that moment, which says in which frames it appears.
    mended: Sequence[Sequence[Any]] = ()  # Frame and bundle of each mask that replaces its own.

    @property
    def id(self) -> str:
        return f"{self.bundle}-{self.number}"


class Entry(NamedTuple):
    id: str
    name: str  # Of its pictures, without a suffix. It never changes.
    place: Place
    outcome: Outcome
    marks: Mapping[str, Subject]  # What people have decided, by the subject's id.
    decisions: Sequence[tuple[int, str]]  # The time and id of each that stands, oldest first.
    checked: bool  # A person has settled the whole photo, so only accepted objects count.
    arrived: int  # When it was last seen at a new place.
    threshold: float = DEFAULT_THRESHOLD
    skip_empty: bool = False
    released: str = ""  # The bundle whose pictures version 0.1 wrote.

    @property
    def is_video(self) -> bool:
        return bool(self.outcome.rate) or (
            self.failed and Path(self.place.within).suffix.lower() in VIDEO_SUFFIXES
        )

    @property
    def failed(self) -> bool:
        return not self.outcome.bundle

    @property
    def pixels_to_draw(self) -> int:
        """What its pictures hold in memory at once. Those of a clip bring threads of their own."""
        return sys.maxsize if self.is_video else self.outcome.width * self.outcome.height

    @property
    def may_hold_more(self) -> bool:
        return self.outcome.crowded and not self.checked

    @property
    def clock_time(self) -> datetime | None:
        """As the camera's clock showed it. Zones are dropped, as only some files state one."""
        taken = self.outcome.taken
        return datetime.fromisoformat(taken).replace(tzinfo=None) if taken else None


class Find(NamedTuple):
    """A subject in one picture."""

    subject: Subject
    track: int  # The subject's place among those that count, from 1; 0 if it does not count.
    score: float
    box: Sequence[int]  # Left, top, width, height.
    area: int
    centre: Sequence[float]  # Of the mask's mass.
    mask_at: tuple[str, int, int]  # Bundle, frame, and place in that frame.


class Frame(NamedTuple):
    """A photo, or one frame of a clip."""

    number: int
    seconds: float
    finds: list[Find]
    bundle: str  # The one with its preview and foreground map.
