"""The figures of a comparison: photos side by side, and precision against recall."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from ...data.dataset import foreground_of
from ...errors import InputError
from ...inference.drawing import Patch, paint
from ...io import rle
from ...io.files import portable_name
from ...io.photos import read_photo
from ..charts import Curve, curve_figure, new_figure
from ..metrics import MASK_AP
from ..truth import Truth
from .scoring import Scored, SetScores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PHOTOS_SHOWN = 6
_TILE_PIXELS = 480  # The width. It is enough for print, at the size that a paper gives a tile.
_TILE_INCHES, _TITLE_INCHES, _GAP_INCHES = 1.6, 0.3, 0.04
_TALLEST = 1.25  # A tile's height to its width.
_TILE_LETTERS = 24  # So many fit above a tile in the usual size of type.
_SAME_OBJECT = 0.5  # The IoU from which COCO can take a find as right.

Masks = Sequence[rle.RLE]


def chosen_photos(truths: Sequence[Truth], names: Sequence[str]) -> list[list[int]]:
    """For each set, those that are named: by the end of their path, with or without its suffix."""
    chosen: list[list[int]] = [[] for _ in truths]
    for name in names:
        end, before = f"/{portable_name(name).lstrip('/')}", sum(map(len, chosen))
        for own, truth in zip(chosen, truths, strict=True):
            paths = (portable_name(f"/{photo}") for photo in truth.photos)
            own += [
                number
                for number, path in enumerate(paths)
                if path.endswith(end) or path.rpartition(".")[0].endswith(end)
            ]
        if sum(map(len, chosen)) == before:
            raise InputError(f"{name}: no set has a photo of that name")
    return chosen


def most_different(qualities: Sequence[np.ndarray]) -> list[int]:
    """Where the best method is furthest from the worst. Of one method, its worst photos."""
    spread = np.ptp(qualities, axis=0) if len(qualities) > 1 else -qualities[0]
    return list(np.argsort(-spread, kind="stable")[:PHOTOS_SHOWN].tolist())


def _tile_size(record: Mapping[str, Any]) -> tuple[int, int]:
    scale = _TILE_PIXELS * min(1 / record["width"], _TALLEST / record["height"])
    return max(1, round(scale * record["width"])), max(1, round(scale * record["height"]))


def _shrunk(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    levels = picture * np.uint8(255) if picture.dtype == bool else picture
    return cv2.resize(levels, size, interpolation=cv2.INTER_AREA)


def _photo(truth: Truth, photo: int) -> np.ndarray | None:
    """The truth may be masks alone."""
    if not (truth.has_photos and truth.photos[photo].is_file()):
        return None
    return _shrunk(np.asarray(read_photo(truth.photos[photo])), _tile_size(truth.records[photo]))


def _found(scored: Scored, photo: int) -> Masks:
    finds = scored.instances.finds(photo) if scored.instances else []
    return [find["segmentation"] for find in finds]


def _map_row(truth: Truth, methods: Sequence[Scored], photo: int) -> list[np.ndarray | None]:
    """A method with only instances shows its finds together."""
    record = truth.records[photo]
    pictures = [rle.decode(foreground_of(record, record["annotations"]))]
    for scored in methods:
        if scored.maps and photo in scored.maps.files:
            levels = scored.maps.picture(photo)
            if levels.min() < levels.max():  # As it is scored.
                levels = cv2.normalize(levels, levels, 0, 255, cv2.NORM_MINMAX)
            pictures.append(levels)
        else:
            pictures.append(rle.decode(rle.union(list(_found(scored, photo)), *pictures[0].shape)))
    return [_photo(truth, photo), *(_shrunk(picture, _tile_size(record)) for picture in pictures)]


def _colours(masks: Any, true: Any) -> list[int]:
    """The first find of an object takes its colour, so that the eye can follow it along a row."""
    colours: list[int] = []
    for number, mask in enumerate(masks):
        ious = np.ravel(coco_mask.iou([mask], true, [False] * len(true)))
        own = int(ious.argmax()) if ious.max(initial=0) >= _SAME_OBJECT else None
        colours.append(len(true) + number if own is None or own in colours else own)
    return colours


def _instance_row(truth: Truth, methods: Sequence[Scored], photo: int) -> list[np.ndarray | None]:
    record, plain = truth.records[photo], _photo(truth, photo)
    size = _tile_size(record)
    ground = np.zeros((*size[::-1], 3), np.uint8) if plain is None else plain

    true = [item["segmentation"] for item in record["annotations"]]

    def drawn(masks: Masks) -> np.ndarray:
        canvas = ground.copy()
        patches = [Patch.of(_shrunk(rle.decode(mask), size) > 127) for mask in masks]
        paint(canvas, patches, colours=_colours(masks, true))
        return canvas

    return [plain, drawn(true), *(drawn(_found(scored, photo)) for scored in methods)]


def _side_by_side(
    truth: Truth,
    methods: Mapping[str, Scored],
    photos: Sequence[int],
    row_of: Callable[[Truth, Sequence[Scored], int], list[np.ndarray | None]],
) -> "Figure":
    rows = [row_of(truth, list(methods.values()), photo) for photo in photos]
    titles = ["Photo", "Truth", *methods]
    if all(row[0] is None for row in rows):
        titles, rows = titles[1:], [row[1:] for row in rows]
    heights = [_TILE_INCHES * _tile_size(truth.records[n])[1] / _TILE_PIXELS for n in photos]
    step = _TILE_INCHES + _GAP_INCHES
    top = sum(heights) + _GAP_INCHES * len(heights)
    figure = new_figure(step * len(titles) + _GAP_INCHES, top + _TITLE_INCHES)
    width, height = figure.get_size_inches()
    size = 9 * min(1, _TILE_LETTERS / max(map(len, titles)))
    for column, title in enumerate(titles):
        place = (_GAP_INCHES + column * step + _TILE_INCHES / 2) / width, (top + 0.08) / height
        figure.text(*place, title, ha="center", size=size, parse_math=False)
    for row, inches in zip(rows, heights, strict=True):
        for column, tile in enumerate(row):
            box = np.divide(
                (_GAP_INCHES + column * step, top - inches, _TILE_INCHES, inches),
                (width, height) * 2,
            )
            if tile is not None:
                axes = figure.add_axes(tuple(box))
                axes.set_axis_off()
                axes.imshow(tile, cmap="gray", vmin=0, vmax=255, interpolation="none")
        top -= inches + _GAP_INCHES
    return figure


def side_by_side(
    scores: SetScores, chosen: Sequence[int] | None
) -> dict[str, tuple["Figure", Sequence[int]]]:
    """Of maps and of instances, where there are any: the figure and its photos."""
    truth, figures = scores.truth, {}
    methods = {name: own for name, own in scores.methods.items() if own.maps or own.instances}
    if chosen is not None and not chosen:
        return {}
    if maps := [own.maps.per_photo()["S"] for own in methods.values() if own.maps]:
        photos = chosen or [truth.outlined[row] for row in most_different(maps)]
        figures["maps"] = _side_by_side(truth, methods, photos, _map_row), photos
    methods = {name: own for name, own in methods.items() if own.instances}
    if found := [own.instances.quality() for own in methods.values() if own.instances]:
        photos = chosen or most_different(found)
        figures["instances"] = _side_by_side(truth, methods, photos, _instance_row), photos
    return figures


def curves(scores: SetScores) -> "Figure | None":
    """A panel for the maps, and one for the instances at each of AP50's and AP75's IoU."""
    panels: dict[str, dict[str, Curve]] = {"maps": {}, "IoU 0.50": {}, "IoU 0.75": {}}
    for name, own in scores.methods.items():
        if own.maps and not scores.truth.empty.all():
            panels["maps"][name] = own.maps.curve
        if own.instances and set(MASK_AP) & set(scores.metrics) - set(own.withheld):
            for title, curve in own.instances.curves().items():
                panels.get(title, {})[name] = curve
    shown = {f"{scores.truth.heading}: {title}": own for title, own in panels.items() if own}
    return curve_figure(shown, list(scores.methods)) if shown else None
