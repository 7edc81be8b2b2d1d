"""Each frame's rows of objects.csv and of a COCO file, kept from one writing to the next.

Making them opens a bundle for each photo, and perhaps traces its polygons. Without this, adding one
photo to a folder would do that for all the others.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import NamedTuple

from ..io.files import atomic
from ..io.polygons import Polygon, mask_polygons
from .entries import Entry, Find, Frame
from .pictures import decoded_masks
from .store import Store

KEPT = "rows.txt"  # In the record. A line is a key, a tab, and one frame's rows as JSON.
END = b"end of rows, form 1\n"  # Rows that are cut short, or of another form, are made anew.


class Cells(NamedTuple):
    """A find's row of objects.csv, from "class" on."""

    name: str
    score: float
    area: int
    share: float
    left: int
    top: int
    width: int
    height: int
    centre_x: float
    centre_y: float
    frame: int | None
    seconds: float | None
    track: int | None
    checked: str


class FrameRows(NamedTuple):
    number: int
    seconds: float
    bundle: str  # As in `Frame`.
    cells: list[Cells]  # For each find,
    annotations: list[str]  # and its JSON object, which lacks the three ids.

    @classmethod
    def parse(cls, text: bytes) -> "FrameRows":
        number, seconds, bundle, cells, annotations = json.loads(text.decode())
        return cls(number, seconds, bundle, list(map(Cells._make, cells)), annotations)


def _cells(entry: Entry, frame: Frame, find: Find) -> Cells:
    share = round(find.area / entry.outcome.width / entry.outcome.height, 8)
    moment = (frame.number, round(frame.seconds, 3), find.track) if entry.is_video else [None] * 3
    measures = (round(find.score, 4), find.area, share, *find.box, *find.centre)
    return Cells._make(
        [find.subject.name, *measures, *moment, "yes" if find.subject.verdict else "no"]
    )


def _outline(store: Store, find: Find) -> list[Polygon]:
    return mask_polygons(*decoded_masks(store, [find]))


def _annotation(entry: Entry, find: Find, segmentation: object) -> str:
    row = {
        "score": find.score,
        "segmentation": segmentation,
        "area": find.area,
        "bbox": [float(side) for side in find.box],
        "iscrowd": 0,
        "checked": bool(find.subject.verdict),
    }
    return json.dumps(row | {"track": find.track} if entry.is_video else row)


def made_rows(store: Store, entry: Entry, polygons: bool) -> Iterator[FrameRows]:
    for frame in store.frames(entry):
        shapes = (
            map(partial(_outline, store), frame.finds) if polygons else store.masks(frame.finds)
        )
        yield FrameRows(
            frame.number,
            frame.seconds,
            frame.bundle,
            [_cells(entry, frame, find) for find in frame.finds],
            [_annotation(entry, *pair) for pair in zip(frame.finds, shapes, strict=True)],
        )


def _key(entry: Entry, polygons: bool) -> bytes:
    """All that its rows depend on."""
    decisions = [decision for _, decision in entry.decisions]
    return f"{entry.id} {entry.outcome.bundle} {entry.threshold} {decisions} {polygons}".encode()


class _Kept:
    """The file as it was when opened, whoever replaces it since. Any fault in it is a miss."""

    def __init__(self, store: Store) -> None:
        self.spans: dict[bytes, tuple[int, int]] = {}
        self._open = ExitStack()
        with suppress(OSError):
            self._file = self._open.enter_context((store.home / KEPT).open("rb"))
            spans, start, line = dict[bytes, tuple[int, int]](), 0, b""
            for line in self._file:
                key, end = line[: line.find(b"\t")], start + len(line)
                spans[key], start = (spans[key][0] if key in spans else start, end), end
            self.spans = spans if line == END else {}

    def close(self) -> None:
        self._open.close()

    def lines(self, key: bytes) -> bytes:
        if span := self.spans.get(key):
            try:
                self._file.seek(span[0])
                return self._file.read(span[1] - span[0])
            except OSError:  # A network disk lets go of a file that another machine has replaced.
                self.spans = {}
        return b""


def frame_rows(
    store: Store, entries: Iterable[Entry], polygons: bool
) -> Iterator[tuple[Entry, FrameRows]]:
    with closing(_Kept(store)) as kept:
        for entry in entries:
            key = _key(entry, polygons)
            if lines := kept.lines(key):
                for line in lines.splitlines():
                    yield entry, FrameRows.parse(line[len(key) :])
            else:
                yield from ((entry, rows) for rows in made_rows(store, entry, polygons))


def keep_rows(store: Store, entries: Sequence[Entry], polygons: bool) -> None:
    keys = {_key(entry, polygons): entry for entry in entries if not entry.failed}
    # Windows replaces no file that is open: ours is closed first, and another job's may stay.
    with suppress(PermissionError), ExitStack() as written, closing(_Kept(store)) as kept:
        if keys.keys() <= kept.spans.keys():
            return
        # Durable, as a power cut must not leave a clip with only some of its frames.
        scratch = written.enter_context(atomic(store.home / KEPT, durable=True))
        with scratch.open("wb") as file:
            for key, entry in keys.items():
                if lines := kept.lines(key):
                    file.write(lines)
                    continue
                for rows in made_rows(store, entry, polygons):
                    file.write(b"%s\t%s\n" % (key, json.dumps(rows).encode()))
            file.write(END)
