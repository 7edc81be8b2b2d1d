"""One list of finds from looks that overlap."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from .boxes import Box
from .finds import DUPLICATE_OVERLAP, FAINTEST, LIKELY, Find, distinct

EDGE = 0.015  # A mask this near to a look's edge, as a share of its side, may go on beyond.
SAME_OBJECT = 0.5  # Looks at one object differ more than one look's repeats of it do.
EXPLAINED = 0.6  # The share of a wide find that tiles' finds must cover to take its place.
SEEN_WHOLE = 0.9  # The share of a find that must lie in a window for that look to judge it.
BETTER_MASK = 0.2  # In quality. Within this, the closer look's finer pixels win.
LOST = 0.5  # A closer look that is less sure of an object by this factor has lost it.

# How far to believe a closer look's find, given the wider look's find of the same object.
Trust = Callable[[Find, Find | None], float]


def with_cuts_marked(finds: Sequence[Find], frame: Box) -> list[Find]:
    def is_cut(find: Find) -> bool:
        sides = (find.window.width, find.window.height) * 2
        return any(
            edge != limit and abs(bound - edge) < EDGE * side
            for bound, edge, limit, side in zip(find.bounds, find.window, frame, sides, strict=True)
        )

    return [replace(find, cut=is_cut(find)) for find in finds]


def _rivals(find: Find, others: Sequence[Find]) -> list[Find]:
    """Those that are not much fainter, and so may speak for the same object."""
    return [other for other in others if other.score >= find.score / 2]


def _lies_in_any(find: Find, others: Sequence[Find]) -> bool:
    return any(find.shared_area(x) > DUPLICATE_OVERLAP * find.area for x in _rivals(find, others))


def _named_by(find: Find, wider: Find | None) -> Find:
    """A model learns its classes in their surroundings, of which the wider look saw more."""
    if wider is None or wider.presence < LIKELY:
        return find
    return replace(find, likelihoods=wider.likelihoods * (find.presence / wider.presence))


def _same_object(find: Find, others: Sequence[Find]) -> Find | None:
    same = (other for other in others if find.overlap(other) > SAME_OBJECT)
    return max(same, key=lambda other: other.presence, default=None)


def merge_tiles(wide: Sequence[Find], tiled: Sequence[Find], crowd: bool) -> list[Find]:
    """The finds of wider looks and of tiles. In a `crowd`, a wide find may be several objects."""
    whole = distinct(find for find in tiled if not find.cut)
    pieces = [find for find in tiled if find.cut and not _lies_in_any(find, whole)]
    # Tiles see a large object only in pieces, which are no reason to give up the whole.
    closer = distinct(whole + pieces) if crowd else whole
    kept = [
        find
        for find in wide
        if sum(map(find.shared_area, _rivals(find, closer))) < EXPLAINED * find.area
    ]
    added = [
        replace(find if crowd else _named_by(find, _same_object(find, wide)), unchecked=True)
        for find in whole + pieces
        if not _lies_in_any(find, kept)
    ]
    return sorted(kept + added, key=lambda find: -find.score)


def wider_looks_doubt(find: Find, wider: Find | None) -> float:
    """Anything looks like something from close by, so the two looks' beliefs are averaged."""
    return min(1, max(FAINTEST, wider.presence if wider else 0) / find.presence) ** 0.5


def with_better_masks(closer: Sequence[Find], wide: Sequence[Find]) -> list[Find]:
    """A closer look's finds, but with the wider look's mask where that is clearly the better."""

    def better(find: Find) -> Find:
        wider = _same_object(find, wide)
        if wider is None or wider.quality < find.quality + BETTER_MASK:
            return find
        return replace(wider, likelihoods=find.likelihoods)

    return list(map(better, closer))


def merge_closer(
    earlier: Sequence[Find], closer: Sequence[Find], window: Box, trust: Trust
) -> list[Find]:
    """A closer look redraws and rescores what lies in its window, and leaves the rest alone."""
    seen = [find for find in earlier if find.area_within(window) >= SEEN_WHOLE * find.area]
    beyond = [find for find in earlier if find not in seen]
    whole_beyond = [find for find in beyond if not find.cut]
    merged = []
    for find in closer:
        # It may have seen a part of something that another look saw all of.
        if not _lies_in_any(find, [x for x in whole_beyond if find.cut or not x.unchecked]):
            wider = _same_object(find, earlier)
            merged.append(_named_by(find, wider).weighted(trust(find, wider)))
    for find in seen:
        again = _same_object(find, closer)
        if (share := (again.presence if again else 0) / find.presence) < LOST:
            # The closer look has no better mask to offer, only doubt.
            merged.append(replace(find, cut=False).weighted(max(FAINTEST, share) ** 0.5))
    merged += [find for find in beyond if not (find.cut and _lies_in_any(find, merged))]
    return sorted(merged, key=lambda find: -find.score)
