"""The windows that closer looks take in: tiles over a photo, and the surroundings of a find."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import or_

from ..errors import InputError
from .boxes import Box
from .finds import FAINTEST, Find

MOST_STRETCH = 2.0  # Photos up to 16:9 fill the square, as in training. Longer ones are panoramas.
USUAL_STRETCH = 1.5  # That of a 3:2 photo, which is what the network knows best.

LARGE = 1400  # Pixels, three times the network's input. A shorter photo hides little from one look.
DEFAULT_TILE = 750  # Pixels. Shorter tiles find little more in a photo of ordinary sharpness.
DEFAULT_GRID = (3, 2)  # At most, so that an empty photo of any size takes about eight looks.
DEFAULT_OVERLAP = 0.08  # A tile need only hint at an object, which a part of it can do.
MOST_PANORAMA_TILES = 16  # Before their overlap.
SHORTEST_PANORAMA_TILE = 448  # Pixels. The network takes this many in as they are.
WIDE_OVERLAP = 0.25

TILE_IN_OBJECTS = 6  # The network still notices an object that is a sixth of a tile long.
LEVEL_STEP = 3  # Each level of tiles is at most this many times shorter than the last.
MOST_TILES = 2000

NARROWEST = 0.3  # The second look's least side, as a share of the photo's.
# Its side in extents of its objects, plus a share of the photo: a leg may have been missed.
SECOND_LOOK_SCALE, SECOND_LOOK_MARGIN = 1.4, 0.1


def default_tiles(frame: Box) -> list[Box]:
    """None, if one look serves a photo of that size and shape."""
    short = min(frame.width, frame.height)
    if frame.length > max(MOST_STRETCH * short, SHORTEST_PANORAMA_TILE):
        side = max(
            USUAL_STRETCH * short, frame.length / MOST_PANORAMA_TILES, SHORTEST_PANORAMA_TILE
        )
        return frame.tiles(*frame.grid(side, WIDE_OVERLAP), WIDE_OVERLAP)
    if frame.length < LARGE:
        return []
    most = DEFAULT_GRID if frame.width > frame.height else DEFAULT_GRID[::-1]
    columns, rows = map(min, frame.grid(DEFAULT_TILE, DEFAULT_OVERLAP), most)
    return frame.tiles(columns, rows, DEFAULT_OVERLAP)


def tile_levels(frame: Box, smallest: int) -> list[list[Box]]:
    """Tiles from large to small, so that an object of any length from `smallest` suits a level."""
    zoom = frame.length / (smallest * TILE_IN_OBJECTS)
    count = math.ceil(math.log(zoom, LEVEL_STEP))
    overlap = 1 / TILE_IN_OBJECTS
    grids = [frame.grid(frame.length / zoom ** (n / count), overlap) for n in range(1, count + 1)]
    if (total := sum(map(math.prod, grids))) > MOST_TILES:
        raise InputError(
            f"searching {frame.width} x {frame.height} pixels for objects {smallest} long takes "
            f"{total} looks, and the limit is {MOST_TILES}. State a longer smallest object"
        )
    return [frame.tiles(*grid, overlap) for grid in grids]


def quarters(window: Box) -> list[Box]:
    return window.tiles(2, 2, WIDE_OVERLAP)


def leading(finds: Sequence[Find]) -> list[Find]:
    """Those that are at least half as likely to be an object as the likeliest."""
    least = max([FAINTEST, *(find.presence / 2 for find in finds)])
    return [find for find in finds if find.presence >= least]


def second_window(frame: Box, finds: Sequence[Find], largest: float) -> Box | None:
    """A window around all likely objects, if it is at most the `largest` share of the photo."""
    if not (likely := [find.bounds for find in leading(finds)]):
        return None
    bounds = reduce(or_, likely)
    width, height = (
        min(1, max(NARROWEST, SECOND_LOOK_SCALE * share + SECOND_LOOK_MARGIN))
        for share in (bounds.width / frame.width, bounds.height / frame.height)
    )
    width, height = max(width, height / USUAL_STRETCH), max(height, width / USUAL_STRETCH)
    if width * height > largest:
        return None
    return frame.window(bounds, width * frame.width, height * frame.height)
