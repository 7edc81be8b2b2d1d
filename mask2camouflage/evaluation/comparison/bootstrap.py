"""Paired bootstrap intervals: every method is scored on the same draws of photos."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from ..cores import on_all_cores
from ..resampling import Scores

CONFIDENCE = 95
_TAIL = (100 - CONFIDENCE) / 2
FEWEST_PHOTOS = 10  # Draws from fewer vary far less than new photos would.
_AT_ONCE = 50  # Draws, which each take a number for every photo.


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def resampled(
    methods: Mapping[str, Scores], photos: np.ndarray, metrics: Collection[str], draws: int
) -> dict[tuple[str, str], np.ndarray]:
    """By method and metric, the score on each draw from the `photos` that are marked.

    The draws are the same in every run, so a table can be made again.
    """
    members = np.flatnonzero(photos)

    def score(first: int) -> dict[tuple[str, str], np.ndarray]:
        shape = min(_AT_ONCE, draws - first), len(members)
        drawn = members[np.random.default_rng(first).integers(len(members), size=shape)]
        counts = np.array([np.bincount(row, minlength=len(photos)) for row in drawn])
        return {
            (name, metric): values
            for name, scores in methods.items()
            for metric, values in scores.on(counts, metrics).items()
        }

    parts = on_all_cores(score, range(0, draws, _AT_ONCE), "resampling")
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def interval(values: np.ndarray) -> Interval | None:
    """The middle of the draws on which the score is defined."""
    defined = values[~np.isnan(values)]
    return (
        Interval(*np.percentile(defined, [_TAIL, 100 - _TAIL]).tolist()) if len(defined) else None
    )


def share_interval(drawn: Interval | None, photos: int) -> Interval | None:
    """If none or all of the photos count, so do they in every draw. Clopper and Pearson's then."""
    reach = 100 * (1 - (_TAIL / 100) ** (1 / photos))
    exact = {Interval(0, 0): Interval(0, reach), Interval(100, 100): Interval(100 - reach, 100)}
    return exact.get(drawn, drawn) if drawn else None
