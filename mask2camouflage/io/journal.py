"""A log that many processes and machines add to without a lock."""

import json
import os
import time
import uuid
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Any

from .files import naming_errors

Line = dict[str, Any]


class Journal:
    """A folder of JSON-lines files. Each writer appends to a part of its own, and reads all.

    A line counts once its newline is written, so a kill or a full disk costs that line alone.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._part: Path | None = None
        self._consumed: dict[str, int] = {}
        self._clock = 0

    def append(self, line: Line, durable: bool = False) -> None:
        """Adds "at", a time later than any line's read so far, whatever this machine's clock."""
        self._clock = max(time.time_ns(), self._clock + 1)
        text = json.dumps(line | {"at": self._clock}, separators=(",", ":")) + "\n"
        part, self._part = self._part, None  # Nothing may follow a line that was cut short.
        if part is None or not part.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            part = self.folder / f"{uuid.uuid4().hex}.jsonl"
        # Closing is what shows a write to the other users of a network disk.
        with naming_errors(part), part.open("ab") as file:
            file.write(text.encode())
            if durable:
                file.flush()
                os.fsync(file.fileno())
        self._part = part

    def read(self) -> list[Line]:
        """The lines that are new since the last call, oldest first."""
        lines = []
        for part in self.folder.glob("[!.]*.jsonl"):
            start = self._consumed.get(part.name, 0)
            if part.stat().st_size <= start:
                continue
            with part.open("rb") as file:
                file.seek(start)
                *whole, unfinished = file.read().split(b"\n")
                self._consumed[part.name] = file.tell() - len(unfinished)
            for text in whole:
                with suppress(ValueError):  # Zeroed by a power cut.
                    lines.append(json.loads(text.decode()))
        lines.sort(key=itemgetter("at"))
        if lines:
            self._clock = max(self._clock, lines[-1]["at"])
        return lines
