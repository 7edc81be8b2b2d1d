"""Overlays, label pictures and foreground maps, made from the record."""

import io
import itertools
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from ..errors import InputError
from ..inference.drawing import COLOURS, draw_instances
from ..io.files import digest
from ..io.own_files import OwnFiles
from ..io.photos import read_photo
from ..io.video import Video, video_writer
from .bundles import FOREGROUND, PREVIEW
from .entries import Entry, Find, Frame
from .store import Store, frame_file

_PALETTE = bytes([0, 0, 0, *itertools.islice(itertools.cycle(itertools.chain(*COLOURS)), 3 * 255)])
LONGEST_JPEG_SIDE = 65500
# A rerun gives the picture that version 0.1 wrote if at most this share of what it marks differs,
RERUN_NOISE = 0.02
MAP_NOISE = 16  # by more than this many levels in a foreground map.


def save_picture(picture: Image.Image, path: Path) -> None:
    if path.suffix.lower() in (".jpg", ".jpeg") and max(picture.size) > LONGEST_JPEG_SIDE:
        scale = LONGEST_JPEG_SIDE / max(picture.size)
        picture = picture.resize(
            (max(1, int(picture.width * scale)), max(1, int(picture.height * scale)))
        )
    picture.save(path, quality=90, compress_level=1)


def window(find: Find) -> tuple[slice, slice]:
    left, top, width, height = find.box
    return np.s_[top : top + height, left : left + width]


def originals(store: Store, entry: Entry, frames: Sequence[Frame]) -> Iterator[Image.Image]:
    """The picture of each of `frames`, at full size."""
    path = store.original(entry)
    if path is None:
        raise InputError(f"{entry.place.path}: is gone, or is now another file")
    if not entry.is_video:
        yield from (read_photo(path) for _ in frames)
        return
    video = Video(path, numbers={frame.number for frame in frames})
    video.known_whole, decoded = not entry.outcome.problem, iter(video)
    for frame in frames:
        picture = next(decoded, None)
        if picture is None or picture.number != frame.number:
            raise InputError(f"{path}: frame {frame.number} can no longer be read")
        yield Image.fromarray(picture.pixels)


def _drawn(
    entry: Entry, picture: Image.Image, finds: Sequence[Find], masks: Sequence[np.ndarray]
) -> Image.Image:
    if not finds:
        return picture
    labels = [
        f"{f'#{find.track} ' * entry.is_video}{find.subject.name} "
        + ("checked" if find.subject.verdict else f"{find.score:.0%}")
        for find in finds
    ]
    if masks[0].shape != picture.size[::-1]:
        masks = [
            cv2.resize(mask.view(np.uint8), picture.size, interpolation=cv2.INTER_NEAREST).view(
                bool
            )
            for mask in masks
        ]
    return draw_instances(picture, masks, labels, [find.track - 1 for find in finds])


def decoded_masks(store: Store, finds: Sequence[Find]) -> list[np.ndarray]:
    """Only the box is turned from COCO's columns into rows, which is slow at full size."""
    masks = []
    for find, encoded in zip(finds, store.masks(finds), strict=True):
        mask = np.zeros(encoded["size"], bool)
        mask[window(find)] = coco_mask.decode(cast(Any, encoded))[window(find)]
        masks.append(mask)
    return masks


