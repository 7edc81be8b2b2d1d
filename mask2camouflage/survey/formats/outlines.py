"""YOLO, LabelMe and Label Studio: pictures with polygons."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
import yaml

from ...errors import InputError
from ...io.polygons import mask_polygons
from ...io.rle import PREDICTIONS_MARK
from ..entries import Entry, Find
from ..pictures import decoded_masks
from ..store import Store
from .destination import Destination, Sample, samples

LABELME_VERSION = "5.5.0"  # Whose files these are like.


def _pieces(store: Store, sample: Sample) -> Iterator[tuple[Find, list[np.ndarray]]]:
    for find in sample.frame.finds:
        (mask,) = decoded_masks(store, [find])
        yield find, [np.reshape(polygon, (-1, 2)) for polygon in mask_polygons(mask)]


def joined(pieces: Sequence[np.ndarray]) -> np.ndarray:
    """One outline for an object in pieces: it crosses to each, and back along the same line."""
    whole, *others = sorted(pieces, key=len, reverse=True)
    for piece in others:
        gaps = np.abs((whole @ (1, 1j))[:, None] - piece @ (1, 1j))
        here, there = np.unravel_index(gaps.argmin(), gaps.shape)
        whole = np.concatenate([whole[: here + 1], piece[there:], piece[: there + 1], whole[here:]])
    return whole


def _in_shares(sample: Sample, pieces: Sequence[np.ndarray]) -> np.ndarray:
    return np.asarray(joined(pieces) / (sample.entry.outcome.width, sample.entry.outcome.height))


def write_yolo(store: Store, entries: Sequence[Entry], folder: Path) -> Destination:
    chosen, names = samples(store, entries), list(store.classes(entries))
    wanted: dict[str, Entry | None] = {"data.yaml": None}
    for sample in chosen:
        wanted[f"images/{sample.picture}"] = wanted[f"labels/{sample.name}.txt"] = sample.entry
    to = Destination(store, folder, "--format yolo", wanted)
    if to.holds_other_results():  # Their labels' class numbers rest on the data.yaml that is there.
        raise InputError(f"{folder}: holds an export of other results; choose another output")
    for sample in chosen:
        rows = (
            f"{names.index(find.subject.name)} "
            + " ".join(f"{share:.6f}" for share in _in_shares(sample, pieces).ravel())
            + "\n"
            for find, pieces in _pieces(store, sample)
        )
        to.write_text(f"labels/{sample.name}.txt", "".join(rows))
    settings = {"train": "images", "val": "images", "names": dict(enumerate(names))}
    to.write_text(
        "data.yaml",
        f"# Unless checked, {PREDICTIONS_MARK}. Point `val` at other photos before you score.\n"
        + yaml.safe_dump(settings, allow_unicode=True, sort_keys=False),
    )
    to.write_pictures("images/", chosen)
    to.remove_stale()
    return to


def write_labelme(store: Store, entries: Sequence[Entry], folder: Path) -> Destination:
    chosen = samples(store, entries)
    wanted = {name: s.entry for s in chosen for name in (s.picture, f"{s.name}.json")}
    to = Destination(store, folder, "--format labelme", wanted)
    for sample in chosen:
        shapes = [
            {
                "label": find.subject.name,
                "points": piece.tolist(),
                "group_id": find.track,  # The pieces of one object share it.
                "description": "checked" if find.subject.verdict else f"score {find.score:.2f}",
                "shape_type": "polygon",
                "flags": {},
            }
            for find, pieces in _pieces(store, sample)
            for piece in pieces
        ]
        content = {
            "version": LABELME_VERSION,
            "flags": {"checked": sample.entry.checked},
            "shapes": shapes,
            "imagePath": Path(sample.picture).name,
            "imageData": None,
            "imageHeight": sample.entry.outcome.height,
            "imageWidth": sample.entry.outcome.width,
        }
        to.write_text(f"{sample.name}.json", json.dumps(content))
    to.write_pictures("", chosen)
    to.remove_stale()
    return to


def _label_studio_task(store: Store, sample: Sample, prefix: str) -> dict[str, object]:
    outcome = sample.entry.outcome
    regions = [
        {
            "id": f"find{find.track}",
            "type": "polygonlabels",
            "from_name": "label",
            "to_name": "image",
            "original_width": outcome.width,
            "original_height": outcome.height,
            "image_rotation": 0,
            "score": find.score,
            "value": {
                "points": (100 * _in_shares(sample, pieces)).round(4).tolist(),
                "polygonlabels": [find.subject.name],
                "closed": True,
            },
        }
        for find, pieces in _pieces(store, sample)
    ]
    address = f"/data/local-files/?d={quote(os.fsencode(prefix + sample.picture))}"
    if sample.entry.checked:
        return {"data": {"image": address}, "annotations": [{"result": regions}]}
    prediction = {
        "model_version": store.models[outcome.model]["title"],
        "score": max((find.score for find in sample.frame.finds), default=0.0),
        "result": regions,
    }
    return {"data": {"image": address}, "predictions": [prediction]}


def write_label_studio(store: Store, entries: Sequence[Entry], file: Path) -> Destination:
    """The tasks; beside them, the labelling interface and a folder of pictures."""
    chosen, prefix, interface = samples(store, entries), f"{file.stem}_images/", f"{file.stem}.xml"
    wanted = {prefix + sample.picture: sample.entry for sample in chosen}
    to = Destination(
        store, file.parent, "--format label-studio", {file.name: None, interface: None, **wanted}
    )
    to.write_text(file.name, json.dumps([_label_studio_task(store, s, prefix) for s in chosen]))
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true")
    labels = ElementTree.SubElement(view, "PolygonLabels", name="label", toName="image")
    for name in store.classes(entries):
        ElementTree.SubElement(labels, "Label", value=name)
    ElementTree.indent(view)
    to.write_text(interface, ElementTree.tostring(view, "unicode") + "\n")
    to.write_pictures(prefix, chosen)
    to.remove_stale(prefix)
    return to
