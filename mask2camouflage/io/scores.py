"""Which weights and settings earned which scores. A run's scores.json holds only the latest."""

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn
from yacs.config import CfgNode

from ..config import describe
from ..config.keys import DETECTRON2_KEYS, NETWORK_KEYS
from ..config.sections import dotted, merged
from ..config.zoo import WEIGHTS
from ..errors import InputError
from .files import read_json
from .journal import Journal
from .weights import Weights, read_weights

RECORD = ".scores"
_SCORE = re.compile(r"(?P<set>.+)/(?P<name>(segm|binary|empty)/\w+)$")
_BENCHMARKS = {f"{name.lower()}_test": name for name in ("COD10K", "NC4K", "CAMO", "CHAMELEON")}
_SAMPLE = "A sample, not the full benchmark, and some settings were chosen after seeing it."
# The trunk's keys either show in its tensors or, like the dropouts, only say how it learned.
_SETTINGS = {
    key
    for key in dotted(merged(NETWORK_KEYS, DETECTRON2_KEYS))
    if not (key.startswith("MODEL.TRUNK.") or key.endswith("DROPOUT"))
}


class SetScores(NamedTuple):
    name: str  # As the run was given it, so often a path.
    values: dict[str, float]  # By names such as "segm/AP". Undefined ones are left out.
    photos: int | None = None
    notes: Sequence[str] = ()
    benchmark: str = ""  # Its title, if it is a public one.


def defined_values(results: Mapping[str, Any]) -> dict[str, float]:
    """From the evaluators' results for one set."""
    return {
        f"{task}/{name}": float(value)
        for task, scores in results.items()
        if isinstance(scores, Mapping)
        for name, value in scores.items()
        if isinstance(value, int | float) and math.isfinite(value)
    }


def _fingerprint(network: nn.Module) -> str:
    hashed = hashlib.sha256()
    for key, tensor in sorted(network.state_dict().items()):
        if "num_batches" not in key:
            hashed.update(tensor.detach().cpu().float().contiguous().numpy().data)
    return hashed.hexdigest()


def _settings(cfg: CfgNode) -> dict[str, Any]:
    return {key: value for key, value in dotted(describe(cfg)).items() if key in _SETTINGS}


def record_scores(cfg: CfgNode, network: nn.Module, sets: Sequence[SetScores]) -> None:
    line = {"weights": _fingerprint(network), "settings": _settings(cfg)}
    Journal(Path(cfg.OUTPUT_DIR, RECORD)).append(line | {"sets": [x._asdict() for x in sets]})


def _recorded(folder: Path, fingerprint: str, settings: Mapping[str, Any]) -> list[SetScores]:
    places = [folder / RECORD, *folder.glob(f"scored/*/{RECORD}")]
    lines = [line for place in places for line in Journal(place).read()]
    return [
        SetScores(**scores)
        for line in sorted(lines, key=lambda line: line["at"])
        if line["weights"] == fingerprint
        and all(settings.get(key, value) == value for key, value in line["settings"].items())
        for scores in line["sets"]
    ]


def _logged_rows(log: Path) -> Iterator[dict[str, Any]]:
    for text in log.read_text(errors="replace").splitlines():
        with suppress(ValueError):  # Cut short by a kill.
            yield json.loads(text)


def _is_as_saved(saved: Weights, settings: Mapping[str, Any]) -> bool:
    own = dotted(saved.config or {})
    return all(own.get(key, value) == value for key, value in settings.items())


def _shipped(file: Path, settings: Mapping[str, Any]) -> list[SetScores]:
    """The model zoo's figures."""
    if file.parent != WEIGHTS or not _is_as_saved(read_weights(file), settings):
        return []
    sets = read_json(WEIGHTS / "scores.json").get(file.stem, [])
    return [SetScores(scores["benchmark"], notes=[_SAMPLE], **scores) for scores in sets]


def _logged(file: Path, settings: Mapping[str, Any]) -> list[SetScores]:
    """Runs from before the record was kept have their scores by step, in metrics.json."""
    log, checkpoint = file.with_name("metrics.json"), file.with_suffix(".pth")
    if file.with_name(RECORD).exists() or not (log.is_file() and checkpoint.is_file()):
        return []
    saved = read_weights(checkpoint)
    if (step := saved.extras.get("iteration")) is None or not _is_as_saved(saved, settings):
        return []
    rows = {row.get("iteration"): row for row in _logged_rows(log) if any(map(_SCORE.match, row))}
    sets: dict[str, dict[str, float]] = defaultdict(dict)
    # The scores at a run's end are logged one step after it.
    for key, value in (rows.get(step) or rows.get(step + 1, {})).items():
        if (score := _SCORE.match(key)) and math.isfinite(value):
            sets[score["set"]][score["name"]] = value
    return [SetScores(x, values, benchmark=_BENCHMARKS.get(x, "")) for x, values in sets.items()]


def scores_of(
    cfg: CfgNode, network: nn.Module, file: Path, folders: Sequence[Path] = ()
) -> list[SetScores]:
    """Each set's latest scores of this very model, from beside its `file` and from `folders`."""
    fingerprint, settings = _fingerprint(network), _settings(cfg)
    found = _recorded(file.parent, fingerprint, settings) or _logged(file, settings)
    found += _shipped(file, settings)
    for folder in folders:
        if not (there := _recorded(folder, fingerprint, settings)):
            raise InputError(
                f"{folder}: holds no scores of these weights with these settings. Name the "
                "OUTPUT_DIR of a `train_net.py --eval-only` of them"
            )
        found += there
    return list({(x.benchmark or x.name, x.photos): x for x in found}.values())
