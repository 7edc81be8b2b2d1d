"""Files dropped on the page. A browser hides where they lie, so OUT/uploads keeps copies."""

import itertools
import shutil
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import anyio

from ..errors import InputError
from ..io.files import content_hash, portable_name, scratch_for
from ..io.video import VIDEO_SUFFIXES
from ..survey.inputs import SUFFIXES
from ..survey.store import Store

MB = 10**6
LARGEST_PHOTO, LARGEST_CLIP = 500 * MB, 4300 * MB  # FAT32, as on most cards, holds no larger file.
LIMITS = {
    suffix: LARGEST_CLIP if suffix in VIDEO_SUFFIXES else LARGEST_PHOTO for suffix in SUFFIXES
}
DISK_RESERVE = 200 * MB  # Left free, so that decisions can still be saved.
LONGEST_PART = 240  # Bytes of a file's or folder's name. Disks allow 255, and a number may follow.


def _relative(name: str) -> Path:
    parts = portable_name(name).split("/")
    path = Path(*parts)
    odd = any(not part or part[0] == "." or len(part.encode()) > LONGEST_PART for part in parts)
    if odd or path.anchor or any(character < " " for character in name):
        raise InputError(f"{name}: cannot be kept under this name")
    if path.suffix.lower() not in LIMITS:
        raise InputError(f"{name}: is neither a photo nor a clip")
    return path


def _unused(path: Path) -> Path:
    others = (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2))
    return next(one for one in itertools.chain([path], others) if not one.exists())


class Drop:
    """The files that came together, in a folder of their own."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.folder = _unused(store.folder / "uploads" / f"{datetime.now():%Y-%m-%d %H-%M-%S}")
        self.folder.mkdir(parents=True)
        self._known: list[Path] = []

    async def receive(self, name: str, size: int, chunks: AsyncIterator[bytes]) -> None:
        """The HTTP server holds the sender to `size`."""
        path = self.folder / _relative(name)
        if size > (limit := LIMITS[path.suffix.lower()]):
            raise InputError(f"{name}: is over {limit // MB} MB; give it to `predict` instead")
        if size > shutil.disk_usage(self.folder).free - DISK_RESERVE:
            raise InputError(f"{name}: there is no room for it on the disk of {self.folder}")
        with scratch_for(path) as scratch:
            async with await anyio.open_file(scratch, "wb") as file:
                async for chunk in chunks:
                    await file.write(chunk)
            # A photo that is dropped a second time must not be counted a second time.
            if original := await anyio.to_thread.run_sync(self._original_like, scratch):
                self._known.append(original)
            else:
                scratch.replace(_unused(path))

    def _original_like(self, file: Path) -> Path | None:
        content = content_hash(file)
        same = (e for e in self._store.related(content) if e.place.content == content)
        return next(filter(None, map(self._store.original, same)), None)

    def inputs(self) -> list[Path]:
        with suppress(OSError):
            self.folder.rmdir()  # If nothing was new.
        return [self.folder] * self.folder.exists() + self._known

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
