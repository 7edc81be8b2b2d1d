"""Where to look next in a photo, given what has been found so far.

A plan is a generator. It yields the windows that it wants looked at and is sent those looks, so
that the pipeline can put the looks of many photos into one batch. No choice here depends on the
user's threshold: a higher one only leaves out finds.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from .boxes import Box
from .finds import DUPLICATE_OVERLAP, LIKELY, Find, distinct, worthwhile
from .hints import Hint, strength_at
from .merging import Trust, merge_closer, merge_tiles, wider_looks_doubt
from .postprocess import Look
from .windows import default_tiles, quarters, second_window, tile_levels

Value = TypeVar("Value")
Plan = Generator[Sequence[Box], list[Look], Value]

# Objects' lengths, as shares of a look's: one that a strong hint makes plain, and one that is
# seen about as well as it can be.
PLAIN, DOMINANT = 0.15, 0.35

WEAK_HINT = 2.9  # Half of the empty photos give a stronger one.
STRONG_HINT = 4.5  # Few empty photos give one, so each is followed.
TILES_PER_MISS = 4  # A search gives up weak hints after one miss for this many tiles.
# A tile's and the closer look's hints add up to this where an object is as likely as not.
EVEN_ODDS, ODDS_SCALE = 8.0, 1.5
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


@dataclass(frozen=True)
class Planner:
    second_look: float
    closer_looks: bool
    smallest: int
    queries: int

    def __call__(self, frame: Box) -> Plan[Findings]:
        levels = tile_levels(frame, self.smallest) if self.smallest else []
        (first,) = yield [frame]
        if not (levels or self.closer_looks or self.second_look):
            return Findings(first.finds)
        finds = worthwhile(first.finds)
        if self.closer_looks and not self.smallest and not _is_settled(first, finds):
            levels = [tiles] if (tiles := default_tiles(frame)) else []
        last, hints = [first._replace(finds=finds)], list(first.hints)
        # What the first look took for an object is checked, however weak its hint.
        hints += [Hint(STRONG_HINT, find.bounds) for find in finds if find.score >= LIKELY]
        for tiles in levels:
            last = yield tiles
            finds = merge_tiles(finds, [find for look in last for find in look.finds], crowd=False)
            hints += [hint for look in last for hint in look.hints]
        if (levels or self.closer_looks) and (full := self._full(last)):
            return (yield from self._count_crowd(frame, finds, full))
        if levels:
            return Findings((yield from _follow_hints(frame, finds, hints, levels[-1])))
        if window := second_window(frame, finds, self.second_look):
            (closer,) = yield [window]
            return Findings(distinct(merge_closer(finds, closer.finds, window, wider_looks_doubt)))
        return Findings(first.finds)

    def _full(self, looks: Sequence[Look]) -> list[Box]:
        least = max(2, FULL_LOOK * self.queries)
        return [x.window for x in looks if sum(f.presence >= LIKELY for f in x.finds) >= least]

    def _count_crowd(self, frame: Box, finds: list[Find], full: list[Box]) -> Plan[Findings]:
        """Quarters each full look until none is full, then looks again across the seams."""
        for _ in range(CROWD_LEVELS):
            if not full or min(window.length for window in full) < 2 * SMALLEST_WINDOW:
                break
            looks = yield [tile for window in full for tile in quarters(window)]
            finds = merge_tiles(finds, [find for look in looks for find in look.finds], crowd=True)
            full = self._full(looks)
        for piece in [find for find in finds if find.cut and find.score >= LIKELY]:
            if piece in finds:  # No earlier look has mended it.
                least = LEAST_SHARE_OF_TILE * piece.window.length
                finds, _ = yield from _zoom(frame, finds, piece.bounds, least, [])
        return Findings(distinct(finds), bool(full))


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


def _follow_hints(
    frame: Box, finds: list[Find], hints: list[Hint], tiles: list[Box]
) -> Plan[list[Find]]:
    """Looks closer at the strongest hints, until they stop paying."""
    misses, least = max(1, len(tiles) // TILES_PER_MISS), LEAST_SHARE_OF_TILE * tiles[0].length
    examined: list[Box] = []
    for strength, bounds in sorted(hints, reverse=True):
        if strength < (WEAK_HINT if misses > 0 else STRONG_HINT):
            break
        # Tiles on both sides of a seam hint at parts of one object.
        for other in hints:
            if other.strength >= WEAK_HINT and (other.bounds & bounds).area:
                bounds |= other.bounds
        if any(bounds & window == bounds for window in examined) or _is_known(bounds, finds):
            continue
        before = finds
        finds, window = yield from _zoom(frame, finds, bounds, least, hints)
        examined.append(window)
        misses -= not any(x.score >= LIKELY for x in finds if x not in before)
    return distinct(find.weighted(UNCHECKED) if find.unchecked else find for find in finds)


def _is_known(bounds: Box, finds: Sequence[Find]) -> bool:
    """Whether a hint is only a part of an object that has been seen well."""
    return any(
        find.score >= LIKELY
        and not find.unchecked
        and find.bounds.length >= DOMINANT * find.window.length
        and (find.bounds & bounds).area > DUPLICATE_OVERLAP * bounds.area
        for find in finds
    )


def _zoom(
    frame: Box, finds: list[Find], target: Box, least: float, hints: Sequence[Hint]
) -> Plan[tuple[list[Find], Box]]:
    """Looks at `target`, and wider until its object is whole. Gives the finds and the window."""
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
    trust = _by_hints(hints, look) if hints else _in_full
    return merge_closer(finds, worthwhile(look.finds), window, trust), window


def _in_full(find: Find, wider: Find | None) -> float:
    return 1.0


def _by_hints(earlier: Sequence[Hint], look: Look) -> Trust:
    """A search picks the most object-like places of a photo, so most that it picks are false."""

    def trust(find: Find, _: Find | None) -> float:
        strength = strength_at(find.bounds, earlier) + strength_at(find.bounds, look.hints)
        return 1 / (1 + math.exp((EVEN_ODDS - strength) / ODDS_SCALE))

    return trust
