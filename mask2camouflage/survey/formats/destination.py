"""A folder that an export fills, and fills again after more decisions."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...errors import InputError
from ...io.files import content_hash
from ...io.own_files import OwnFiles
from ...io.photos import open_image, read_header
from ..entries import Entry, Frame
from ..folder import check_not_among_truth
from ..pictures import originals, save_picture
from ..store import Store, frame_file

_WIDELY_READ = (".jpg", ".jpeg", ".png")


class Sample(NamedTuple):
    """A photo, or a clip's frame, as one picture of a data set."""

    entry: Entry
    frame: Frame
    name: str  # Without a suffix.

    @property
    def picture(self) -> str:
        suffix = PurePosixPath(self.entry.place.within).suffix
        return self.name + (suffix if suffix.lower() in _WIDELY_READ else ".jpg")


def samples(store: Store, entries: Iterable[Entry]) -> list[Sample]:
    """Each photo that was read, and each frame that has a find."""
    return [
        Sample(
            entry, frame, entry.name + f"/{Path(frame_file(frame.number)).stem}" * entry.is_video
        )
        for entry in entries
        for frame in store.frames(entry)
        if frame.finds or not entry.is_video
    ]


class Destination:
    """Refuses, before anything is written, if one of `wanted` is not ours to replace.

    `wanted` gives each file's entry, or None for a file about all of them.
    """

    def __init__(
        self, store: Store, folder: Path, kind: str, wanted: Mapping[str, Entry | None]
    ) -> None:
        self.store, self.files = store, OwnFiles(folder, f"results {kind}")
        self.missing: list[Entry] = []  # Those whose originals were needed, and are gone.
        if not self.files.names() and any(wanted.values()):
            check_not_among_truth(folder)
        self._keys = {name: entry and entry.id for name, entry in wanted.items()}
        for name, entry in wanted.items():
            if self._is_original(name, entry):
                continue
            self.files.check(name)
            if (folder / name).exists() and self._keys[name] not in self.files.keys(name):
                raise InputError(
                    f"{folder / name}: was exported from other results; choose another output"
                )

    def _is_original(self, name: str, entry: Entry | None) -> bool:
        return entry is not None and self.store.is_at(entry, (self.files.folder / name).resolve())

    def holds_other_results(self) -> bool:
        keys = (key for name in self.files.names() for key in self.files.keys(name))
        return any(key and not self.store.has_had(key) for key in keys)

    def writing(self, name: str) -> AbstractContextManager[Path]:
        return self.files.writing(name, self._keys[name])

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def copy(self, name: str, entry: Entry) -> None:
        if self.files.find(name, entry.id):
            return
        if not (original := self.store.original(entry)):
            self.missing.append(entry)
        elif not self._is_original(name, entry):
            with self.writing(name) as scratch:
                shutil.copyfile(original, scratch)
                status = original.stat()  # Some tools date a photo by its file.
                os.utime(scratch, ns=(status.st_atime_ns, status.st_mtime_ns))

    def write_pictures(self, prefix: str, wanted: Sequence[Sample]) -> None:
        """A copy where every tool shows the file as we do; otherwise the pixels that we read."""
        for _, group in groupby(wanted, key=lambda sample: sample.entry.id):
            todo = [s for s in group if not self.files.find(prefix + s.picture, s.entry.id)]
            if not todo:
                continue
            entry = todo[0].entry
            if not (original := self.store.original(entry)):
                self.missing.append(entry)
            elif _reads_alike(original) or self._is_original(prefix + todo[0].picture, entry):
                self.copy(prefix + todo[0].picture, entry)
            else:
                pictures = originals(self.store, entry, [sample.frame for sample in todo])
                for sample, picture in zip(todo, pictures, strict=True):
                    with self.writing(prefix + sample.picture) as scratch:
                        save_picture(picture, scratch)

    def remove_stale(self, prefix: str = "") -> None:
        """What these results put here before, and no longer hold. A photo's last copy stays."""
        entries = {entry.id: entry for entry in self.store.entries()}
        for name in self.files.names():
            if name in self._keys or not name.startswith(prefix):
                continue
            for key in filter(None, self.files.keys(name)):
                if entry := entries.get(key):
                    is_copy = content_hash(self.files.folder / name) == entry.place.content
                    if not is_copy or (
                        self.store.original(entry) and not self._is_original(name, entry)
                    ):
                        self.files.remove(name)


def _reads_alike(path: Path) -> bool:
    if path.suffix.lower() not in _WIDELY_READ:
        return False
    with open_image(path) as image:  # Tools heed the EXIF orientation of JPEG files only.
        upright = image.format != "PNG" or read_header(path)[2] == 1
        return upright and image.mode in ("RGB", "L") and image.format in ("JPEG", "MPO", "PNG")
