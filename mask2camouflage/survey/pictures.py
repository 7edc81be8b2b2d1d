"""Overlays, label pictures and foreground maps, made from the record."""

import io
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from PIL import Image

from ..errors import InputError
from ..inference.drawing import COLOURS, paint
from ..io.files import digest
from ..io.own_files import OwnFiles
from ..io.photos import read_photo
from ..io.pixels import LONGEST_JPEG_SIDE, as_array, into_jpeg
from ..io.video import Video, video_writer
from .bundles import FOREGROUND, PREVIEW, LostBundleError
from .entries import Entry, Find, Frame
from .overlap import ahead
from .store import Store, frame_file

_Item = TypeVar("_Item")
_Made = TypeVar("_Made")

_PALETTE = bytes([0, 0, 0, *itertools.islice(itertools.cycle(itertools.chain(*COLOURS)), 3 * 255)])
JPEG_QUALITY = 90
THREADED_PIXELS = 200_000
# A rerun gives the picture that version 0.1 wrote if at most this share of what it marks differs,
RERUN_NOISE = 0.02
MAP_NOISE = 16  # by more than this many levels in a foreground map.


def save_picture(picture: Image.Image, path: Path) -> None:
    if path.suffix.lower() in (".jpg", ".jpeg") and max(picture.size) > LONGEST_JPEG_SIDE:
        scale = LONGEST_JPEG_SIDE / max(picture.size)
        picture = picture.resize(
            (max(1, int(picture.width * scale)), max(1, int(picture.height * scale)))
        )
    picture.save(path, quality=JPEG_QUALITY, compress_level=1)


def _original(store: Store, entry: Entry) -> Path:
    if path := store.original(entry):
        return path
    raise InputError(f"{entry.place.path}: is gone, or is now another file")


