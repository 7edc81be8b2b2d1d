"""How long a photo takes on this machine."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

from ..config.zoo import DEFAULT_THRESHOLD
from ..inference.loading import choose_device
from ..inference.pipeline import Pipeline
from ..io.photos import PhotoLike
from ..modeling.fast.forms import fast_form
from ..modeling.fast.precision import precision_name
from ..ops.memory import reuse_freed_memory
from .subject import Subject

# A quick model runs until the time is up, a slow one the fewest times that have a median.
FEWEST_RUNS, MOST_RUNS, ENOUGH_SECONDS = 3, 50, 2.0


class Timing(NamedTuple):
    seconds: float
    runs: int
    device: torch.device
    precision: str


def median_seconds(work: Callable[[], object]) -> tuple[float, int]:
    """And the number of runs. The first is left out, as it chooses kernels and takes memory."""
    work()
    times: list[float] = []
    while len(times) < FEWEST_RUNS or (len(times) < MOST_RUNS and sum(times) < ENOUGH_SECONDS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), len(times)


def _one_look(subject: Subject, device: torch.device) -> Callable[[PhotoLike], object]:
    """Random weights would ask for closer looks at random."""
    cfg = subject.cfg.clone()
    cfg.TEST.SECOND_LOOK, cfg.TEST.CLOSER_LOOKS, cfg.TEST.SMALLEST = 0.0, False, 0
    network = fast_form(subject.untrained().to(device), cfg.TEST.PRECISION)
    pipeline = Pipeline(cfg, network.size_divisibility)
    if device.type == "cpu":
        reuse_freed_memory()

    def predict(photo: PhotoLike) -> object:
        item = pipeline.resize.prepare(photo)
        return pipeline.detect(network, [item], [item.photo.size[::-1]], DEFAULT_THRESHOLD, device)

    return predict


def time_photo(subject: Subject, photo: PhotoLike, device: str | None) -> Timing:
    """From the photo to its masks on the host, so a GPU has finished too."""
    cfg = subject.cfg
    predict: Callable[[PhotoLike], object]
    if subject.file is None:
        predict = _one_look(subject, used := choose_device(device or cfg.MODEL.DEVICE))
    else:
        predict = predictor = subject.predictor(device)
        used = predictor.device
    precision = precision_name(cfg.TEST.PRECISION, used)
    seconds, runs = median_seconds(lambda: predict(photo))
    return Timing(seconds, runs, used, "ONNX Runtime" if subject.onnx else precision)
