"""Adding one photo's outlines, runs and boxes to a data set, whichever tool drew them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import rle
from .alignment import align
from .dataset import Dataset, Problem, alignment_problems

BOX_ONLY = "an object with a box but no mask; the box counts neither as object nor as background"


def box_round(xs: Sequence[float], ys: Sequence[float]) -> dict[str, Any]:
    """The annotation of an object of which only these points are known."""
    return {"bbox": [min(xs), min(ys), max(1, max(xs) - min(xs)), max(1, max(ys) - min(ys))]}


def _mask(annotation: dict[str, Any], frame: tuple[int, int]) -> rle.RLE:
    if _has_mask(annotation):
        return rle.from_segmentation(annotation["segmentation"], *frame)
    if not annotation.get("bbox"):
        raise ValueError("it has no mask and no box")
    left, top, width, height = map(float, annotation["bbox"])
    right, bottom = left + width, top + height
    return rle.from_segmentation([[left, top, right, top, right, bottom, left, bottom]], *frame)


def _has_mask(annotation: dict[str, Any]) -> bool:
    return annotation.get("segmentation") not in (None, "", [], [[]], {})


def add_image(
    dataset: Dataset,
    image: dict[str, Any],
    file: Path,
    header: tuple[int, int, int],
    annotations: list[dict[str, Any]],
) -> None:
    """`image` and `annotations` are COCO's. If one is not valid, nothing is added."""
    frame = int(image.get("height") or header[0]), int(image.get("width") or header[1])
    problems, objects = set(), []
    for annotation in annotations:
        try:
            mask = _mask(annotation, frame)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{file}: annotation {annotation.get('id', '')} is not valid ({error})"
            ) from error
        alignment = align(tuple(mask["size"]), header, f"{file}, in its annotations")
        problems.update(alignment_problems(alignment, file))
        if alignment.resized or alignment.orientation != 1:
            mask = rle.encode(alignment.apply(rle.decode(mask)))
        if not rle.geometry(mask)["area"]:
            problems.add(Problem(str(file), "an annotation that covers no pixel, left out"))
            continue
        marks = {"iscrowd": int(annotation.get("iscrowd") or 0)}
        if annotation.get("box_only") or not _has_mask(annotation):
            problems.add(Problem(str(file), BOX_ONLY))
            marks = {"iscrowd": 1, "box_only": True}
        objects.append((int(annotation.get("category_id", 1)), mask, marks))
    for category, mask, marks in objects:
        dataset.add_annotation(image["id"], category, mask, **marks)
    dataset.problems += sorted(problems)
    dataset.images.append(
        {"id": image["id"], "file_name": str(file), "height": header[0], "width": header[1]}
        | ({"binary": True} if image.get("binary") is True else {})
    )
