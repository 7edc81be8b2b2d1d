"""The bulk of one file's result, as a zip file that never changes once it is written."""

import io
import json
import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from ..errors import InputError
from ..inference.drawing import Patch
from ..io import rle
from ..io.files import atomic, scratch_holding
from ..io.pixels import into_jpeg, shrunk

PREVIEW_SIDE, PREVIEW_QUALITY = 640, 80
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
    encoded = rle.encode_part(pixels[window], left, top, *mask.shape)
    return Spot(0, score, list(box), area, centre), encoded


def jpeg_preview(pixels: np.ndarray) -> bytes:
    return into_jpeg(shrunk(pixels, PREVIEW_SIDE), PREVIEW_QUALITY)


def _path(home: Path, name: str) -> str:
    return f"{home}/bundles/{name[:2]}/{name}.zip"


def is_whole(home: Path, name: str) -> bool:
    """A power cut can take a bundle that was just written."""
    return zipfile.is_zipfile(_path(home, name))


class BundleWriter:
    def __init__(self, name: str, archive: zipfile.ZipFile) -> None:
        self.name, self._archive = name, archive
        self.frames: dict[int, StoredFrame] = {}

    def add(
        self,
        number: int,
        seconds: float,
        found: Sequence[tuple[Spot, rle.RLE]],
        pictures: Mapping[str, bytes] | None = None,
    ) -> None:
        spots = [spot._replace(number=index) for index, (spot, _) in enumerate(found)]
        self.frames[number] = StoredFrame(seconds, spots)
        self._archive.writestr(f"{number}/masks.json", json.dumps([mask for _, mask in found]))
        for kind, content in (pictures or {}).items():
            self._archive.writestr(f"{number}/{kind}", content)


@contextmanager
def _filling(name: str, file: Path | io.BytesIO) -> Iterator[BundleWriter]:
    with zipfile.ZipFile(file, "w") as archive:
        writer = BundleWriter(name, archive)
        yield writer
        archive.writestr("frames.json", json.dumps(writer.frames))


def _new_name() -> str:
    return secrets.token_hex(10)


@contextmanager
def writing_bundle(home: Path, durable: bool = False) -> Iterator[BundleWriter]:
    name = _new_name()
    with atomic(Path(_path(home, name)), durable) as scratch, _filling(name, scratch) as writer:
        yield writer


class Bundle:
    def __init__(self, home: Path, name: str) -> None:
        self.name, self._file = name, _path(home, name)
        with self._reading():
            self._archive = zipfile.ZipFile(self._file)

    @property
    def path(self) -> Path:
        return Path(self._file)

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

    def patches(self, frame: int, indices: Sequence[int]) -> list[Patch]:
        """Only the box is turned from COCO's columns into rows, which is slow at full size."""
        masks, spots = cast(Any, self.masks(frame)), self.frames[frame].spots
        return [Patch.of(coco_mask.decode(masks[n]).view(bool), spots[n].box) for n in indices]

    def picture(self, frame: int, kind: str) -> bytes | None:
        try:
            return self._read(f"{frame}/{kind}")
        except KeyError:
            return None


class FreshBundle(Bundle):
    """Writes a photo's bundle, and answers from memory while the photo's pictures are drawn."""

    def __init__(
        self,
        home: Path,
        masks: np.ndarray,
        found: Sequence[tuple[Spot, rle.RLE]],
        pictures: Mapping[str, bytes],
    ) -> None:
        self.name, content = _new_name(), io.BytesIO()
        with _filling(self.name, content) as writer:
            writer.add(0, 0.0, found, pictures)
        self._file, self.frames = _path(home, self.name), writer.frames
        self._masks, self._found, self._pictures = masks, found, pictures
        with scratch_holding(self._file, content.getvalue()) as scratch:
            os.replace(scratch, self._file)  # noqa: PTH105

    def masks(self, frame: int) -> list[rle.RLE]:
        return [mask for _, mask in self._found]

    def patches(self, frame: int, indices: Sequence[int]) -> list[Patch]:
        return [Patch.of(self._masks[n], self._found[n][0].box) for n in indices]

    def picture(self, frame: int, kind: str) -> bytes | None:
        return None if frame else self._pictures.get(kind)