class Pictures:
    def __init__(self, store: Store) -> None:
        self.store, self.files = store, OwnFiles(store.folder, "pictures")

    @staticmethod
    def _name(kind: str, entry: Entry, frame: Frame) -> str:
        return f"{kind}/{entry.name}" + (
            f"/{frame_file(frame.number)}" if entry.is_video else ".png"
        )

    @staticmethod
    def _overlay_name(entry: Entry) -> str:
        return f"overlays/{entry.name}{'.mp4' if entry.is_video else '.jpg'}"

    def overlay(self, entry: Entry) -> Path | None:
        name = self._overlay_name(entry)
        path = self.store.folder / (self.files.find(name) or name)
        return path if path.exists() else None

    def foreground(self, entry: Entry, frame: Frame) -> str | None:
        """The map of this very result, from the result folder."""
        name = self._name("foreground", entry, frame)
        if frame.bundle == entry.released:
            return name if (self.store.folder / name).exists() else None
        return self.files.find(name, frame.bundle)

    def update(self, entry: Entry, photo: Image.Image | None = None) -> None:
        """Write those of its pictures that are absent or out of date."""
        if entry.failed or self.store.is_as_released(entry):
            return
        frames = self.store.frames(entry)
        left_out = entry.skip_empty and not any(frame.finds for frame in frames)
        if left_out:
            self.remove(entry)
            return
        self._remove_stale(entry, frames)
        as_released = [self._update_maps(entry, frame) for frame in frames]
        overlay = self._overlay_name(entry)
        if all(as_released) and not entry.marks and (self.store.folder / overlay).exists():
            self.files.remove(overlay)
        else:
            self._update_overlay(entry, frames, photo)

    def remove(self, entry: Entry) -> None:
        self._remove_stale(entry, [])
        self.files.remove(self._overlay_name(entry))

    def _remove_stale(self, entry: Entry, frames: Sequence[Frame]) -> None:
        wanted = {frame_file(frame.number) for frame in frames}
        for kind in ("masks", "foreground"):
            if entry.is_video:
                for path in (self.store.folder / kind / entry.name).glob("frame_??????.png"):
                    if path.name not in wanted:
                        self.files.remove(f"{kind}/{entry.name}/{path.name}")
            elif not frames:
                self.files.remove(f"{kind}/{entry.name}.png")

    def _update_maps(self, entry: Entry, frame: Frame) -> bool:
        """Returns whether the label picture of version 0.1 still holds."""
        name = self._name("foreground", entry, frame)
        if not self.files.find(name, frame.bundle):
            content = self.store.bundle(frame.bundle).picture(frame.number, FOREGROUND)
            if content and not (
                entry.released
                and self._keeps(name, frame.bundle, Image.open(io.BytesIO(content)), MAP_NOISE)
            ):
                with self.files.writing_beside(name, frame.bundle) as scratch:
                    scratch.write_bytes(content)

        name = self._name("masks", entry, frame)
        key = digest(entry.id, [find.mask_at for find in frame.finds])
        if not self.files.find(name, key):
            labels = np.zeros((entry.outcome.height, entry.outcome.width), np.uint8)
            finds = frame.finds[:255]
            numbered = list(enumerate(zip(finds, decoded_masks(self.store, finds), strict=True), 1))
            for number, (find, mask) in reversed(numbered):
                np.copyto(labels[window(find)], number, where=mask[window(find)])
            picture = Image.fromarray(labels)
            picture.putpalette(_PALETTE)
            if not (entry.released and self._keeps(name, key, picture, 0)):
                with self.files.writing_beside(name, key) as scratch:
                    picture.save(scratch, compress_level=1, compress_type=zlib.Z_RLE)
        return (
            bool(entry.released)
            and self.files.find(name, key) == name
            and not self.files.is_ours(name)
        )

    def _keeps(self, name: str, key: str, wanted: Image.Image, noise: int) -> bool:
        """Let a file of version 0.1 stand, if it shows the same, rather than double it."""
        with suppress(OSError), Image.open(self.store.folder / name) as picture:
            old, new = np.asarray(picture), np.asarray(wanted)
            if old.shape == new.shape and old.dtype == new.dtype and not self.files.is_ours(name):
                differing = np.count_nonzero(cv2.absdiff(old, new) > noise)
                if differing <= RERUN_NOISE * np.count_nonzero(new > noise):
                    self.files.adopt(name, key)
                    self.files.remove(name)
                    return True
        return False

    def _update_overlay(self, entry: Entry, frames: list[Frame], photo: Image.Image | None) -> None:
        shown = [
            (
                frame.number,
                [(f.mask_at, f.track, f.subject.name, f.subject.verdict) for f in frame.finds],
            )
            for frame in frames
        ]
        name, key = self._overlay_name(entry), digest(entry.id, shown)
        if self.files.find(name, key):
            return
        pictures: Iterator[Image.Image | None]
        if photo:
            pictures = iter([photo])
        elif self.store.original(entry):
            pictures = originals(self.store, entry, frames)
        else:  # Small and right, until the original is back.
            key = f"{key} from previews"
            if self.files.find(name, key):
                return
            if not self.store.bundle(entry.outcome.bundle).picture(frames[0].number, PREVIEW):
                self.files.remove(name)
                return
            pictures = (self.store.small_picture(entry, frame.number) for frame in frames)
        drawn = (
            (_drawn(entry, picture, frame.finds, decoded_masks(self.store, frame.finds)), frame)
            for frame, picture in zip(frames, pictures, strict=False)
            if picture
        )
        with self.files.writing_beside(name, key) as scratch:
            if not entry.is_video:
                save_picture(next(drawn)[0], scratch)
                return
            rate = min(entry.outcome.rate, 1 / (entry.outcome.every or 1e-3))
            with video_writer(scratch, rate) as append:
                for picture, frame in drawn:
                    append(picture, frame.seconds)
