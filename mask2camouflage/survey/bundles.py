"""The bulk of one file's result, as a zip file that never changes once it is written."""

import io
import json
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ..errors import InputError
from ..io import rle
from ..io.files import atomic

PREVIEW_SIDE = 640
PREVIEW, FOREGROUND = "preview.jpg", "foreground.png"


class LostBundleError(InputError):
    def __init__(self, path: Path, cause: Exception) -> None:
        super().__init__(f"{path}: this stored result is damaged ({cause})")
        self.bundle = path.stem


class Spot(NamedTuple):
    """One mask's measures."""

    number: int  # Of its subject.
    score: float
    box: Sequence[int]
    area: int
    centre: Sequence[float]


class StoredFrame(NamedTuple):
    seconds: float
    spots: list[Spot]


def measured(mask: np.ndarray, score: float) -> tuple[Spot, rle.RLE]:
    """Works within the box, as most of a large photo's masks are small."""
    pixels = np.ascontiguousarray(mask).view(np.uint8)
    left, top, width, height = box = cv2.boundingRect(pixels)
    window = np.s_[top : top + height, left : left + width]
    moments = cv2.moments(pixels[window], binaryImage=True)
    area = round(moments["m00"])
    centre = [
        round(edge + 0.5 + moments[moment] / max(1, area), 1)
        for edge, moment in ((left, "m10"), (top, "m01"))
    ]
    by_column = np.zeros(mask.shape, np.uint8, order="F")
    by_column[window] = pixels[window]
    return Spot(0, score, list(box), area, centre), rle.encode(by_column)


def jpeg_preview(photo: Image.Image) -> bytes:
    scale = min(1, PREVIEW_SIDE / max(photo.size))
    size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    file = io.BytesIO()
    photo.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.5).save(file, "JPEG", quality=80)
    return file.getvalue()


def _path(home: Path, name: str) -> Path:
    return home / "bundles" / name[:2] / f"{name}.zip"


class BundleWriter:
    def __init__(self, name: str, archive: zipfile.ZipFile) -> None:
        self.name, self._archive = name, archive
        self.frames: dict[int, StoredFrame] = {}

    def add(self, number: int, seconds: float, found: Sequence[tuple[Spot, rle.RLE]]) -> None:
        spots = [spot._replace(number=index) for index, (spot, _) in enumerate(found)]
        self.frames[number] = StoredFrame(seconds, spots)
        self._archive.writestr(f"{number}/masks.json", json.dumps([mask for _, mask in found]))

    def add_picture(self, number: int, kind: str, content: bytes) -> None:
        self._archive.writestr(f"{number}/{kind}", content)


@contextmanager
def writing_bundle(home: Path, durable: bool = False) -> Iterator[BundleWriter]:
    name = uuid.uuid4().hex[:20]
    with atomic(_path(home, name), durable) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        writer = BundleWriter(name, archive)
        yield writer
        archive.writestr("frames.json", json.dumps(writer.frames))


class Bundle:
    def __init__(self, home: Path, name: str) -> None:
        self.path = _path(home, name)
        with self._reading():
            self._archive = zipfile.ZipFile(self.path)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, zipfile.BadZipFile) as error:
            raise LostBundleError(self.path, error) from error

    def _read(self, member: str) -> bytes:
        with self._reading():
            return self._archive.read(member)

    @cached_property
    def frames(self) -> dict[int, StoredFrame]:
        return {
            int(number): StoredFrame(seconds, [Spot(*spot) for spot in spots])
            for number, (seconds, spots) in json.loads(self._read("frames.json")).items()
        }

    def masks(self, frame: int) -> list[rle.RLE]:
        masks: list[rle.RLE] = json.loads(self._read(f"{frame}/masks.json"))
        return masks

    def picture(self, frame: int, kind: str) -> bytes | None:
        try:
            return self._read(f"{frame}/{kind}")
        except KeyError:
            return None
