"""Scoring saved maps, photo by photo."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..config.zoo import DEFAULT_THRESHOLD
from ..data.dataset import foreground_of
from ..io import rle
from .binary import LEVELS, MapScorer, summarise
from .cores import on_all_cores
from .maps import read_map
from .metrics import BINARY
from .resampling import mean_over
from .truth import Truth


class MapScores:
    """One method's maps of the photos that `truth.outlined` lists."""

    def __init__(self, truth: Truth, files: Sequence[Path], rows: list[dict[str, Any]]) -> None:
        self.truth, self.files = truth, dict(zip(truth.outlined, files, strict=True))
        columns = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
        self.curve = columns.pop("recall").mean(0), columns.pop("precision").mean(0)
        peaks, self.columns = columns.pop("peak"), columns
        full = 1 if peaks.max() == 1 else LEVELS - 1  # Some methods save masks of 0 and 1.
        self.alarms = peaks >= DEFAULT_THRESHOLD * full

    def on(self, counts: np.ndarray, metrics: Collection[str]) -> dict[str, np.ndarray]:
        counts, values = counts[:, self.truth.outlined].astype(float), {}
        if set(metrics) & set(BINARY) and not self.truth.object_free:
            values = summarise({name: mean_over(counts, v) for name, v in self.columns.items()})
        empty = self.truth.empty[self.truth.outlined]
        values["false_alarms"] = 100 * mean_over(counts * empty, self.alarms)
        return {name: values[name] for name in metrics if name in values}

    def per_photo(self) -> dict[str, np.ndarray]:
        return summarise(self.columns)

    def picture(self, photo: int) -> np.ndarray:
        record = self.truth.records[photo]
        return read_map(self.files[photo], record["height"], record["width"])


def score_maps(truth: Truth, methods: Sequence[Sequence[Path]]) -> list[MapScores]:
    """Each method has a file for each outlined photo. A photo's truth is prepared once for all."""

    def score(task: tuple[Any, ...]) -> list[dict[str, Any]]:
        record, files, rows = truth.records[task[0]], task[1:], []
        scorer = MapScorer(rle.decode(foreground_of(record, record["annotations"])))
        for file in files:
            levels = read_map(file, record["height"], record["width"])
            rows.append(scorer(levels).sums | {"peak": levels.max()})
        return rows

    tasks = list(zip(truth.outlined, *methods, strict=True)) if methods else []
    photos = on_all_cores(score, tasks, truth.title)
    return [
        MapScores(truth, files, [rows[n] for rows in photos]) for n, files in enumerate(methods)
    ]
