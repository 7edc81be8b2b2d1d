"""Files dropped on the page. A browser hides where they lie, so OUT/uploads keeps copies."""

import itertools
import os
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
        self._contents: dict[Path, str] = {}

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
            content = await anyio.to_thread.run_sync(content_hash, scratch)
            self._contents[scratch.replace(_unused(path))] = content

    def inputs(self) -> list[Path]:
        """Once earlier jobs are over. A photo that is dropped again must not be counted again."""
        known = []
        for path, content in self._contents.items():
            same = (e for e in self._store.related(content) if e.place.content == content)
            originals = list(filter(None, map(self._store.original, same)))
            if originals and path not in originals:
                known.append(originals[0])
                with suppress(OSError):
                    path.unlink()
                    os.removedirs(path.parent)  # As far as they are empty.
        return [self.folder] * self.folder.exists() + known

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
