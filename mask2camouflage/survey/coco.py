"""COCO files of the record: all results, and the checked photos as a data set."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..io import rle
from .entries import Entry
from .pictures import Pictures
from .rows import FrameRows, frame_rows
from .store import Store, frame_file

CHECKED_MARK = "outlined by mask2camouflage, and checked by its user"
Row = dict[str, Any]


def image_row(entry: Entry, frame: FrameRows, file: str) -> Row:
    place, outcome = entry.place, entry.outcome
    row = {
        "file_name": f"{file}/{frame_file(frame.number)}" if entry.is_video else file,
        "width": outcome.width,
        "height": outcome.height,
        "path": place.path,
        "near": place.near and f"{place.near}/{place.within}",
        "content_hash": place.content or None,
        "checked": entry.checked,
    }
    if entry.is_video:
        row |= {"frame": frame.number, "seconds": frame.seconds}
    return {key: value for key, value in row.items() if value is not None}


def write_coco(
    path: Path,
    description: str,
    classes: Mapping[str, int],
    pictures: Iterable[tuple[Row, FrameRows]],
) -> None:
    """Annotations are written as they come, since a survey's masks may not fit in memory."""
    images: list[str] = []
    ids = itertools.count(1)

    def annotations() -> Iterator[str]:
        for number, (image, frame) in enumerate(pictures, 1):
            images.append(json.dumps({"id": number, **image}))
            for cells, text in zip(frame.cells, frame.annotations, strict=True):
                known_by = (
                    f'"id": {next(ids)}, "image_id": {number}, "category_id": {classes[cells.name]}'
                )
                yield f"{{{known_by}, {text[1:]}"

    categories = [{"id": n, "name": name, "supercategory": ""} for name, n in classes.items()]
    sections: dict[str, Iterable[str]] = {
        "licenses": [],
        "categories": map(json.dumps, categories),
        "annotations": annotations(),
        "images": images,
    }
    with path.open("w", encoding="ascii") as file:
        file.write('{"info": ' + json.dumps({"description": description}))
        for section, rows in sections.items():
            file.write(f',\n"{section}": [')
            file.writelines(f"{',' * bool(n)}\n{row}" for n, row in enumerate(rows))
            file.write("]")
        file.write("}\n")


def write_results(
    store: Store, entries: Sequence[Entry], path: Path, pictures: Pictures | None = None
) -> None:
    """With `pictures`, it is the result folder's own file, and gives paths from that folder."""
    files, classes = store.files(), store.classes(entries)

    def rows() -> Iterator[tuple[Row, FrameRows]]:
        for entry, frame in frame_rows(store, entries, store.polygons):
            image = image_row(entry, frame, files[entry.id])
            if not pictures:
                image.pop("near", None)
            elif foreground := pictures.foreground(entry, frame.number, frame.bundle):
                image["foreground"] = foreground
            yield image, frame

    checked = not pictures and all(entry.checked for entry in entries)
    write_coco(path, CHECKED_MARK if checked else rle.PREDICTIONS_MARK, classes, rows())
