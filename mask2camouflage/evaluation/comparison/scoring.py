"""Every method's scores on one set."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data.classes import is_classless
from ...errors import InputError
from ..detections import Detections, read_detections
from ..instance_scores import InstanceScores
from ..map_scores import MapScores, score_maps
from ..metrics import BINARY, COUNTING, F_MEASURES, MASK_AP, label
from ..notes import class_notes, threshold_note
from ..resampling import on_all_photos
from ..truth import Truth
from .bootstrap import FEWEST_PHOTOS, Interval, interval, resampled, share_interval
from .methods import Saved

# The columns of the two papers, and the weighted F that most others have.
_USUAL = ("AP", "AP50", "AP75", "S", "wF", "maxE", "meanF", "MAE", "false_alarms")
_F_WITHOUT_OBJECTS = (
    "As in PySODMetrics, an object-free photo counts as 0 in every F, whatever its map."
)
_MAP_ALARMS = "A method with only maps raises a false alarm where any pixel reaches 0.5."


@dataclass(frozen=True)
class Options:
    metrics: Sequence[str] = ()  # By default, the usual ones that a set can give.
    baseline: str | None = None  # By default, the first method.
    resamples: int = 1000
    classless: bool = False
    allow_empty: bool = False


class Paired(NamedTuple):
    """A method's results, each with its photo. None is missing."""

    maps: list[Path] | None
    instances: Detections | None


def pair_all_sets(
    truths: Sequence[Truth], results: Sequence[Saved], options: Options
) -> list[Paired]:
    """Most COCO files number their photos from 1, so a list may fit a set that it is not for."""
    paired, meant = [], dict[tuple[Path | None, object], Path]()
    for truth, saved in zip(truths, results, strict=True):
        paired.append(own := _pair_with(truth, saved, options))
        if own.instances and own.instances.by_id:
            for record, photo in zip(truth.records, truth.photos, strict=True):
                other = meant.setdefault((saved.instances, record["id"]), photo)
                if other.stem != photo.stem:
                    raise InputError(
                        f"{saved.instances}: ids do not tell whether a result is for {photo} or "
                        f"for {other}; keep each set's results under its name"
                    )
    return paired


def _pair_with(truth: Truth, saved: Saved, options: Options) -> Paired:
    maps = instances = None
    if all(saved) and (wanted := set(options.metrics)):  # Read only the kind that is asked about.
        if wanted <= set(BINARY):
            saved = Saved(maps=saved.maps)
        elif not wanted & set(BINARY):
            saved = Saved(instances=saved.instances)
    if saved.instances:
        instances = read_detections(
            saved.instances, truth.dataset, truth.has_photos, options.allow_empty, options.classless
        )
    # On photos with no object, maps tell less than instances do.
    if saved.maps and not (truth.object_free and instances):
        maps = truth.maps_in(saved.maps)
    return Paired(maps, instances)


@dataclass
class Scored:
    maps: MapScores | None = None
    instances: InstanceScores | None = None
    withheld: Collection[str] = ()  # Beside other methods' scores, these would mislead.

    def on(self, counts: np.ndarray, metrics: Collection[str]) -> dict[str, np.ndarray]:
        metrics = [metric for metric in metrics if metric not in self.withheld]
        parts = (part.on(counts, metrics) for part in (self.maps, self.instances) if part)
        return {name: values for part in parts for name, values in part.items()}


class Estimate(NamedTuple):
    value: float
    interval: Interval | None = None
    gain: float | None = None  # The difference from the baseline, which has none itself.
    gain_interval: Interval | None = None


