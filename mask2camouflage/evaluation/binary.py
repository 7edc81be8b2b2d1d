"""S-measure, weighted F, MAE, E and F on PySODMetrics, in constant memory."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import require

NAMES = ("S", "wF", "MAE", "adpE", "meanE", "maxE", "adpF", "meanF", "maxF")


@dataclass
class BinaryScores:
    """Sums over photos. Adding two gives the scores of both sets together."""

    count: int = 0
    sums: dict[str, Any] = field(default_factory=dict)

    def __add__(self, other: "BinaryScores") -> "BinaryScores":
        names = self.sums | other.sums
        sums = {name: self.sums.get(name, 0) + other.sums.get(name, 0) for name in names}
        return BinaryScores(self.count + other.count, sums)

    def mean(self, name: str) -> Any:
        """A number, or for "E", "F", "precision" and "recall" a curve from threshold 255 to 0."""
        return self.sums[name] / self.count

    def summary(self) -> dict[str, float]:
        values = {name: self.mean(name) for name in NAMES if name in self.sums}
        for curve in "EF":
            values |= {
                f"mean{curve}": self.mean(curve).mean(),
                f"max{curve}": self.mean(curve).max(),
            }
        return {name: float(values[name]) for name in NAMES}


def score_map(prediction: np.ndarray, truth: np.ndarray) -> BinaryScores:
    """One 8-bit map, which is stretched to [0, 1], against boolean truth of its size."""
    require("py_sod_metrics", "scoring foreground maps")
    import py_sod_metrics as sod

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # Fmeasure announces a successor; empty quadrants warn.

        class Smeasure(sod.Smeasure):
            def ssim(self, pred: np.ndarray, gt: np.ndarray) -> float:
                # A centroid on the last row or column leaves a quadrant empty, and the score NaN.
                return super().ssim(pred, gt) if pred.size else 0.0

        stretched, inside = sod.utils.prepare_data(prediction, truth.astype(np.uint8) * 255)
        results: dict[str, Any] = {}
        for metric in (
            Smeasure(),
            sod.WeightedFmeasure(),
            sod.MAE(),
            sod.Emeasure(),
            sod.Fmeasure(),
        ):
            metric.step(stretched, inside, normalize=False)
            results |= metric.get_results()
    # E divides by one less than the number of pixels.
    ceiling = 1.0 if truth.size == 1 else np.inf
    sums = {
        "S": results["sm"],
        "wF": results["wfm"],
        "MAE": results["mae"],
        "adpE": min(results["em"]["adp"], ceiling),
        "E": np.minimum(results["em"]["curve"], ceiling),
        "adpF": results["fm"]["adp"],
        "F": results["fm"]["curve"],
        "precision": results["pr"]["p"],
        "recall": results["pr"]["r"],
    }
    return BinaryScores(1, sums)
