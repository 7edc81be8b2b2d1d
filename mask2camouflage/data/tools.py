"""`mask2camouflage data convert`. It touches no file of the user's."""

import os
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..io.files import write_json
from .loading import load


def refuse_existing(output: Path) -> None:
    if output.exists():
        raise InputError(f"{output}: exists already; choose another --output, or remove it")


def convert(name: str, output: Path) -> int:
    """Write COCO JSON with paths relative to it, and return the number of photos."""
    refuse_existing(output)
    coco = load(name).coco()
    for image in coco["images"]:
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            image["file_name"] = os.path.relpath(image["file_name"], output.resolve().parent)
        image["file_name"] = Path(image["file_name"]).as_posix()
    write_json(output, coco)
    return len(coco["images"])
