"""A log that many processes and machines add to without a lock."""

import gc
import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from operator import itemgetter
from pathlib import Path
from typing import Any

from .files import naming_errors, write_to

Line = dict[str, Any]
BLOCK_BYTES = 1 << 20  # Of lines that are parsed in one call, which halves the time.
_encode = json.JSONEncoder(separators=(",", ":")).encode


def _parse(texts: list[bytes]) -> list[Line]:
    with suppress(ValueError):
        return list(json.loads(f"[{b','.join(texts).decode()}]"))
    # Some line was zeroed by a power cut.
    return [line for text in texts for line in _parse([text])] if len(texts) > 1 else []


@contextmanager
def without_collecting() -> Iterator[None]:
    """The garbage collector would pass over a large record again and again, and find nothing."""
    if not gc.isenabled():  # Another thread may be about to switch it on again.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Journal:
    """A folder of JSON-lines files. Each writer appends to a part of its own, and reads all.

    A line counts once its newline is written, so a kill or a full disk costs that line alone.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._part: Path | None = None
        self._consumed: dict[str, int] = {}
        self._clock = 0

    def append(self, line: Line, durable: bool = False) -> Line:
        """Adds "at", a time later than any line's read so far, whatever this machine's clock.

        Returns the line as others will read it. This journal's own `read` leaves it out.
        """
        self._clock = max(time.time_ns(), self._clock + 1)
        text = _encode(line | {"at": self._clock}) + "\n"
        part, self._part = self._part, None  # Nothing may follow a line that was cut short.
        if part is None or not part.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            part = self.folder / f"{uuid.uuid4().hex}.jsonl"
        # Closing is what shows a write to the other users of a network disk.
        with naming_errors(part):
            write_to(part, text.encode(), os.O_APPEND, durable)
        self._part = part
        self._consumed[part.name] = self._consumed.get(part.name, 0) + len(text)
        written: Line = json.loads(text)
        return written

    def read(self, thorough: bool = False) -> list[Line]:
        """The lines that are new since the last call, oldest first.

        A network disk may give a stale size for a minute. `thorough` opens every part instead.
        """
        lines = []
        for part in self.folder.glob("[!.]*.jsonl"):
            start = self._consumed.get(part.name, 0)
            if not thorough and start and part.stat().st_size <= start:
                continue
            with part.open("rb") as file:
                file.seek(start)
                while texts := file.readlines(BLOCK_BYTES):
                    whole = list(takewhile(lambda text: text.endswith(b"\n"), texts))
                    lines += _parse(whole)
                    start += sum(map(len, whole))
                    if len(whole) < len(texts):
                        break
            self._consumed[part.name] = start
        lines.sort(key=itemgetter("at"))
        if lines:
            self._clock = max(self._clock, lines[-1]["at"])
        return lines
