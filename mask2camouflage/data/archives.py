"""Zip files, unpacked once into the cache."""

import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..io.files import cache_dir, digest, portable_name, stamp, walk

_UTF8_NAMES = 0x800  # A flag of the format.


def unpacked(archive: Path) -> Path:
    """The folder that the zip file was made from."""
    folder = cache_dir() / "zips" / digest(stamp(archive))
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            whole = Path(scratch, "whole")
            _extract(archive, whole / archive.stem)
            try:
                whole.rename(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise, another process was quicker.
                    raise
    # Zipping a folder puts that folder inside.
    top = folder / archive.stem
    inside = [path for path in top.glob("[!.]*") if path.name != "__MACOSX"]
    wrapped = len(inside) == 1 and inside[0].is_dir() and not next(walk(top))[1]
    return (inside[0] if wrapped else top).resolve()


def _extract(archive: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    try:
        with zipfile.ZipFile(archive) as content:
            members = content.infolist()
            if (size := sum(member.file_size for member in members)) > shutil.disk_usage(
                folder
            ).free:
                raise InputError(f"{archive}: its {size / 1e9:.1f} GB do not fit in {cache_dir()}")
            for member in members:
                if not member.flag_bits & _UTF8_NAMES:  # macOS writes UTF-8 without saying so.
                    with suppress(UnicodeError):
                        member.filename = member.filename.encode("cp437").decode()
                member.filename = portable_name(member.filename)
            content.extractall(folder, members)  # It keeps every name inside the folder.
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"{archive}: cannot be unpacked ({error})") from error
