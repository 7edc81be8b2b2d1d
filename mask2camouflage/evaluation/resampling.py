"""Scores on any selection of a set's photos.

A selection is a row of `counts`, which says how often each photo is taken: all once, only a
group's, or as a bootstrap draws them. A score that a selection does not define is NaN.
"""

from collections.abc import Collection
from typing import Protocol

import numpy as np


class Scores(Protocol):
    def on(self, counts: np.ndarray, metrics: Collection[str]) -> dict[str, np.ndarray]:
        """Those of `metrics` that these results have, each with a value for each selection."""


def mean_over(counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values` has a number or a curve for each photo."""
    sums = np.einsum("sp,p...->s...", counts, values)  # BLAS need not repeat its last bit.
    with np.errstate(invalid="ignore"):
        return np.asarray((sums.T / counts.sum(1)).T)


def on_all_photos(scores: Scores, photos: int, metrics: Collection[str]) -> dict[str, float]:
    """The metrics that are defined."""
    values = scores.on(np.ones((1, photos), int), metrics)
    return {name: float(value) for name, (value,) in values.items() if not np.isnan(value)}