class SetScores:
    def __init__(self, truth: Truth, paired: Mapping[str, Paired], options: Options) -> None:
        self.truth, self.options = truth, options
        self.methods = {name: Scored() for name in paired}
        maps = {name: own.maps for name, own in paired.items() if own.maps}
        for name, scores in zip(maps, score_maps(truth, list(maps.values())), strict=True):
            self.methods[name].maps = scores
        files = {name: own.instances for name, own in paired.items() if own.instances}
        # A column must mean the same for all its rows.
        classes = truth.dataset.classes()
        lacking = any(is_classless(file.classes, classes) for file in files.values())
        classless = options.classless or lacking
        for name, file in files.items():
            scores_of_file = InstanceScores(truth, file.by_image, options.metrics, classless)
            self.methods[name].instances = scores_of_file

        wanted = options.metrics or self._usual_metrics()
        photos = len(truth.records)
        for name, file in files.items():
            spoilt = [metric for metric in wanted if metric in file.spoilt]
            self.methods[name].withheld = list(on_all_photos(self.methods[name], photos, spoilt))
        defined = {m for own in self.methods.values() for m in on_all_photos(own, photos, wanted)}
        self.metrics = [metric for metric in wanted if metric in defined]

        ap, binary = (bool(defined & set(kind)) for kind in (MASK_AP, BINARY))
        self.notes = truth.notes(ap, binary, "false_alarms" in defined)
        if ap and classless and len(classes) > 1:
            self.notes.append(
                "AP takes all classes as one" + ", as not every method has classes" * lacking + "."
            )
        if defined & set(F_MEASURES) and truth.empty.any():
            self.notes.append(_F_WITHOUT_OBJECTS)
        if "false_alarms" in defined and maps.keys() - files.keys():
            self.notes.append(_MAP_ALARMS)
        self.method_notes = {
            name: file.notes + ([] if classless else class_notes(file.classes, classes))
            for name, file in files.items()
            if defined - set(BINARY)
        } | {name: ["No results."] for name, own in paired.items() if not any(own)}
        for name, file in files.items():
            if withheld := self.methods[name].withheld:
                effect = f"so it gets no {', '.join(map(label, withheld))}"
                self.method_notes.setdefault(name, []).append(
                    threshold_note(file.threshold, effect)
                )

    def _usual_metrics(self) -> Sequence[str]:
        """AP against binary masks misleads, so it is shown only where a method has nothing else."""
        needed = any(own.instances and not own.maps for own in self.methods.values())
        if needed or (self.truth.objects.astype(bool) & ~self.truth.binary).any():
            return _USUAL
        return [metric for metric in _USUAL if metric not in MASK_AP]

    def _resting_on(self, metric: str) -> np.ndarray:
        """The photos that tell about a metric."""
        if metric == "false_alarms":
            return self.truth.empty
        if metric == "right_count":
            return self.truth.counted & ~self.truth.empty
        if metric in BINARY and metric not in F_MEASURES:
            return np.ones_like(self.truth.empty)
        return ~self.truth.empty

    def estimates(self, photos: np.ndarray) -> dict[tuple[str, str], Estimate]:
        """By method and metric, on the `photos` that are marked."""
        telling = {m: int((photos & self._resting_on(m)).sum()) for m in self.metrics}
        values = {
            (name, metric): float(value)
            for name, scores in self.methods.items()
            for metric, (value,) in scores.on(photos[None].astype(int), self.metrics).items()
            if telling[metric] and not np.isnan(value)
        }
        enough = [metric for metric in self.metrics if telling[metric] >= FEWEST_PHOTOS]
        count = self.options.resamples
        draws = resampled(self.methods, photos, enough, count) if enough and count else {}
        order, estimates = [self.options.baseline, *self.methods], {}
        for (name, metric), value in values.items():
            base = next((other, metric) for other in order if other and (other, metric) in values)
            own = draws.get((name, metric))
            spread = None if own is None else interval(own)
            if metric in COUNTING:
                spread = share_interval(spread, telling[metric])
            estimate = Estimate(value, spread)
            if base[0] != name:
                spread = None if own is None else interval(own - draws[base])
                estimate = estimate._replace(gain=value - values[base], gain_interval=spread)
            estimates[name, metric] = estimate
        return estimates
