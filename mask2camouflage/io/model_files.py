"""Which file a name stands for: a path, a shipped model, a folder or an address on the hub."""

import logging
import re
from collections.abc import Callable, Collection
from pathlib import Path

from ..aliases import PathLike
from ..config import read_config
from ..config.sections import dotted
from ..config.zoo import SCHEME, weights_file
from ..errors import InputError
from .hub import HubPlace, is_address

logger = logging.getLogger(__name__)

# The order is that of preference, among the files of one model.
MODEL_SUFFIXES = (".safetensors", ".pth", ".pt", ".pkl", ".onnx")
SHARED_WEIGHTS = "model.safetensors"  # In a folder from `export`.
RUN_CONFIG, _POINTER = "config.yaml", "last_checkpoint"
_BEST, _FINAL = "model_best", "model_final"
_NUMBERED = re.compile(r"model_\d+\.pth")

Fetch = Callable[[str], Path]  # From a name in a folder to its file on this machine.


def has_model_suffix(name: str) -> bool:
    return name.endswith(MODEL_SUFFIXES)


def _models_among(names: Collection[str]) -> dict[str, str]:
    """Each model's preferred file, by its stem."""
    files = [name for suffix in MODEL_SUFFIXES for name in sorted(names) if name.endswith(suffix)]
    return {Path(name).stem: name for name in reversed(files) if not name.startswith(".")}


def _names_in(folder: Path) -> list[str]:
    return [path.name for path in folder.iterdir() if path.is_file()]


def model_files_in(folder: Path) -> list[str]:
    return sorted(_models_among(_names_in(folder)).values()) if folder.is_dir() else []


def holds_weights(folder: PathLike) -> bool:
    return bool(model_files_in(Path(folder).expanduser()))


def _refuse_unfinished(place: str, names: Collection[str], fetch: Fetch) -> None:
    """A run that was taken up again keeps its old final weights, so its last checkpoint decides."""
    models, numbered = _models_among(names), sorted(filter(_NUMBERED.fullmatch, names))
    last = fetch(_POINTER).read_text(errors="replace").strip() if _POINTER in names else ""
    ended = last.startswith(_FINAL) or (_FINAL in models and not _NUMBERED.fullmatch(last))
    if ended or not (numbered or last or (RUN_CONFIG in names and set(models) <= {_BEST})):
        return
    saved = [*numbered[-1:], *(models[stem] for stem in (_BEST, _FINAL) if stem in models)]
    files = " or ".join(f"{place}/{name}" for name in saved)
    raise InputError(
        f"{place}: this run has not finished"
        + (f". Continue it with --resume, or name {files}" if saved else ", and has no weights yet")
    )


def _of_run(models: dict[str, str], names: Collection[str], fetch: Fetch) -> tuple[str, str]:
    """The best weights, unless a test set chose them: its scores would then flatter them."""
    if _BEST not in models:
        return models[_FINAL], "its final weights"
    if _FINAL not in models or RUN_CONFIG not in names:
        return models[_BEST], "its best weights"
    if dotted(read_config(fetch(RUN_CONFIG))).get("DATASETS.HOLDOUT"):
        return models[_BEST], "its best weights on the held-out photos"
    return models[_FINAL], f"its final weights ({models[_BEST]} was chosen on a test set)"


def _choose(place: str, names: Collection[str], fetch: Fetch) -> Path:
    if SHARED_WEIGHTS in names:
        return fetch(SHARED_WEIGHTS)
    _refuse_unfinished(place, names, fetch)
    models = _models_among(names)
    if _BEST in models or _FINAL in models:
        name, which = _of_run(models, names, fetch)
    elif len(models) == 1:
        (name,), which = models.values(), "its only weights"
    elif models:
        raise InputError(f"{place}: holds {', '.join(sorted(models.values()))}; name one of them")
    else:
        raise InputError(
            f"{place}: holds no weights. Name a run's OUTPUT_DIR, or a folder from `export`"
        )
    logger.warning("%s: using %s, %s.", place, name, which)
    return fetch(name)


def locate(name: PathLike) -> Path:
    """The file on this machine. Where a folder leaves a choice, it logs which one it takes."""
    if is_address(name):
        place = HubPlace(str(name))
        if has_model_suffix(place.path):
            return place.fetch()
        shared = place.fetch_if_there(SHARED_WEIGHTS)  # Most often, one request is enough.
        return shared or _choose(place.address, place.names(), place.fetch)
    path, plain = weights_file(str(name)).expanduser(), Path(str(name).removeprefix(SCHEME))
    if not path.exists() and plain.is_dir():  # Detectron2's own loader needs the scheme.
        path = plain
    return _choose(str(path), _names_in(path), path.joinpath) if path.is_dir() else path
