"""MegaDetector's results file, version 1.4, which Timelapse reads."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..entries import Entry
from ..rows import Cells, frame_rows
from ..store import Store
from .destination import Destination

ANIMAL = "1"  # Tools look for this category, so our classes are its classifications.
NO_RATE = -1  # MegaDetector's own mark for a video that failed.


def _detection(entry: Entry, find: Cells, classes: Mapping[str, str]) -> dict[str, Any]:
    # An accepted find must pass whatever threshold the other tool applies.
    confidence = 1.0 if find.checked == "yes" else find.score
    box = find.left, find.top, find.width, find.height
    sides = (entry.outcome.width, entry.outcome.height) * 2
    return {
        "category": ANIMAL,
        "conf": confidence,
        "bbox": [round(pixels / side, 6) for pixels, side in zip(box, sides, strict=True)],
        "classifications": [[classes[find.name], confidence]],
    } | ({"frame_number": find.frame} if entry.is_video else {})


def _image(entry: Entry, detections: list[dict[str, Any]]) -> dict[str, Any]:
    image: dict[str, Any] = {"detections": detections}
    if entry.outcome.problem and not detections:
        image = {"failure": entry.outcome.problem, "detections": None}
    return image | ({"frame_rate": entry.outcome.rate or NO_RATE} if entry.is_video else {})


def write_megadetector(store: Store, entries: Sequence[Entry], file: Path) -> Destination:
    to = Destination(store, file.parent, "--format megadetector", {file.name: None})
    files, classes = (
        store.files(),
        {name: str(n) for n, name in enumerate(store.classes(entries), 1)},
    )
    titles = {store.models[entry.outcome.model]["title"] for entry in entries if not entry.failed}
    threshold = min((entry.threshold for entry in entries), default=store.threshold)
    found = defaultdict[str, list[dict[str, Any]]](list)
    for entry, frame in frame_rows(store, entries, store.polygons):
        found[entry.id] += [_detection(entry, find, classes) for find in frame.cells]
    content = {
        "info": {
            "format_version": "1.4",
            "detector": f"mask2camouflage {', '.join(sorted(titles))}",
            "detector_metadata": {
                "typical_detection_threshold": threshold,
                "conservative_detection_threshold": threshold,
            },
            "classifier_metadata": {"typical_classification_threshold": threshold},
        },
        "detection_categories": {ANIMAL: "animal"},
        "classification_categories": {number: name for name, number in classes.items()},
        "images": [
            {"file": files[entry.id], **_image(entry, found[entry.id])} for entry in entries
        ],
    }
    to.write_text(file.name, json.dumps(content, indent=1))
    return to
