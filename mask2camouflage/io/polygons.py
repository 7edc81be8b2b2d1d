"""From a mask to polygons that draw back to it, with few points."""

from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

Polygon = list[float]  # COCO's x, y, x, y, ... Pixel (0, 0) is the square from 0 to 1.

WRONG_SHARE = 0.01  # Of the mask's pixels, how many may be drawn back wrongly.
_SEARCH_STEPS = 10
_FINEST_TOLERANCE = 0.2  # In pixels. Below this, an outline keeps every corner.
_FITTING_STEPS = 4

# A pixel's neighbours as (x, y), in the order in which cv2.findContours sweeps round it.
_NEIGHBOURS = np.array([(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)])
_DIRECTION = np.zeros((3, 3), int)
_DIRECTION[tuple(_NEIGHBOURS.T)] = range(8)


def mask_polygons(mask: np.ndarray) -> list[Polygon]:
    """One polygon for each piece of an H x W mask. Holes are filled: polygons cannot hold them.

    pycocotools draws them back with at most `WRONG_SHARE` of the pixels added or missing. That
    allowance is spent on having fewer points, and on leaving out specks.
    """
    pixels = np.ascontiguousarray(mask, bool).view(np.uint8)
    contours, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return []
    height, width = pixels.shape
    outlines = [_outline(contour[:, 0]) for contour in contours]

    def simplified(tolerance: float) -> list[Polygon]:
        corners = (_simplify(outline, tolerance) for outline in outlines)
        return [
            points.clip(0, (width, height)).round(1).ravel().tolist()
            for points in corners
            if len(points) >= 3
        ]

    def drawn(polygons: list[Polygon]) -> Any:
        return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))

    best = simplified(0)
    exact, allowed = drawn(best), WRONG_SHARE * np.count_nonzero(pixels)
    fine, coarse = _FINEST_TOLERANCE, max(map(len, outlines)) / 8 + 1
    for _ in range(_SEARCH_STEPS):
        tolerance = (fine * coarse) ** 0.5
        trial = simplified(tolerance)
        if trial and _difference(drawn(trial), exact) <= allowed:
            best, fine = min(trial, best, key=lambda all_: sum(map(len, all_))), tolerance
        else:
            coarse = tolerance
    return best


def _difference(first: Any, second: Any) -> int:
    either, both = (coco_mask.merge([first, second], intersect) for intersect in (False, True))
    return int(coco_mask.area(either)) - int(coco_mask.area(both))


def _outline(contour: np.ndarray) -> np.ndarray:
    """The middle of each outer side of a contour's pixels: their centres would lose a rim."""
    back, onward = (_DIRECTION[tuple((np.roll(contour, n, 0) - contour).T)] for n in (1, -1))
    # The sweep from the previous pixel to the next passes only background.
    turns = np.arange(1, 9)
    directions = (back[:, None] + turns) % 8
    passed = (turns <= (onward - back - 1)[:, None] % 8) | (len(contour) == 1)
    pixel, turn = np.nonzero(passed & (directions % 2 == 0))
    return np.asarray(contour[pixel] + 0.5 + _NEIGHBOURS[directions[pixel, turn]] / 2)


def _simplify(outline: np.ndarray, tolerance: float) -> np.ndarray:
    """Douglas-Peucker's corners, fitted to the outline unless they follow it exactly."""
    corners = cv2.approxPolyDP(outline.astype(np.float32), tolerance, True)[:, 0].astype(float)
    return _fitted(corners, outline) if tolerance and len(corners) >= 3 else corners


def _fitted(corners: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Corners on a curve put all error on one side of it. Least squares shares it out."""
    points, corners = outline @ (1, 1j), corners @ (1, 1j)
    ranked = np.sort(corners)
    starts = ranked[np.searchsorted(ranked[:-1], points)] == points  # A quicker `np.isin`.
    corners = points[starts]
    first = (np.cumsum(starts) - 1) % len(corners)  # Each point's edge runs from this corner.
    second = (first + 1) % len(corners)
    ends = np.concatenate([first, second])
    for _ in range(_FITTING_STEPS):
        edges = corners[second] - corners[first] + 1e-9
        position = (points - corners[first]) / edges  # Real along the edge, imaginary across it.
        along, away = position.real.clip(0, 1), 1j * position.imag * edges
        shares = np.concatenate([1 - along, along])
        pulls = shares * np.concatenate([away, away])
        across, down, weight = (np.bincount(ends, x) for x in (pulls.real, pulls.imag, shares))
        corners = corners + (across + 1j * down) / (1 + weight)
    return np.stack([corners.real, corners.imag], 1)
