"""COCO's run-length masks."""

import warnings
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

RLE = dict[str, Any]

PREDICTIONS_MARK = "model-labelled by mask2camouflage"  # In the "info" of files that we write.

# pycocotools 2.0.11 sets this off in NumPy 2 at every decode.
warnings.filterwarnings("ignore", "__array__ implementation", DeprecationWarning, "pycocotools")


def printable(rle: Any) -> RLE:
    counts = rle["counts"]
    return {
        "size": [int(side) for side in rle["size"]],
        "counts": counts if isinstance(counts, str) else counts.decode(),
    }


def encode(mask: np.ndarray) -> RLE:
    return printable(coco_mask.encode(np.asfortranarray(mask, np.uint8)))


def encode_part(part: np.ndarray, left: int, top: int, height: int, width: int) -> RLE:
    """Of a mask that is empty outside `part`. `encode` holds the GIL for every pixel of it."""
    columns = np.zeros((part.shape[1], part.shape[0] + 2), bool)
    columns[:, 1:-1] = part.T
    flat = columns.ravel()
    column, row = np.divmod(np.flatnonzero(flat[1:] != flat[:-1]), columns.shape[1])
    edges = (column + left) * height + row + top
    if len(part) == height:  # A run may go on from the foot of one column to the head of the next.
        edges, repeats = np.unique(edges, return_counts=True)
        edges = edges[repeats == 1]
    counts = np.diff(np.concatenate([[0], edges[edges < height * width], [height * width]]))
    runs: Any = {"size": [height, width], "counts": counts}
    return printable(coco_mask.frPyObjects(runs, height, width))


def decode(rle: Any) -> np.ndarray:
    return np.ascontiguousarray(coco_mask.decode(rle)).view(bool)


def from_segmentation(segmentation: Any, height: int, width: int) -> RLE:
    """Polygons in a frame of that size, or either form of RLE."""
    if isinstance(segmentation, dict):
        if not isinstance(segmentation["counts"], list):
            return printable(segmentation)
        height, width = segmentation["size"]
        if sum(segmentation["counts"]) != height * width:
            raise ValueError("its run lengths do not add up to its size")
        return printable(coco_mask.frPyObjects(segmentation, height, width))
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = [np.array(polygon, float).tolist() for polygon in polygons if len(polygon) >= 6]
    if not polygons:
        return encode(np.zeros((height, width), bool))
    if any(np.isnan(polygon).any() for polygon in polygons):
        raise ValueError("its polygon has a point that is no number")
    # pycocotools would allocate memory for every pixel along an edge.
    if not all(np.all(np.abs(polygon) < 100 * max(height, width)) for polygon in polygons):
        raise ValueError("its polygon lies far outside the photo")
    return printable(coco_mask.merge(coco_mask.frPyObjects(polygons, height, width)))


def union(rles: list[RLE], height: int, width: int) -> RLE:
    merged: Any = rles
    return printable(coco_mask.merge(merged)) if rles else encode(np.zeros((height, width), bool))


def geometry(rle: Any) -> dict[str, Any]:
    """The fields of a COCO annotation that follow from its mask."""
    return {
        "segmentation": rle,
        "area": int(coco_mask.area(rle)),
        "bbox": coco_mask.toBbox(rle).tolist(),
    }
