"""Time `evaluate` on a folder of maps against a plain PySODMetrics loop, and compare the values.

Both read every file: our cache of decoded truth starts empty.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import cv2
import py_sod_metrics as sod

from mask2camouflage.evaluation.saved_results import evaluate

Scores = dict[str, float]


def plain_loop(maps: Path, masks: Path) -> Scores:
    with warnings.catch_warnings(action="ignore"):  # Fmeasure announces a successor.
        metrics = sod.Smeasure(), sod.WeightedFmeasure(), sod.MAE(), sod.Emeasure(), sod.Fmeasure()
    for file in sorted(masks.glob("*.png")):
        truth, prediction = (
            cv2.imread(str(folder / file.name), cv2.IMREAD_GRAYSCALE) for folder in (masks, maps)
        )
        assert truth is not None and prediction is not None, file.name
        prediction = cv2.resize(prediction, truth.shape[::-1])
        for metric in metrics:
            metric.step(prediction, truth)
    results = {name: value for metric in metrics for name, value in metric.get_results().items()}
    scores = {"S": results["sm"], "wF": results["wfm"], "MAE": results["mae"]}
    for name, own in (("E", results["em"]), ("F", results["fm"])):
        curve = own["curve"]
        scores |= {f"adp{name}": own["adp"], f"mean{name}": curve.mean(), f"max{name}": curve.max()}
    return scores


def ours(maps: Path, masks: Path) -> Scores:
    return evaluate(maps, str(masks)).summary


def timed(score: Callable[[Path, Path], Scores], *folders: Path) -> tuple[Scores, float, float]:
    cpu, wall = time.process_time(), time.perf_counter()
    scores = score(*folders)
    return scores, time.process_time() - cpu, time.perf_counter() - wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path, help="a folder of PNG files")
    parser.add_argument("masks", type=Path, help="a folder of PNG files with the same names")
    args = parser.parse_args()
    expected, plain_cpu, plain_wall = timed(plain_loop, args.maps, args.masks)
    print(f"PySODMetrics: {plain_cpu:.1f} s of CPU, {plain_wall:.1f} s by the clock")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for title in ("evaluate", "evaluate again, with the truth cached"):
            scores, cpu, wall = timed(ours, args.maps, args.masks)
            difference = max(abs(scores[name] - value) for name, value in expected.items())
            print(
                f"{title}: {cpu:.1f} s of CPU ({cpu / plain_cpu:.2f}x), {wall:.1f} s on "
                f"{cv2.getNumberOfCPUs()} cores ({wall / plain_wall:.2f}x); "
                f"largest difference {difference:.0e}"
            )


if __name__ == "__main__":
    main()
