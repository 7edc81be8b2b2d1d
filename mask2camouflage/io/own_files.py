"""Overwriting only what we wrote and nobody has changed since."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .files import atomic, content_hash, digest

RECEIPTS = ".written"


@dataclass(frozen=True)
class OwnFiles:
    """The files that one `writer`, such as "export", has put in or below `folder`.

    Each has a receipt: an empty file named after its writer, its place and its content. Receipts
    need no lock, and move with the folder.
    """

    folder: Path
    writer: str

    def _receipt(self, name: str, content: Path) -> Path:
        return self.folder / RECEIPTS / digest(self.writer, name, content_hash(content))

    def may_write(self, name: str) -> bool:
        path = self.folder / name
        return not path.exists() or (path.is_file() and self._receipt(name, path).exists())

    def check(self, *names: str) -> None:
        """Refuse now, before the work is done, if any of these could not be written after it."""
        for name in names:
            if not self.may_write(name):
                raise InputError(
                    f"{self.folder / name}: exists, and was not written by `{self.writer}` or has "
                    "been changed since; move it away, or choose another output"
                )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a scratch path that becomes `name` once it is fully written."""
        path = self.folder / name
        with atomic(path) as scratch:
            yield scratch
            self.check(name)
            old = self._receipt(name, path) if path.exists() else None
            new = self._receipt(name, scratch)
            # In this order, a kill at any moment leaves a receipt for whichever file is there.
            new.parent.mkdir(exist_ok=True)
            new.touch()
        if old and old != new:
            old.unlink(missing_ok=True)
