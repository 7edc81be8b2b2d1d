"""File handling that every layer shares."""

import hashlib
import json
import os
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ..aliases import PathLike
from ..errors import InputError
from .leftovers import scratch_name

# The folders inside `predict`'s output.
RECORD, RELEASED_RECORD = ".record", ".progress"
PICTURE_FOLDERS = ("overlays", "masks", "foreground")
# How the folders begin that their users do not see: the extras of macOS's zip files, the deleted
# files of a Windows disk, and the thumbnails of a Synology server.
_HIDDEN_FOLDERS = (".", "__MACOSX", "$RECYCLE.BIN", "$Recycle.Bin", "@eaDir")


@contextmanager
def naming_errors(path: PathLike, alias: PathLike | None = None) -> Iterator[None]:
    """A full disk's error names no file, or only the scratch `alias`."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(alias)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def scratch_for(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, cleared away at the end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(scratch_name() + path.suffix)
    try:
        with naming_errors(path, scratch):
            yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def write_to(path: PathLike, content: bytes, mode: int = os.O_EXCL, durable: bool = False) -> None:
    """Creates the file and its folders. Each system call hands the GIL over, so this makes few."""
    flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0) | mode
    try:
        file = os.open(path, flags, 0o666)
    except FileNotFoundError:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        file = os.open(path, flags, 0o666)
    try:
        left = memoryview(content)
        while left:
            left = left[os.write(file, left) :]
        if durable:
            os.fsync(file)
    finally:
        os.close(file)


@contextmanager
def scratch_holding(path: str, content: bytes) -> Iterator[str]:
    """As `scratch_for`, but faster. The block must rename the scratch file, or raise."""
    scratch = f"{os.path.split(path)[0] or os.curdir}{os.sep}{scratch_name()}"
    try:
        with naming_errors(path, scratch):
            write_to(scratch, content)
            yield scratch
    except BaseException:
        with suppress(OSError):
            Path(scratch).unlink()
        raise


def wait_for_disk(path: Path) -> None:
    with path.open("rb+") as written:  # Windows syncs only a file that is open for writing.
        os.fsync(written.fileno())


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is fully written.

    `durable` also waits for the disk, so that the file outlives a power cut.
    """
    with scratch_for(path) as scratch:
        yield scratch
        if durable:
            wait_for_disk(scratch)
        scratch.replace(path)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as JSON ({error})") from error


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content))


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mask2camouflage"


def digest(*parts: object) -> str:
    """A stable name for plain values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def content_hash(file: Path | bytes) -> str:
    """What stays when a file is moved or copied: the first 32 hex digits of its SHA-256."""
    if isinstance(file, bytes):
        return hashlib.sha256(file).hexdigest()[:32]
    with file.open("rb", buffering=0) as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:32]


def stamp(path: Path) -> tuple[str, int, int]:
    """What changes when a file is edited or replaced."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def is_result_folder(folder: Path) -> bool:
    """Whether `predict`, of this version or the last, has written here."""
    return (folder / RECORD).is_dir() or (folder / RELEASED_RECORD).is_dir()


def walk(
    folder: Path, on_error: Callable[[OSError], None] | None = None
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files' names, less `predict`'s pictures and hidden extras."""
    for parent, folders, files in os.walk(folder, onerror=on_error, followlinks=True):
        here = Path(parent)
        yield here, [name for name in files if name[0] != "."]
        # A link back to a folder above would never end.
        above = {path.resolve() for path in (here, *here.parents)} if folders else set()
        folders[:] = [
            name
            for name in folders
            if not name.startswith(_HIDDEN_FOLDERS)
            and not (name in PICTURE_FOLDERS and is_result_folder(here))
            and (here / name).resolve() not in above
        ]


def visible_files(folder: Path, suffixes: frozenset[str], recursive: bool = False) -> list[Path]:
    """Files with those suffixes in any case, less the extras that macOS and editors leave."""
    return sorted(
        here / name
        for here, names in islice(walk(folder), None if recursive else 1)
        for name in names
        if Path(name).suffix.lower() in suffixes
    )


def name_number(path: str) -> int:
    """A 32-bit number from a file's name, which stays when its folder moves."""
    return zlib.crc32(os.fsencode(Path(path).name))


def spreadsheet_text(cell: str) -> str:
    """A spreadsheet would run a name such as "=1+1.jpg" as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def portable_name(name: str) -> str:
    """A file name as any system writes it: Windows's backslashes, macOS's split accents."""
    return unicodedata.normalize("NFC", name.replace("\\", "/"))
