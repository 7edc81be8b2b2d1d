"""Overwriting only what we wrote and nobody has changed since."""

import itertools
import posixpath
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError
from .files import content_hash, scratch_for
from .journal import Journal, Line

RECEIPTS = ".written"


def _names_beside(name: str) -> Iterator[str]:
    stem, suffix = posixpath.splitext(name)
    yield name
    yield f"{stem} (new){suffix}"
    yield from (f"{stem} (new {number}){suffix}" for number in itertools.count(2))


def written_in(folder: Path) -> set[Path]:
    """Every file that any writer has put in or below `folder`."""
    journals = map(Journal, (folder / RECEIPTS).glob("*/"))
    return {folder / line["name"] for journal in journals for line in journal.read()}


class OwnFiles:
    """The files that one `writer`, such as "export", has put in or below `folder`.

    A receipt with a file's hash is saved just before the file, so that a kill at any moment
    leaves one for whichever version is there. A `key` says what a file was made from.
    """

    def __init__(self, folder: Path, writer: str) -> None:
        self.folder, self.writer = folder, writer
        self._journal = Journal(folder / RECEIPTS / "_".join(writer.split()))
        self._receipts: dict[str, list[Line]] = defaultdict(list)
        self._lock = threading.Lock()
        self.beside: dict[str, str] = {}  # Where `writing_beside` could not use the name itself.

    def _receipts_for(self, name: str, hashed: bool = True) -> list[Line]:
        """Those for the file as it is now. Without `hashed`, its size and time may vouch for it."""
        path = self.folder / name
        try:
            status = path.stat()
            stamp = None if hashed else [status.st_size, status.st_mtime_ns]
            if same := self._matching(name, "stamp", stamp):
                return same
            content = content_hash(path) if name in self._receipts else None
        except OSError:  # Gone, a folder, or locked by the program that has it open.
            return []
        return self._matching(name, "hash", content)

    def _matching(self, name: str, field: str, value: object) -> list[Line]:
        def known() -> list[Line]:
            return [line for line in self._receipts.get(name, []) if line[field] == value]

        with self._lock:
            if not known():
                self._catch_up()
            return known()

    def _catch_up(self) -> None:
        for line in self._journal.read():
            self._receipts[line["name"]].append(line)

    def _add_receipt(self, name: str, content: Path, key: str | None, ours: bool = True) -> None:
        status = content.stat()
        line: Line = {"name": name, "hash": content_hash(content), "key": key, "ours": ours}
        line["stamp"] = [status.st_size, status.st_mtime_ns]
        with self._lock:
            self._journal.append(line)
            self._receipts[name].append(line)

    def _existing(self, name: str) -> Iterator[str]:
        """`name`, and the versions that were put beside it."""
        names = _names_beside(name)
        yield next(names)
        yield from itertools.takewhile(lambda other: (self.folder / other).exists(), names)

    def names(self) -> list[str]:
        """All that this writer has ever written here."""
        with self._lock:
            self._catch_up()
            return sorted(self._receipts)

    def keys(self, name: str) -> set[str | None]:
        """What the file was made from. Empty unless it is as we wrote it."""
        return {line["key"] for line in self._receipts_for(name, hashed=False)}

    def is_ours(self, name: str) -> bool:
        return any(line["ours"] for line in self._receipts_for(name))

    def may_write(self, name: str) -> bool:
        path = self.folder / name  # Another job may create or remove it while we look.
        return not path.exists() or self.is_ours(name) or not path.exists()

    def check(self, *names: str) -> None:
        """Refuse now, before the work is done, if any of these could not be written after it."""
        for name in names:
            if not self.may_write(name):
                raise InputError(
                    f"{self.folder / name}: exists, and was not written by `{self.writer}` or has "
                    "been changed since; move it away, or choose another output"
                )

    def adopt(self, name: str, key: str | None = None, ours: bool = False) -> None:
        """Let a file from elsewhere stand for `key`. Only if `ours` may it be overwritten."""
        self._add_receipt(name, self.folder / name, key, ours)

    def find(self, name: str, key: str | None = None) -> str | None:
        """Where our version of `name` is, if there is one that was made from `key`."""
        for other in self._existing(name):
            if (keys := self.keys(other)) and (key is None or key in keys):
                return other
        return None

    def remove(self, name: str, keep: str | None = None) -> None:
        """Delete our versions of `name`."""
        for other in list(self._existing(name)):
            if other != keep and self.is_ours(other):
                with suppress(PermissionError):  # Open in a program on Windows.
                    (self.folder / other).unlink(missing_ok=True)

    @contextmanager
    def writing(self, name: str, key: str | None = None) -> Iterator[Path]:
        """Yield a scratch path that becomes `name` once it is fully written, or refuse."""
        with scratch_for(self.folder / name) as scratch:
            yield scratch
            self.check(name)
            self._add_receipt(name, scratch, key)
            scratch.replace(self.folder / name)

    @contextmanager
    def writing_beside(self, name: str, key: str | None = None) -> Iterator[Path]:
        """Like `writing`, but a file that is changed or open stays, and ours is "NAME (new)"."""
        with scratch_for(self.folder / name) as scratch:
            yield scratch
            for other in filter(self.may_write, _names_beside(name)):
                self._add_receipt(other, scratch, key)
                try:
                    scratch.replace(self.folder / other)
                    break
                except PermissionError:  # Windows replaces no file that Excel has open.
                    if not (self.folder / other).exists():
                        raise
        self.remove(name, keep=other)
        self.beside.pop(name, None)
        if other != name:
            self.beside[name] = other
