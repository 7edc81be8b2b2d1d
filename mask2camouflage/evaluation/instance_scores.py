"""Scoring saved instances: AP, counts and false alarms."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ..config.zoo import DEFAULT_THRESHOLD
from ..data.dataset import CATEGORY
from .average_precision import IOUS, RECALLS, Matches
from .charts import Curve
from .detections import Found
from .resampling import mean_over
from .truth import Truth

# Each AP's objects, and its IoUs among COCO's ten.
APS: dict[str, tuple[str, list[int] | slice]] = {
    "AP": ("all", slice(None)),
    "AP50": ("all", [0]),
    "AP75": ("all", [5]),
    "APs": ("small", slice(None)),
    "APm": ("medium", slice(None)),
    "APl": ("large", slice(None)),
}


class InstanceScores:
    """One method's detections, by the truth's image id, ready for any of `metrics`."""

    def __init__(
        self, truth: Truth, detections: dict[Any, Found], metrics: Collection[str], classless: bool
    ) -> None:
        self.truth, dataset = truth, truth.dataset
        if classless:
            one = {"category_id": CATEGORY["id"]}
            detections = {key: [row | one for row in rows] for key, rows in detections.items()}
            merged = [annotation | one for annotation in dataset.annotations]
            dataset = replace(dataset, annotations=merged, categories=[CATEGORY])
        self.detections = [detections[record["id"]] for record in truth.records]
        self.counts = np.array([len(self.finds(n)) for n in range(len(truth.records))])
        areas = {"all"} | {APS[name][0] for name in metrics if name in APS}
        self.matches = {area: Matches(detections, dataset, area) for area in areas}

    def finds(self, photo: int) -> Found:
        """Those that a user would be shown, best first."""
        shown = (row for row in self.detections[photo] if row["score"] >= DEFAULT_THRESHOLD)
        return sorted(shown, key=lambda row: -row["score"])

    def on(self, counts: np.ndarray, metrics: Collection[str]) -> dict[str, np.ndarray]:
        truth, values = self.truth, dict[str, np.ndarray]()
        for area in {APS[name][0] for name in metrics if name in APS}:
            by_iou = np.array([self.matches[area].precision(row).mean(1) for row in counts])
            values |= {n: by_iou[:, ious].mean(1) for n, (of, ious) in APS.items() if of == area}
        shares = {
            "false_alarms": (truth.empty, self.counts > 0),
            "nothing_found": (truth.objects > 0, self.counts == 0),
            "right_count": (truth.counted & ~truth.empty, self.counts == truth.objects),
        }
        for name in shares.keys() & metrics:
            among, holds = shares[name]
            values[name] = mean_over(counts * among, holds)
        return {name: 100 * values[name] for name in metrics if name in values}

    def curves(self) -> dict[str, Curve]:
        """Recall and precision at a loose, a strict and a very strict IoU."""
        precision = self.matches["all"].precision(np.ones(len(self.counts), int))
        shown = () if np.isnan(precision).any() else (0, 5, 8)
        return {f"IoU {IOUS[n]:.2f}": (RECALLS, precision[n]) for n in shown}

    def quality(self) -> np.ndarray:
        """Each photo's F1 of finds against objects, as a mean over COCO's IoUs."""
        matches, total = self.matches["all"], self.counts + self.truth.objects
        shown = matches.right.mean(0) * (matches.scores >= DEFAULT_THRESHOLD)
        right = np.bincount(matches.photos, shown, len(total))
        return np.where(total, 2 * right / np.maximum(total, 1), 1)
