"""From the Predictor's results to what the record keeps."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from ..inference.finds import DUPLICATE_OVERLAP
from ..inference.result import Result, foreground_bytes
from ..io import rle
from ..io.pixels import as_array
from .bundles import FOREGROUND, PREVIEW, PREVIEW_SIDE, FreshBundle, Spot, jpeg_preview, measured
from .entries import Outcome
from .likeness import look_of


class Encoded(NamedTuple):
    """A photo's or a frame's result, as a bundle takes it."""

    found: list[tuple[Spot, rle.RLE]]
    pictures: dict[str, bytes]
    pixels: np.ndarray  # What the preview was made from.


class Kept(NamedTuple):
    outcome: Outcome
    bundle: FreshBundle
    photo: Callable[[], np.ndarray]  # At full size, to draw on.


def _repeats(masks: Any) -> list[bool]:
    """Which masks the Predictor drops above a threshold of 0, so that one can be set later."""
    inside = np.asarray(coco_mask.iou(masks, masks, [True] * len(masks)))
    repeats: list[bool] = []
    for index in range(len(masks)):
        better = np.flatnonzero(np.logical_not(repeats))
        shares = np.maximum(inside[index, better], inside[better, index])
        repeats.append(bool((shares > DUPLICATE_OVERLAP).any()))
    return repeats


def encoded(result: Result) -> Encoded:
    found = [
        measured(m, float(score)) for m, score in zip(result.masks, result.scores, strict=True)
    ]
    # `result.foreground` would keep its four bytes a pixel until the pictures are drawn.
    _, png = cv2.imencode(".png", foreground_bytes(result.paint_foreground()))
    pixels = as_array(result.preview(PREVIEW_SIDE))
    return Encoded(found, {PREVIEW: jpeg_preview(pixels), FOREGROUND: png.tobytes()}, pixels)


def keep_photo(home: Path, result: Result, settings: Outcome) -> Kept:
    found, pictures, pixels = encoded(result)
    bundle = FreshBundle(home, result.masks, found, pictures)
    repeats = [False] * len(found) if settings.floor else _repeats(bundle.masks(0))
    size, reduced = pixels.shape[1::-1], result.source.reduced
    outcome = settings._replace(
        bundle=bundle.name,
        objects=list(zip(result.scores.tolist(), result.names, repeats, strict=True)),
        crowded=bool(result.crowded),
        width=result.size[0],
        height=result.size[1],
        look=look_of(
            pixels if size == reduced.size else as_array(reduced), result.source.reduction
        ),
    )
    return Kept(outcome, bundle, lambda: pixels if size == result.size else as_array(result.photo))
