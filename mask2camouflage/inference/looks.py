"""Where to look next in a photo, given what has been found so far.

A plan is a generator. It yields the windows that it wants looked at and is sent those looks, so
that the pipeline can put the looks of many photos into one batch. No choice here depends on the
user's threshold: a higher one only leaves out finds.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from .boxes import Box
from .finds import DUPLICATE_OVERLAP, LIKELY, Find, distinct, worthwhile
from .hints import Hint, strength_at
from .merging import Trust, merge_closer, merge_tiles, wider_looks_doubt, with_better_masks
from .postprocess import Look
from .windows import default_tiles, leading, quarters, second_window, tile_levels

Value = TypeVar("Value")
Plan = Generator[Sequence[Box], list[Look], Value]

# Objects' lengths, as shares of a look's: one that a strong hint makes plain, and one that is
# seen about as well as it can be.
PLAIN, DOMINANT = 0.15, 0.35

BEYOND_DOUBT = 0.94  # A second look adds only about 0.01 to a mask of this expected IoU.

WEAK_HINT = 2.9  # Half of the empty photos give a stronger one.
STRONG_HINT = 4.5  # Few empty photos give one, so each is followed.
TILES_PER_MISS = 4  # A search gives up weak hints after one miss for this many tiles.
# A tile's and the closer look's hints add up to this where an object is as likely as not, for
# photos of these areas. A larger photo has more places that happen to look like an animal.
PHOTO_AREAS, EVEN_ODDS = (6e6, 12e6), (9.8, 10.4)
ODDS_SCALE = 1.5
UNCHECKED = 0.45  # The weight of a tile's find that no closer look has seen: never a likely object.

SURROUNDINGS = 1.8  # A closer look's side, in lengths of its object.
LEAST_SHARE_OF_TILE = 0.4  # And its least side, as a tile may have seen only a part of the object.
CRAMPED = 0.7  # An object that fills more of a window's side gets a wider look.
WIDENING, MOST_WIDENINGS = 1.5, 3

FULL_LOOK = 0.6  # With this share of the queries taken, a look may have run out of them.
CROWD_LEVELS = 3
SMALLEST_WINDOW = 112  # Pixels. Enlarging fewer shows the network only blur.


class Findings(NamedTuple):
    finds: list[Find]
    crowded: bool = False
    foreground: np.ndarray | None = None  # If one look's holds for them.


@dataclass(frozen=True)
class Planner:
    second_look: float
    closer_looks: bool
    smallest: int
    queries: int
    scores_are_iou: bool

    def __call__(self, frame: Box) -> Plan[Findings]:
        levels = tile_levels(frame, self.smallest) if self.smallest else []
        (first,) = yield [frame]
        if not (levels or self.closer_looks or self.second_look):
            return Findings(first.finds, foreground=first.foreground)
        every_query, finds = first.finds, worthwhile(first.finds)
        if self.closer_looks and not self.smallest and not _is_settled(first, finds):
            levels = [tiles] if (tiles := default_tiles(frame)) else []
        first = first._replace(finds=finds)
        if levels or (self.closer_looks and self._is_full(first)):
            return (yield from self._search(first, levels))
        window = second_window(frame, finds, self.second_look)
        if window and not (self.scores_are_iou and _is_beyond_doubt(finds)):
            closer = yield from _second_look(frame, window)
            again = with_better_masks(worthwhile(closer.finds), finds)
            return Findings(distinct(merge_closer(finds, again, closer.window, wider_looks_doubt)))
        return Findings(every_query, foreground=first.foreground)

    def _is_full(self, look: Look) -> bool:
        """A network that is short of queries lumps objects together, so blobs count too."""
        objects = sum(find.presence >= LIKELY for find in look.finds)
        blobs = sum(hint.strength >= WEAK_HINT for hint in look.hints)
        return max(objects, blobs) >= max(2, FULL_LOOK * self.queries)

    def _search(self, first: Look, levels: list[list[Box]]) -> Plan[Findings]:
        """Tiles, then quarters of each look that is full, then a closer look at each hint."""
        frame, finds, looks = first.window, first.finds, [first]
        # What the first look took for an object is checked, however weak its hint.
        hints = first.hints + [Hint(STRONG_HINT, x.bounds) for x in finds if x.score >= LIKELY]
        for tiles in levels:
            looks = yield tiles
            finds = merge_tiles(finds, [find for look in looks for find in look.finds], crowd=False)
            hints += [hint for look in looks for hint in look.hints]
        misses, crowd = max(1, len(looks) // TILES_PER_MISS), False
        for _ in range(CROWD_LEVELS):
            full = [look.window for look in looks if self._is_full(look)]
            if not full or full[0].length < 2 * SMALLEST_WINDOW:
                break
            looks, crowd = (yield [tile for window in full for tile in quarters(window)]), True
            finds = merge_tiles(finds, [find for look in looks for find in look.finds], crowd)
            # A full look's hints are lumps of several objects.
            hints = [x for x in hints if not any(x.bounds & window == x.bounds for window in full)]
            hints += [hint for look in looks for hint in look.hints]
        if crowd:  # Where there are so many, a tile's word is enough for a whole object.
            finds = [replace(find, unchecked=find.cut) for find in finds]
        least = LEAST_SHARE_OF_TILE * looks[0].window.length
        finds = yield from _follow_hints(frame, finds, hints, least, misses, crowd)
        return Findings(finds, any(map(self._is_full, looks)))


def _is_settled(first: Look, finds: Sequence[Find]) -> bool:
    """Whether there are likely objects, and all are plain. Beside a small one, more may hide."""
    likely = [find.bounds for find in finds if find.score >= LIKELY]
    return bool(likely) and all(
        bounds.length >= DOMINANT * first.window.length
        or (
            bounds.length >= PLAIN * first.window.length
            and strength_at(bounds, first.hints) >= STRONG_HINT
        )
        for bounds in likely
    )


def _is_beyond_doubt(finds: Sequence[Find]) -> bool:
    return all(find.score >= BEYOND_DOUBT for find in leading(finds))


def _second_look(frame: Box, window: Box) -> Plan[Look]:
    """Once more and wider if it cuts an object, of which the first look then saw only a part."""
    (look,) = yield [window]
    if any(find.cut and find.score >= LIKELY for find in look.finds):
        (look,) = yield [frame.window(window, WIDENING * window.width, WIDENING * window.height)]
    return look


def _follow_hints(
    frame: Box, finds: list[Find], hints: list[Hint], least: float, misses: int, crowd: bool
) -> Plan[list[Find]]:
    """Looks closer at the strongest hints, until `misses` of them have come to nothing."""
    examined: list[Box] = []
    for strength, bounds in sorted(hints, reverse=True):
        if strength < (WEAK_HINT if misses > 0 else STRONG_HINT):
            break
        if any(bounds & window == bounds for window in examined) or _is_known(bounds, finds, crowd):
            continue
        # Tiles on both sides of a seam hint at parts of one object.
        for other in hints:
            if other.strength >= WEAK_HINT and (other.bounds & bounds).area:
                bounds |= other.bounds
        look, before = (yield from _zoom(frame, bounds, least)), finds
        examined.append(look.window)
        # In a crowd one more object is no surprise, so it needs no more proof than in any photo.
        trust = _in_full if crowd else _by_hints(frame, hints, look)
        finds = merge_closer(finds, worthwhile(look.finds), look.window, trust)
        misses -= not (crowd or any(x.score >= LIKELY for x in finds if x not in before))
    return distinct(find.weighted(UNCHECKED) if find.unchecked else find for find in finds)


def _is_known(bounds: Box, finds: Sequence[Find], crowd: bool) -> bool:
    """Whether a hint is only a part of an object that has been seen well."""
    return any(
        find.score >= LIKELY
        and not find.unchecked
        and (crowd or find.bounds.length >= DOMINANT * find.window.length)
        and (find.bounds & bounds).area > DUPLICATE_OVERLAP * bounds.area
        for find in finds
    )


def _zoom(frame: Box, target: Box, least: float) -> Plan[Look]:
    """Looks at `target`, and wider until its object is whole."""
    side = max(least, SMALLEST_WINDOW, SURROUNDINGS * target.length)
    for _ in range(MOST_WIDENINGS + 1):
        window = frame.window(target, side, side)
        (look,) = yield [window]
        aimed = [
            x for x in worthwhile(look.finds) if x.score >= LIKELY and (x.bounds & target).area
        ]
        cramped = aimed and (aimed[0].cut or aimed[0].bounds.length > CRAMPED * window.length)
        if not cramped or window == frame:
            break
        target |= aimed[0].bounds
        side = max(side * WIDENING, SURROUNDINGS * target.length)
    return look


def _in_full(find: Find, wider: Find | None) -> float:
    return 1.0


def _by_hints(frame: Box, earlier: Sequence[Hint], look: Look) -> Trust:
    """A search picks the most object-like places of a photo, so most that it picks are false."""
    even = float(np.interp(frame.area, PHOTO_AREAS, EVEN_ODDS))

    def trust(find: Find, _: Find | None) -> float:
        strength = strength_at(find.bounds, earlier) + strength_at(find.bounds, look.hints)
        return 1 / (1 + math.exp((even - strength) / ODDS_SCALE))

    return trust