def _original_pixels(store: Store, entry: Entry, frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    path = _original(store, entry)
    if not entry.is_video:
        yield from (as_array(read_photo(path)) for _ in frames)
        return
    video = Video(path, numbers={frame.number for frame in frames})
    video.known_whole, decoded = not entry.outcome.problem, iter(video)
    for frame in frames:
        picture = next(decoded, None)
        if picture is None or picture.number != frame.number:
            raise InputError(f"{path}: frame {frame.number} can no longer be read")
        yield picture.pixels.copy()  # The decoder may still need its own.


def originals(store: Store, entry: Entry, frames: Sequence[Frame]) -> Iterator[Image.Image]:
    """The picture of each of `frames`, at full size."""
    if entry.is_video:
        return map(Image.fromarray, _original_pixels(store, entry, frames))
    return (read_photo(_original(store, entry)) for _ in frames)


def _drawn(store: Store, entry: Entry, pixels: np.ndarray, finds: Sequence[Find]) -> np.ndarray:
    """Draws on `pixels`, which may be a preview."""
    labels = [
        f"{f'#{find.track} ' * entry.is_video}{find.subject.name} "
        + ("checked" if find.subject.verdict else f"{find.score:.0%}")
        for find in finds
    ]
    patches = store.patches(finds)
    scale = pixels.shape[1] / entry.outcome.width, pixels.shape[0] / entry.outcome.height
    if scale != (1, 1):
        patches = [patch.scaled(*scale) for patch in patches if patch.mask.size]
    paint(pixels, patches, labels, [find.track - 1 for find in finds])
    return pixels


def _each(entry: Entry, work: Callable[[_Item], _Made], items: Iterable[_Item]) -> Iterator[_Made]:
    """As `map`, over a photo or the frames of a clip. Threads would only slow small frames down."""
    pixels = entry.outcome.width * entry.outcome.height
    threaded = entry.is_video and pixels >= THREADED_PIXELS
    return ahead(work, items, weigh=lambda _: pixels) if threaded else map(work, items)


def _label_picture(store: Store, entry: Entry, finds: Sequence[Find]) -> Image.Image:
    labels = np.zeros((entry.outcome.height, entry.outcome.width), np.uint8)
    for number, patch in reversed(list(enumerate(store.patches(finds[:255]), 1))):
        np.copyto(labels[patch.window], number, where=patch.mask)
    picture = Image.fromarray(labels)
    picture.putpalette(_PALETTE)
    return picture


def _labels_key(entry: Entry, frame: Frame) -> str:
    return digest(entry.id, [find.mask_at for find in frame.finds])


def _overlay_key(entry: Entry, frames: Sequence[Frame]) -> str:
    shown = [
        (
            frame.number,
            [(f.mask_at, f.track, f.subject.name, f.subject.verdict) for f in frame.finds],
        )
        for frame in frames
    ]
    return digest(entry.id, shown)


def decoded_masks(store: Store, finds: Sequence[Find]) -> list[np.ndarray]:
    masks = [np.zeros(encoded["size"], bool) for encoded in store.masks(finds)]
    for mask, patch in zip(masks, store.patches(finds), strict=True):
        mask[patch.window] = patch.mask
    return masks


class Pictures:
    def __init__(self, store: Store) -> None:
        self.store, self.files = store, OwnFiles(store.folder, "pictures")

    @staticmethod
    def _name(kind: str, entry: Entry, frame: int) -> str:
        return f"{kind}/{entry.name}" + (f"/{frame_file(frame)}" if entry.is_video else ".png")

    @staticmethod
    def _overlay_name(entry: Entry) -> str:
        return f"overlays/{entry.name}{'.mp4' if entry.is_video else '.jpg'}"

    def overlay(self, entry: Entry) -> Path | None:
        name = self._overlay_name(entry)
        path = self.store.folder / (self.files.find(name) or name)
        return path if path.exists() else None

    def foreground(self, entry: Entry, frame: int, bundle: str) -> str | None:
        """The map of the result in that very bundle, from the result folder."""
        name = self._name("foreground", entry, frame)
        if bundle == entry.released:
            return name if (self.store.folder / name).exists() else None
        return self.files.find(name, bundle)

    def are_current(self, entry: Entry) -> bool:
        """True only if `update` has nothing to do. It is quick, and `update` may take long."""
        if entry.failed or self.store.is_as_released(entry):
            return True
        try:
            frames = self.store.frames(entry)
        except LostBundleError:
            return False
        if entry.skip_empty and not any(frame.finds for frame in frames):
            return not any(self.files.find(name) for name, _ in self.wanted(entry, frames))
        return all(self.files.find(name, key) for name, key in self.wanted(entry, frames))

    def wanted(self, entry: Entry, frames: Sequence[Frame]) -> Iterator[tuple[str, str]]:
        """Each picture's name, and the key of what it is made from."""
        yield self._overlay_name(entry), _overlay_key(entry, frames)
        for frame in frames:
            yield self._name("foreground", entry, frame.number), frame.bundle
            yield self._name("masks", entry, frame.number), _labels_key(entry, frame)

    def update(self, entry: Entry, photo: Callable[[], np.ndarray] | None = None) -> None:
        """Write those of its pictures that are absent or out of date.

        `photo` gives the original's pixels to draw on, where they are at hand.
        """
        if entry.failed or self.store.is_as_released(entry):
            return
        frames = self.store.frames(entry)
        left_out = entry.skip_empty and not any(frame.finds for frame in frames)
        if left_out:
            self.remove(entry)
            return
        self._remove_stale(entry, frames)
        as_released = list(_each(entry, partial(self._update_maps, entry), frames))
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
        name = self._name("foreground", entry, frame.number)
        if not self.files.find(name, frame.bundle):
            content = self.store.bundle(frame.bundle).picture(frame.number, FOREGROUND)
            if content and not (
                entry.released
                and self._keeps(name, frame.bundle, Image.open(io.BytesIO(content)), MAP_NOISE)
            ):
                self.files.write_beside(name, content, frame.bundle)

        name, key = self._name("masks", entry, frame.number), _labels_key(entry, frame)
        if not self.files.find(name, key):
            picture, file = _label_picture(self.store, entry, frame.finds), io.BytesIO()
            if not (entry.released and self._keeps(name, key, picture, 0)):
                picture.save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
                self.files.write_beside(name, file.getvalue(), key)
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

    def _update_overlay(
        self, entry: Entry, frames: list[Frame], photo: Callable[[], np.ndarray] | None
    ) -> None:
        store, name, key = self.store, self._overlay_name(entry), _overlay_key(entry, frames)
        if self.files.find(name, key):
            return
        grounds: Iterable[np.ndarray | None]
        if photo:
            grounds = [photo()]
        elif store.original(entry):
            grounds = _original_pixels(store, entry, frames)
        else:  # Small and right, until the original is back.
            key = f"{key} from previews"
            if self.files.find(name, key):
                return
            if not store.bundle(entry.outcome.bundle).picture(frames[0].number, PREVIEW):
                self.files.remove(name)
                return
            previews = (store.small_picture(entry, frame.number) for frame in frames)
            grounds = (as_array(preview) if preview else None for preview in previews)
        drawn = _each(
            entry,
            lambda pair: (_drawn(store, entry, pair[1], pair[0].finds), pair[0].seconds),
            ((f, pixels) for f, pixels in zip(frames, grounds, strict=False) if pixels is not None),
        )
        if not entry.is_video:
            self.files.write_beside(name, into_jpeg(next(drawn)[0], JPEG_QUALITY), key)
            return
        rate = min(entry.outcome.rate, 1 / (entry.outcome.every or 1e-3))
        with self.files.writing_beside(name, key) as scratch, video_writer(scratch, rate) as append:
            for pixels, seconds in drawn:
                append(pixels, seconds)
