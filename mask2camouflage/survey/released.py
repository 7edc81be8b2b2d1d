"""Taking over a folder of version 0.1, which kept a JSON-lines file for each input."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import rle
from ..io.capture import read_capture
from ..io.files import RELEASED_RECORD, atomic, content_hash, digest, read_json
from ..io.result_folder import PREDICTIONS, listings
from ..io.video import USUAL_RATE, Video
from .bundles import measured, writing_bundle
from .entries import Entry, Outcome, file_stamp
from .identity import is_released_original, place_of
from .inputs import Item
from .names import claim
from .store import Store
from .tracks import name_tracks

MODEL = "released"  # Its identity was kept only as part of a hash.
KEPT_PREDICTIONS = "predictions-0.1.json"


def _read(file: Path) -> tuple[dict[str, Any], list[Any]]:
    """The header, and an image with its annotations for each photo or frame."""
    with file.open() as lines:
        header, *frames = map(json.loads, lines)
    return header, frames


def _records(store: Store) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    for file in sorted((store.folder / RELEASED_RECORD).glob("[!.]*.jsonl")):
        with suppress(ValueError):  # Emptied by a power cut.
            header, frames = _read(file)
            if frames:  # Otherwise it had been named, but not done.
                yield header, frames


def _listed(store: Store) -> dict[str, Any]:
    with suppress(InputError):
        content = read_json(store.folder / PREDICTIONS)
        if isinstance(content, dict):
            return content
    return {}


def _is_unchanged(store: Store, listed: dict[str, Any]) -> bool:
    """Whether the JSON file says just what one run's records say, and so holds nobody's work."""
    runs: dict[str, list[Any]] = {}
    for header, frames in sorted(_records(store), key=lambda record: record[0]["source"]):
        runs.setdefault(header["settings"], []).extend(frames)
    ids = ("id", "image_id", "iscrowd", "file_name")

    def bare(rows: Any) -> list[Any]:
        return [{key: value for key, value in row.items() if key not in ids} for row in rows]

    return any(
        bare(listed.get("images", [{}])) == bare(image for image, _ in frames)
        and bare(listed.get("annotations", [{}])) == bare(row for _, rows in frames for row in rows)
        for frames in runs.values()
    )


def _take_over(
    store: Store, entry_id: str, header: dict[str, Any], frames: list[Any], classes: dict[int, str]
) -> None:
    item, name = Item(Path(header["source"]), Path(header["root"])), header["name"]
    content, stamp = "", header["stamp"][1:]
    with suppress(OSError):
        if is_released_original(store, name, stamp, item.source):
            content, stamp = content_hash(item.source), file_stamp(item.source)
    height, width = frames[0][0]["height"], frames[0][0]["width"]
    outcome = Outcome(model=MODEL, width=width, height=height)
    if item.is_video:
        outcome = outcome._replace(frames=len(frames), rate=USUAL_RATE)
        with suppress(InputError):
            clip = Video(item.source if content else store.folder / "overlays" / f"{name}.mp4")
            outcome = outcome._replace(rate=clip.rate, **clip.capture._asdict())
        outcome = outcome._replace(seconds=(len(frames) - 1) / outcome.rate)
    elif content:
        outcome = outcome._replace(**read_capture(item.source)._asdict())
    names = []
    with writing_bundle(store.home) as bundle:
        for number, (_, rows) in enumerate(frames):
            masks = (rle.from_segmentation(row["segmentation"], height, width) for row in rows)
            found = [measured(rle.decode(m), r["score"]) for m, r in zip(masks, rows, strict=True)]
            bundle.add(number, number / (outcome.rate or 1), found)
            names.append([classes[row["category_id"]] for row in rows])
        objects = name_tracks(bundle.frames, names)
    # Its threshold is not known, but every find had passed it.
    scores = [row["score"] for _, rows in frames for row in rows]
    threshold = min([store.threshold, *scores])
    outcome = outcome._replace(bundle=bundle.name, objects=objects, floor=threshold)
    claim(store, name, entry_id)
    place = place_of(store, item, content, stamp)
    store.append(
        {"entry": entry_id, "name": name, "place": place._asdict(), "outcome": outcome._asdict()}
        | {"threshold": threshold, "released": bundle.name}
    )


def json_still_holds(store: Store, entries: Sequence[Entry]) -> bool:
    """Until the folder is added to or changed, its predictions.json is left alone too."""
    return all(map(store.is_as_released, entries)) and bool(
        listings(store.folder).find(PREDICTIONS, MODEL)
    )


def take_over(store: Store) -> None:
    """Copy its results into the record, once. Its own files are only read."""
    if store.setting("taken_over") or not (store.folder / RELEASED_RECORD).is_dir():
        return
    listed = _listed(store)
    classes = {item["id"]: item["name"] for item in listed.get("categories", ())}
    for header, frames in _records(store):
        for number in {row["category_id"] for _, rows in frames for row in rows}:
            classes.setdefault(number, f"class {number}")
        entry_id = digest(header["source"], header["stamp"])[:16]
        if not store.has_had(entry_id):
            _take_over(store, entry_id, header, frames, classes)
    store.append({"model": MODEL, "title": "unknown", "classes": list(classes.items())})
    if _is_unchanged(store, listed):
        # It has always listed the whole folder, so it goes on doing so.
        with atomic(store.home / KEPT_PREDICTIONS) as scratch:
            shutil.copyfile(store.folder / PREDICTIONS, scratch)
        listings(store.folder).adopt(PREDICTIONS, MODEL, ours=True)
        if any(isinstance(row["segmentation"], list) for row in listed["annotations"]):
            store.change_setting("polygons", True)
    store.change_setting("taken_over", True)
