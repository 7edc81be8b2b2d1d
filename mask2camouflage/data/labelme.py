"""Reading LabelMe's files: one JSON file of shapes for each photo."""

import base64
import io
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InputError
from ..io import rle
from ..io.files import atomic, cache_dir, digest, portable_name, read_json, visible_files
from ..io.photos import PHOTO_SUFFIXES, read_header
from .annotations import add_image, box_round
from .dataset import CATEGORY, Dataset, Problem
from .json_kinds import labelme_files
from .source import Source

# The two labels to which LabelMe's own converters give a meaning.
BACKGROUND, IGNORED = "_background_", "__ignore__"
_MASK_SHAPES = ("polygon", "circle", "mask")
_OTHER_SHAPES = (
    "rectangle",
    "oriented_rectangle",
    "rotation",
    "line",
    "linestrip",
    "point",
    "points",
)


def read_labelme(source: Source) -> Dataset:
    assert source.labels
    dataset = Dataset()
    photos = visible_files(source.photos[0], PHOTO_SUFFIXES, recursive=True)
    by_stem = defaultdict(list)
    for photo in photos:
        by_stem[portable_name(photo.stem)].append(photo)
    labelled: dict[Path, Path] = {}
    for number, file in enumerate(labelme_files(source.labels, recursive=True), 1):
        try:
            content = read_json(file)
            photo = _photo(file, content, by_stem[portable_name(file.stem)])
            if labelled.setdefault(photo, file) != file:
                raise InputError(f"{file}: is for {photo}, and so is {labelled[photo]}")
            header = read_header(photo)
            height = int(content.get("imageHeight") or header[0])
            width = int(content.get("imageWidth") or header[1])
            objects = _objects(content["shapes"], height, width, dataset)
            image = {"id": number, "height": height, "width": width}
            add_image(dataset, image, photo, header, objects)
        except InputError as error:
            dataset.problems.append(Problem.from_error(error))
        except (TypeError, ValueError, LookupError, OverflowError, OSError) as error:
            dataset.problems.append(Problem(str(file), f"not valid LabelMe ({error!r})", True))
    dataset.problems += [
        Problem(str(photo), "a photo with no LabelMe file, left out")
        for photo in photos
        if photo not in labelled
    ]
    return dataset


def _photo(file: Path, content: dict[str, Any], namesakes: list[Path]) -> Path:
    """A pair that was renamed or moved together still holds the old path, so names come first."""
    named = (file.parent / portable_name(content["imagePath"])).resolve()
    near = [photo for photo in namesakes if photo.parent == file.parent]
    if named in namesakes or (not near and named.is_file()):
        return named
    # Elsewhere only if labels have a folder to themselves: cameras repeat names.
    apart = not visible_files(file.parent, PHOTO_SUFFIXES)
    if len(candidates := namesakes if apart else near) == 1:
        return candidates[0]
    if not content.get("imageData"):
        raise InputError(f"{file}: its photo {content['imagePath']} is not found")
    embedded = cache_dir() / "photos" / digest(content["imageData"]) / PurePosixPath(named).name
    if not embedded.exists():
        with atomic(embedded) as scratch:
            scratch.write_bytes(base64.b64decode(content["imageData"]))
    return embedded


def _kind(shape: dict[str, Any]) -> str:
    return str(shape.get("shape_type") or "polygon").strip().lower()


def _objects(
    shapes: list[dict[str, Any]], height: int, width: int, dataset: Dataset
) -> list[dict[str, Any]]:
    """Shapes of one label and group are one object. Its boxes, lines and points are no mask."""
    groups = defaultdict(list)
    for index, shape in enumerate(shapes):
        if not shape.get("label") and shape.get("label") != 0:
            raise ValueError(f"shape {index + 1} has no label")
        if _kind(shape) not in _MASK_SHAPES + _OTHER_SHAPES:
            raise ValueError(f"shape {index + 1} is of the unknown type {_kind(shape)!r}")
        group = shape.get("group_id")
        groups[str(shape["label"]).strip(), ("alone", index) if group is None else group].append(
            index
        )
    drawn = {
        index: _drawn(shape, height, width)
        for index, shape in enumerate(shapes)
        if _kind(shape) in _MASK_SHAPES
    }
    holes = [index for index in drawn if shapes[index]["label"] == BACKGROUND]
    objects = []
    for (label, _), members in groups.items():
        if label == BACKGROUND:
            continue
        if parts := [index for index in members if index in drawn]:
            mask = rle.union([drawn[index] for index in parts], height, width)
            if later := [drawn[index] for index in holes if index > parts[0]]:
                mask = rle.encode(rle.decode(mask) & ~rle.decode(rle.union(later, height, width)))
            annotation: dict[str, Any] = {"segmentation": mask, "box_only": label == IGNORED}
        else:
            points = np.concatenate([shapes[index]["points"] for index in members])
            annotation = box_round(*points.T.tolist())
        if label == IGNORED:  # A region needs some class, but must not add one.
            label = next((name for name, _ in groups if name not in (BACKGROUND, IGNORED)), "")
            label = label or (dataset.categories or [CATEGORY])[0]["name"]
        objects.append(annotation | {"category_id": dataset.class_id(label)})
    return objects


def _drawn(shape: dict[str, Any], height: int, width: int) -> rle.RLE:
    points = np.array(shape["points"], float)
    if _kind(shape) == "mask":  # A picture, placed at the first point.
        canvas, piece = Image.new("L", (width, height)), io.BytesIO(base64.b64decode(shape["mask"]))
        canvas.paste(Image.open(piece).convert("L"), (int(points[0, 0]), int(points[0, 1])))
        return rle.encode(np.asarray(canvas) > 0)
    if _kind(shape) == "circle":  # The centre, and a point on the rim.
        angles = np.radians(np.arange(0, 360, 2))
        radius = np.linalg.norm(points[1] - points[0])
        points = points[0] + radius * np.stack([np.cos(angles), np.sin(angles)], 1)
    return rle.from_segmentation([points.ravel().tolist()], height, width)
