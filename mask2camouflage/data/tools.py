"""`mask2camouflage data convert`. It touches no file of the user's."""

import os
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
        image["file_name"] = Path(
            os.path.relpath(image["file_name"], output.resolve().parent)
        ).as_posix()
    write_json(output, coco)
    return len(coco["images"])
