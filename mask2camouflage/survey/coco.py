"""COCO files of the record: all results, and the checked photos as a data set."""

import itertools
import json
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..io import rle
from ..io.polygons import mask_polygons
from .entries import Entry, Frame
from .pictures import Pictures
from .store import Store, frame_file

CHECKED_MARK = "outlined by mask2camouflage, and checked by its user"
Row = dict[str, Any]


def image_row(entry: Entry, frame: Frame, file: str) -> Row:
    place, outcome = entry.place, entry.outcome
    row = {
        "file_name": f"{file}/{frame_file(frame.number)}" if entry.is_video else file,
        "width": outcome.width,
        "height": outcome.height,
        "path": place.path,
        "near": place.near and posixpath.join(place.near, place.within),
        "content_hash": place.content or None,
        "checked": entry.checked,
    }
    if entry.is_video:
        row |= {"frame": frame.number, "seconds": frame.seconds}
    return {key: value for key, value in row.items() if value is not None}


def annotation_rows(
    store: Store, entry: Entry, frame: Frame, classes: Mapping[str, int], polygons: bool = False
) -> list[Row]:
    return [
        {
            "category_id": classes[find.subject.name],
            "score": find.score,
            "segmentation": mask_polygons(rle.decode(mask)) if polygons else mask,
            "area": find.area,
            "bbox": [float(side) for side in find.box],
            "iscrowd": 0,
            "checked": bool(find.subject.verdict),
        }
        | ({"track": find.track} if entry.is_video else {})
        for find, mask in zip(frame.finds, store.masks(frame.finds), strict=True)
    ]


def write_coco(
    path: Path,
    description: str,
    classes: Mapping[str, int],
    pictures: Iterable[tuple[Row, Sequence[Row]]],
) -> None:
    """Annotations are written as they come, since a survey's masks may not fit in memory."""
    images: list[Row] = []
    ids = itertools.count(1)

    def annotations() -> Iterator[Row]:
        for image, rows in pictures:
            images.append({"id": len(images) + 1, **image})
            yield from ({"id": next(ids), "image_id": len(images), **row} for row in rows)

    categories = [{"id": n, "name": name, "supercategory": ""} for name, n in classes.items()]
    sections: dict[str, Iterable[Row]] = {
        "licenses": [],
        "categories": categories,
        "annotations": annotations(),
        "images": images,
    }
    with path.open("w", encoding="ascii") as file:
        file.write('{"info": ' + json.dumps({"description": description}))
        for section, rows in sections.items():
            file.write(f',\n"{section}": [')
            file.writelines(f"{',' * bool(n)}\n{json.dumps(row)}" for n, row in enumerate(rows))
            file.write("]")
        file.write("}\n")


def write_results(
    store: Store, entries: Sequence[Entry], path: Path, pictures: Pictures | None = None
) -> None:
    """With `pictures`, it is the result folder's own file, and gives paths from that folder."""
    files, polygons = store.files(), store.setting("polygons", False)
    classes = store.classes(entries)

    def rows() -> Iterator[tuple[Row, list[Row]]]:
        for entry in entries:
            for frame in store.frames(entry):
                image = image_row(entry, frame, files[entry.id])
                if not pictures:
                    image.pop("near", None)
                elif foreground := pictures.foreground(entry, frame):
                    image["foreground"] = foreground
                yield image, annotation_rows(store, entry, frame, classes, polygons)

    checked = not pictures and all(entry.checked for entry in entries)
    write_coco(path, CHECKED_MARK if checked else rle.PREDICTIONS_MARK, classes, rows())
