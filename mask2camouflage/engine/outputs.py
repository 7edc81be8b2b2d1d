"""Writing a run's scores and config without replacing anybody's file."""

import itertools
import json
import logging
import math
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ..io.own_files import OwnFiles

logger = logging.getLogger(__name__)


def write_output(folder: str, name: str, content: bytes) -> None:
    """Where `name` is not ours or has been edited, the content goes beside it under a number."""
    files, wanted = OwnFiles(Path(folder), "train_net.py"), PurePosixPath(name)
    numbered = (str(wanted.with_stem(f"{wanted.stem}-{n}")) for n in itertools.count(2))
    free = next(filter(files.may_write, itertools.chain([name], numbered)))
    if free != name:
        logger.warning(
            "%s is not as this release wrote it, so it stays; see %s.",
            files.folder / name,
            free,
        )
    with files.writing(free) as scratch:
        scratch.write_bytes(content)


def _without_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | str):
        return value
    return float(value) if math.isfinite(value) else None


def write_scores(folder: str, scores: Mapping[str, Any]) -> None:
    """An undefined score, such as AP on small objects where there are none, becomes null."""
    write_output(folder, "scores.json", json.dumps(_without_nan(scores)).encode())
