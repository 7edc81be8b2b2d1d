"""S-measure, weighted F, MAE, E and F, with the values that PySODMetrics gives.

A map has 256 levels, so all but the weighted F follow from how many pixels of the object and of
the background have each level.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from .metrics import BINARY
from .weighted_f import EPS, WeightedF

LEVELS = 256
_BETA_SQUARED = 0.3  # The field's F weighs precision above recall.
_TRUE_VALUES = np.array([[0.0], [1.0]])  # Of a histogram's two rows: background and object.


def summarise(means: Mapping[str, Any]) -> dict[str, Any]:
    """The metrics, from the means over photos. A curve's thresholds are its last axis."""
    values = dict(means)
    for curve in "EF":
        values |= {f"mean{curve}": means[curve].mean(-1), f"max{curve}": means[curve].max(-1)}
    return {name: values[name] for name in BINARY}


@dataclass
class BinaryScores:
    """Sums over photos. Adding two gives the scores of both sets together.

    "E", "F", "precision" and "recall" are curves from threshold 255 to 0.
    """

    count: int = 0
    sums: dict[str, Any] = field(default_factory=dict)

    def __add__(self, other: "BinaryScores") -> "BinaryScores":
        names = self.sums | other.sums
        sums = {name: self.sums.get(name, 0) + other.sums.get(name, 0) for name in names}
        return BinaryScores(self.count + other.count, sums)

    def summary(self) -> dict[str, float]:
        means = {name: total / self.count for name, total in self.sums.items()}
        return {name: float(value) for name, value in summarise(means).items()}


class MapScorer:
    """Scores 8-bit maps against one boolean truth. What depends on that alone is done once."""

    def __init__(self, truth: np.ndarray) -> None:
        truth = np.ascontiguousarray(truth)
        self.first_bins = truth * np.uint16(LEVELS)
        self.weighted_f = WeightedF(truth) if truth.any() else None
        self.quadrants = _quadrants(truth)

    def __call__(self, prediction: np.ndarray) -> BinaryScores:
        bins = self.first_bins + prediction
        # Quadrant, truth, level.
        parts = np.reshape(
            [np.bincount(bins[part].ravel(), minlength=2 * LEVELS) for part in self.quadrants],
            (-1, 2, LEVELS),
        )
        histogram = parts.sum(0)
        values = _stretched_levels(histogram)
        foreground = cv2.LUT(prediction, values)
        # Means are taken over the pixels, as PySODMetrics takes them: on an even area, their last
        # bit decides a threshold or a branch.
        mean = foreground.mean()
        if histogram.any(axis=1).all():
            means = np.array([foreground[part].mean() for part in self.quadrants])
            structure = (_object_score(histogram, values) + _region_score(parts, values, means)) / 2
        else:
            structure = mean if histogram[1].any() else 1 - mean
        outside = (histogram[0] * values).sum()
        sums = {
            "S": max(0, structure),
            "wF": self.weighted_f(foreground, outside) if self.weighted_f else 0.0,
            "MAE": (histogram * np.abs(values - _TRUE_VALUES)).sum() / prediction.size,
        }
        return BinaryScores(1, sums | _thresholded(histogram, values, min(2 * mean, 1)))


def score_map(prediction: np.ndarray, truth: np.ndarray) -> BinaryScores:
    """One 8-bit map, which is stretched to [0, 1], against boolean truth of its size."""
    return MapScorer(truth)(prediction)


def _stretched_levels(histogram: np.ndarray) -> np.ndarray:
    values = np.arange(LEVELS) / (LEVELS - 1)
    low, high = values[histogram.any(axis=0)][[0, -1]]
    return values if low == high else ((values - low) / (high - low)).clip(0, 1)


def _quadrants(truth: np.ndarray) -> list[tuple[slice, slice]]:
    """Around the object's centroid. An empty one is left out: it has no weight, and no score."""
    halves = []
    for axis in (1, 0):
        mass = truth.view(np.uint8).sum(axis, np.uint32)
        cut = round(mass @ np.arange(len(mass)) / max(1, mass.sum())) + 1
        halves.append([slice(cut), slice(cut, None)] if cut < len(mass) else [slice(None)])
    return [(rows, columns) for rows in halves[0] for columns in halves[1]]


def _object_score(histogram: np.ndarray, values: np.ndarray) -> float:
    """S's object-aware half (Fan et al., ICCV 2017)."""
    rightness, sizes = np.stack([1 - values, values]), histogram.sum(1)
    mean = (histogram * rightness).sum(1) / sizes
    variance = (histogram * (rightness - mean[:, None]) ** 2).sum(1) / np.maximum(sizes - 1, 1)
    return float(np.average(2 * mean / (mean**2 + 1 + np.sqrt(variance) + EPS), weights=sizes))


def _region_score(parts: np.ndarray, values: np.ndarray, means: np.ndarray) -> float:
    """S's region-aware half: each quadrant's structural similarity, weighted by its size."""
    sizes = parts.sum((1, 2))
    true_means = parts[:, 1].sum(1) / sizes
    x, y = values - means[:, None, None], _TRUE_VALUES - true_means[:, None, None]
    covariance, variances = (
        (parts * term).sum((1, 2)) / (sizes - 1 + EPS) for term in (x * y, x**2 + y**2)
    )
    above, below = 4 * means * true_means * covariance, (means**2 + true_means**2) * variances
    return float(np.average(np.where(above != 0, above / (below + EPS), below == 0), weights=sizes))


def _thresholded(histogram: np.ndarray, values: np.ndarray, adaptive: float) -> dict[str, Any]:
    """E and F at each of the 256 thresholds, and at the adaptive one."""
    truncated = (values * (LEVELS - 1)).astype(np.uint8)
    lowest = np.append(
        np.searchsorted(truncated, np.arange(LEVELS)[::-1]), np.searchsorted(values, adaptive)
    )
    sizes = histogram.sum(1, keepdims=True)
    marked = np.hstack([sizes, sizes - histogram.cumsum(1)])[:, lowest]  # Truth, threshold.
    precision, recall = marked[1] / np.maximum(marked.sum(0), 1), marked[1] / max(sizes[1, 0], 1)
    product = (1 + _BETA_SQUARED) * precision * recall
    f = product / np.where(product == 0, 1, _BETA_SQUARED * precision + recall)
    e = _enhanced_alignment(marked, sizes)
    curves = {"E": e[:-1], "F": f[:-1], "precision": precision[:-1], "recall": recall[:-1]}
    return curves | {"adpE": e[-1], "adpF": f[-1]}


def _enhanced_alignment(marked: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The E-measure (Fan et al., IJCAI 2018). A pixel is one of four kinds, so kinds are summed."""
    kinds, size = np.stack([sizes - marked, marked]), sizes.sum()  # Prediction, truth, threshold.
    if sizes.all():
        x = _TRUE_VALUES[..., None] - marked.sum(0) / size
        y = _TRUE_VALUES - sizes[1] / size
        total = (kinds * (2 * x * y / (x**2 + y**2 + EPS) + 1) ** 2 / 4).sum((0, 1))
    else:
        total = kinds[0, 0] + kinds[1, 1]
    return np.asarray(total / max(size - 1, 1))
