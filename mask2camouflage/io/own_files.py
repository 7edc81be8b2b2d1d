"""Overwriting only what we wrote and nobody has changed since."""

# Paths are strings here, as pathlib would take longer than the disk does.
# ruff: noqa: PTH105, PTH116, PTH118

import itertools
import os
import posixpath
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from ..aliases import PathLike
from ..errors import InputError
from .files import content_hash, scratch_for, scratch_holding
from .journal import Journal, Line, without_collecting

RECEIPTS = ".written"


class _Receipt(NamedTuple):
    hash: str
    stamp: list[int]  # Size and time.
    key: str | None
    ours: bool


_fields = itemgetter(*_Receipt._fields)


def _names_beside(name: str) -> Iterator[str]:
    yield name
    stem, suffix = posixpath.splitext(name)
    yield f"{stem} (new){suffix}"
    yield from (f"{stem} (new {number}){suffix}" for number in itertools.count(2))


def _stamp(path: PathLike) -> list[int]:
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns]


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
        self.folder, self.writer, self._prefix = folder, writer, os.path.join(folder, "")
        self._journal = Journal(folder / RECEIPTS / "_".join(writer.split()))
        self._receipts: dict[str, list[_Receipt]] = defaultdict(list)
        self._lock = threading.Lock()
        self.beside: dict[str, str] = {}  # Where `writing_beside` could not use the name itself.

    def _exists(self, name: str) -> bool:
        return os.access(self._prefix + name, os.F_OK)

    def _receipts_for(self, name: str, hashed: bool = True) -> list[_Receipt]:
        """Those for the file as it is now. Without `hashed`, its size and time may vouch for it."""
        try:
            stamp = _stamp(self._prefix + name)
            if not hashed and (same := self._matching(name, "stamp", stamp)):
                return same
            if name not in self._receipts:
                self._catch_up()
            content = content_hash(self.folder / name) if name in self._receipts else None
        except OSError:  # Gone, a folder, or locked by the program that has it open.
            return []
        return self._matching(name, "hash", content) if content else []

    def _matching(self, name: str, field: str, value: object) -> list[_Receipt]:
        def known() -> list[_Receipt]:
            return [one for one in self._receipts.get(name, ()) if getattr(one, field) == value]

        if same := known():
            return same
        self._catch_up()
        return known()

    def _catch_up(self) -> None:
        with self._lock, without_collecting():
            self._take(self._journal.read())

    def _take(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self._receipts[line["name"]].append(_Receipt._make(_fields(line)))

    def _add_receipt(
        self, name: str, file: PathLike, key: str | None, ours: bool = True, content: bytes = b""
    ) -> None:
        receipt = _Receipt(content_hash(content or Path(file)), _stamp(file), key, ours)
        with self._lock:
            self._take([self._journal.append({"name": name} | receipt._asdict())])

    def _existing(self, name: str) -> Iterator[str]:
        """`name`, and the versions that were put beside it."""
        names = _names_beside(name)
        yield next(names)
        yield from itertools.takewhile(self._exists, names)

    def names(self) -> list[str]:
        """All that this writer has ever written here."""
        self._catch_up()
        return sorted(self._receipts)

    def keys(self, name: str) -> set[str | None]:
        """What the file was made from. Empty unless it is as we wrote it."""
        return {receipt.key for receipt in self._receipts_for(name, hashed=False)}

    def is_ours(self, name: str) -> bool:
        return any(receipt.ours for receipt in self._receipts_for(name))

    def may_write(self, name: str) -> bool:
        # Another job may create or remove it while we look.
        return not self._exists(name) or self.is_ours(name) or not self._exists(name)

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
            self._publish_beside(name, scratch, key)

    def write_beside(self, name: str, content: bytes, key: str | None = None) -> None:
        with scratch_holding(self._prefix + name, content) as scratch:
            self._publish_beside(name, scratch, key, content)

    def _publish_beside(
        self, name: str, scratch: PathLike, key: str | None, content: bytes = b""
    ) -> None:
        for other in filter(self.may_write, _names_beside(name)):
            self._add_receipt(other, scratch, key, content=content)
            try:
                os.replace(scratch, self._prefix + other)
                break
            except PermissionError:  # Windows replaces no file that Excel has open.
                if not self._exists(other):
                    raise
        self.remove(name, keep=other)
        self.beside.pop(name, None)
        if other != name:
            self.beside[name] = other
