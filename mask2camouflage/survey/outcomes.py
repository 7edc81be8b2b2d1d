"""From the Predictor's results to what the record keeps."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from ..inference.finds import DUPLICATE_OVERLAP
from ..inference.result import Result, foreground_bytes
from ..io import rle
from ..io.capture import read_capture
from .bundles import FOREGROUND, PREVIEW, BundleWriter, jpeg_preview, measured, writing_bundle
from .entries import Outcome


def _repeats(masks: Any) -> list[bool]:
    """Which masks the Predictor drops above a threshold of 0, so that one can be set later."""
    inside = np.asarray(coco_mask.iou(masks, masks, [True] * len(masks)))
    repeats: list[bool] = []
    for index in range(len(masks)):
        better = np.flatnonzero(np.logical_not(repeats))
        shares = np.maximum(inside[index, better], inside[better, index])
        repeats.append(bool((shares > DUPLICATE_OVERLAP).any()))
    return repeats


def add_result(
    bundle: BundleWriter, number: int, seconds: float, result: Result
) -> tuple[Sequence[rle.RLE], bytes]:
    """Returns its masks and its preview."""
    found = [
        measured(m, float(score)) for m, score in zip(result.masks, result.scores, strict=True)
    ]
    preview = jpeg_preview(result.photo)
    bundle.add(number, seconds, found)
    bundle.add_picture(number, PREVIEW, preview)
    _, png = cv2.imencode(".png", foreground_bytes(result.foreground))
    bundle.add_picture(number, FOREGROUND, png.tobytes())
    return [mask for _, mask in found], preview


def photo_outcome(home: Path, source: Path, result: Result, settings: Outcome) -> Outcome:
    with writing_bundle(home) as bundle:
        masks, preview = add_result(bundle, 0, 0.0, result)
    repeats = [False] * len(masks) if settings.floor else _repeats(masks)
    small = cv2.imdecode(np.frombuffer(preview, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_8)
    # All black frames look alike, whichever card they come from.
    blank = small is None or small.min() == small.max()
    look = hashlib.sha256(preview + repr(result.photo.size).encode()).hexdigest()[:16]
    return settings._replace(
        bundle=bundle.name,
        objects=list(zip(result.scores.tolist(), result.names, repeats, strict=True)),
        crowded=bool(result.crowded),
        width=result.photo.width,
        height=result.photo.height,
        look="" if blank else look,
        **read_capture(source)._asdict(),
    )
