"""Naming scratch files so that those of a killed process can be told from those in use."""

import hashlib
import itertools
import os
import re
import socket
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

PREFIX = ".partial-"
ABANDONED_SECONDS = 24 * 3600  # Whether another machine's process lives, only the file's age tells.
_OURS = re.compile(rf"{PREFIX}(?:(?P<machine>\w+)-(?P<process>\d{{1,9}})-)?[0-9a-f]{{16,}}(\.\w+)?")
_LAUNCH, _serial = uuid.uuid4().hex[:16], itertools.count()


@cache
def _machine() -> str:
    """The same wherever a process's number means the same. Containers may share a host's name."""
    namespace = Path("/proc/self/ns/pid")
    known_by = socket.gethostname(), namespace.exists() and namespace.stat().st_ino
    return hashlib.sha256(repr(known_by).encode()).hexdigest()[:8]


def scratch_name() -> str:
    return f"{PREFIX}{_machine()}-{os.getpid()}-{_LAUNCH}{next(_serial):x}"


def _has_ended(process: int) -> bool:
    if os.name != "posix":  # On Windows, signal 0 is Ctrl-C.
        return False
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def clear_leftovers(folder: Path, recursive: bool = True) -> None:
    """Delete the scratch files in `folder` that nobody will finish."""
    for parent, _, names in itertools.islice(os.walk(folder), None if recursive else 1):
        for match in filter(None, map(_OURS.fullmatch, names)):
            path = Path(parent, match[0])
            with suppress(OSError):  # Finished meanwhile, or another account's.
                if (
                    match["machine"] == _machine() and _has_ended(int(match["process"]))
                ) or time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    path.unlink()
