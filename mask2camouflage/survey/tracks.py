"""Linking a clip's finds into tracks, so that one animal counts once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .bundles import Spot, StoredFrame

CONFIDENT = 0.3  # Fainter finds may carry a track on, but never take one from a confident find.
LONGEST_GAP = 3.0  # Seconds for which an animal may be hidden,
MISSED_FRAMES = 2  # or sampled frames, if they last longer.
REACH = 0.75  # How far a find may lie from where it is expected, in the diagonals of its box,
DRIFT = 2.0  # and how much more for each second since it was seen.
FAINT_REACH = 0.5  # The same for faint finds, which are everywhere, so time adds nothing.
SMOOTHING = 0.5  # The last step's share in the velocity; outlines flicker.
SIZE_WEIGHT = 0.5  # What a change of size by a factor of e costs, against a diagonal's distance.
_BARRED = 1e6


@dataclass
class _Track:
    number: int
    spot: Spot
    seen: float
    confident: bool
    velocity: np.ndarray | None = None

    def cost(self, spot: Spot, seconds: float) -> float:
        elapsed = seconds - self.seen
        sizes = [math.hypot(*one.box[2:]) for one in (self.spot, spot)]
        moved = np.subtract(spot.centre, self.spot.centre)
        # It may have gone on, or stopped; going on is likelier, which tells crossing animals apart.
        onward = moved if self.velocity is None else moved - self.velocity * elapsed
        on, stopped = (math.hypot(*miss) / max(sizes) for miss in (onward, moved))
        sure = self.confident and spot.score >= CONFIDENT
        if min(on, stopped) > (REACH + DRIFT * elapsed if sure else FAINT_REACH):
            return _BARRED
        return on + SIZE_WEIGHT * abs(math.log(sizes[0] / sizes[1]))

    def extend(self, spot: Spot, seconds: float) -> None:
        step = np.subtract(spot.centre, self.spot.centre) / max(seconds - self.seen, 1e-3)
        self.velocity = (
            step if self.velocity is None else SMOOTHING * step + (1 - SMOOTHING) * self.velocity
        )
        self.spot, self.seen = spot, seconds
        self.confident |= spot.score >= CONFIDENT


def link(frames: Sequence[StoredFrame]) -> list[list[int]]:
    """A track's number for each spot of each frame. As in ByteTrack, confident finds go first."""
    from scipy.optimize import linear_sum_assignment  # It would double every command's start.

    steps = [later.seconds - earlier.seconds for earlier, later in pairwise(frames)]
    patience = max(LONGEST_GAP, (MISSED_FRAMES + 1.5) * float(np.median(steps or [0])))
    alive: list[_Track] = []
    numbers, count, previous = [], 0, 0.0
    for seconds, spots in frames:
        # A pause in the recording is no time for which an animal was missed.
        alive = [t for t in alive if seconds - t.seen <= patience or t.seen == previous]
        given: dict[int, int] = {}
        for sure_spot, sure_track in ((True, True), (True, False), (False, True), (False, False)):
            rows = [
                index
                for index, spot in enumerate(spots)
                if index not in given and (spot.score >= CONFIDENT) == sure_spot
            ]
            free = [
                t for t in alive if t.number not in given.values() and t.confident == sure_track
            ]
            if not (rows and free):
                continue
            costs = np.array([[track.cost(spots[row], seconds) for track in free] for row in rows])
            for row, column in zip(*linear_sum_assignment(costs), strict=True):
                if costs[row, column] < _BARRED:
                    free[column].extend(spots[rows[row]], seconds)
                    given[rows[row]] = free[column].number
        for index, spot in enumerate(spots):
            if index not in given:
                alive.append(_Track(count, spot, seconds, spot.score >= CONFIDENT))
                given[index], count = count, count + 1
        numbers.append([given[index] for index in range(len(spots))])
        previous = seconds
    return numbers


def name_tracks(
    frames: dict[int, StoredFrame], names: Sequence[Sequence[str]]
) -> list[tuple[float, str, bool]]:
    """Number the spots of `frames` by track, best first. Returns `Outcome.objects`.

    A track has its best find's score and class.
    """
    linked = link(list(frames.values()))
    best: dict[int, tuple[float, str]] = {}
    for frame, numbers, classes in zip(frames.values(), linked, names, strict=True):
        for spot, number, name in zip(frame.spots, numbers, classes, strict=True):
            best[number] = max(best.get(number, (0.0, "")), (spot.score, name))
    order = sorted(best, key=lambda number: -best[number][0])
    ranks = {number: rank for rank, number in enumerate(order)}
    for frame, numbers in zip(frames.values(), linked, strict=True):
        frame.spots[:] = [
            spot._replace(number=ranks[number])
            for spot, number in zip(frame.spots, numbers, strict=True)
        ]
    return [(*best[number], False) for number in order]
