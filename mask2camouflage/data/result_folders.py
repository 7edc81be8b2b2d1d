"""The photos that a folder of `predict`'s results is about."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..io.files import RECORD, RELEASED_RECORD, is_result_folder, portable_name
from ..io.result_folder import find_original
from .dataset import Problem


class ReleasedResult(NamedTuple):
    """What version 0.1 recorded of a photo. Its predictions.json holds none of this."""

    photo: Path
    size: int  # Of the photo's file.
    foreground: Path

    def is_of(self, photo: Path) -> bool:
        return photo.is_file() and (photo.name, photo.stat().st_size) == (
            self.photo.name,
            self.size,
        )


def released_results(folder: Path) -> list[ReleasedResult]:
    """The newest last."""
    results, records = [], (folder / RELEASED_RECORD).glob("[!.]*.jsonl")
    for record in sorted(records, key=lambda path: path.stat().st_mtime_ns):
        with record.open() as lines, suppress(ValueError, KeyError):  # Never finished.
            header = json.loads(lines.readline())
            foreground = folder / "foreground" / f"{header['name']}.png"
            results.append(ReleasedResult(Path(header["source"]), header["stamp"][1], foreground))
    return results


def released_by_name(folder: Path, names: list[str]) -> dict[str, ReleasedResult]:
    """For each name in such a predictions.json, its record. A name is the end of a path."""
    namesakes = defaultdict(list)
    for result in released_results(folder):
        namesakes[portable_name(result.photo.name)].append(result)
    found = {}
    for name in names:
        tail = f"/{portable_name(name)}"
        fitting = namesakes[tail.rpartition("/")[2]]
        # The file lists what was done with the latest settings.
        if fitting := [r for r in fitting if portable_name(str(r.photo)).endswith(tail)]:
            found[name] = fitting[-1]
    return found


def folder_of(listing: Path) -> Path:
    """The folder to which a COCO file belongs. The one of checked photos lies in the record."""
    return listing.parents[1] if listing.parent.name == RECORD else listing.parent


def originals(
    folder: Path,
    images: dict[str, dict[str, Any]],
    namesakes: dict[str, Path],
    problems: list[Problem],
) -> dict[str, Path]:
    """By name, the very photos that were predicted on, never others that lie in their place."""
    released = released_by_name(folder, list(images))
    found = {}
    for name, image in images.items():
        if "frame" in image:
            problems.append(Problem(name, "a frame of a video, left out"))
            continue
        if "content_hash" in image:
            moved = image | {"near": None, "path": namesakes.get(name)}
            photo = find_original(folder, image) or find_original(folder, moved)
        else:
            result = released.get(name)
            photo = result.photo if result and result.is_of(result.photo) else None
        if photo:
            found[name] = photo
        else:
            cause = (
                "left out: the photo is gone, or another lies in its place. "
                f"`mask2camouflage results {folder} --originals FOLDER` says where it is now"
            )
            problems.append(Problem(name, cause))
    return found


def is_guess(mask: Path, folder: Path | None) -> bool:
    """Whether `predict` wrote this file of a mask folder."""
    if not folder:
        return False
    for masks in (folder, *folder.parents[:2]):
        if masks.name == "masks" and is_result_folder(results := masks.parent):
            # Version 0.1 would write among true masks. Each of its own has a map of the same name.
            mixed = (results / RELEASED_RECORD).is_dir()
            return not mixed or (results / "foreground" / mask.relative_to(masks)).exists()
    return False
