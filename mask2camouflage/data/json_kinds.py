"""Telling which tool wrote a JSON file, without parsing it."""

import json
from collections.abc import Iterator
from pathlib import Path

from ..io.files import visible_files
from ..io.rle import PREDICTIONS_MARK

_JSON = frozenset({".json"})


def text_of(file: Path) -> str:
    """Of a file in any of the Unicode encodings that editors save."""
    content = file.read_bytes()
    return content.decode(json.detect_encoding(content), "replace")


def _is_coco(file: Path) -> bool:
    text = text_of(file)
    # What `predict` wrote is truth only if the user names it.
    return '"annotations"' in text and '"images"' in text and PREDICTIONS_MARK not in text


def coco_files(folder: Path) -> list[Path]:
    files = visible_files(folder, _JSON) + visible_files(folder / "annotations", _JSON)
    return list(filter(_is_coco, files))


def labelme_files(folder: Path, recursive: bool = False) -> Iterator[Path]:
    # "shapes" comes near the start, so a file that is cut short is still found, and then named.
    files = visible_files(folder, _JSON, recursive)
    return (
        file for file in files if '"shapes"' in (text := text_of(file)) and '"images"' not in text
    )
