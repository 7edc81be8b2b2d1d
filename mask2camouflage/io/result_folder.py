"""What `evaluate` and training read in a folder that `predict` has filled."""

from pathlib import Path
from typing import Any

from .files import RECORD, content_hash
from .own_files import OwnFiles

PREDICTIONS = "predictions.json"
CHECKED = f"{RECORD}/checked.json"  # The checked photos, as COCO. Absent rather than out of date.


def listings(folder: Path) -> OwnFiles:
    """The tables and the JSON file."""
    return OwnFiles(folder, "listings")


def current_predictions(folder: Path) -> Path:
    """Where someone has changed predictions.json, ours lies beside it."""
    return folder / (listings(folder).find(PREDICTIONS) or PREDICTIONS)


def find_original(folder: Path, image: dict[str, Any]) -> Path | None:
    """The very photo that a COCO image of this folder stands for, and no other at its path."""
    places = (folder / image[key] for key in ("near", "path") if image.get(key))
    return next(
        (
            path.resolve()
            for path in places
            if path.is_file() and content_hash(path) == image.get("content_hash")
        ),
        None,
    )
