"""The record of its config that a weight file carries."""

from collections.abc import Mapping
from typing import Any

import yaml
from yacs.config import CfgNode

from ..errors import installed
from .keys import DETECTRON2_KEYS
from .known_keys import ADDED_KEYS, BUILT_IN_NAMES, checked_values
from .reading import default_config, is_parts_key, prediction_part
from .sections import dotted, nested
from .unused_keys import UNUSED_KEYS

_OF_THIS_MACHINE = (
    "MODEL.WEIGHTS",
    "MODEL.DEVICE",
    "MODEL.COMPILE",
    "MODEL.MASK2CAMOUFLAGE.DEFORMABLE_OP",
    "TEST.CUDA_GRAPHS",
)
_OF_TRAINING = ("SOLVER.", "DATASETS.", "DATALOADER.")


def _plain(cfg: CfgNode) -> dict[str, Any]:
    return dotted(yaml.safe_load(cfg.dump()))


def describe(cfg: CfgNode) -> dict[str, Any]:
    """What a weight file says of itself: nothing about this machine's files or kernels."""
    values = _plain(prediction_part(_plain(cfg), (), "the config"))
    left_out = {*_OF_THIS_MACHINE, *UNUSED_KEYS, *_unchanged_parts_keys(values)}
    kept = {
        key: value
        for key, value in values.items()
        if key not in left_out and not key.startswith(_OF_TRAINING)
    }
    added = sorted(set(kept) - BUILT_IN_NAMES)
    return nested(kept) | ({ADDED_KEYS: added} if added else {})


def _unchanged_parts_keys(values: Mapping[str, Any]) -> list[str]:
    """Detectron2's parts have over a hundred keys, and only changed ones say anything."""
    keys = [key for key in values if is_parts_key(key) and key not in dotted(DETECTRON2_KEYS)]
    if not (keys and installed("detectron2")):  # Then none of its parts is in the network.
        return keys
    defaults = _plain(default_config())
    return [key for key in keys if values[key] == defaults.get(key, values[key])]


def saved_settings(description: Mapping[str, Any]) -> dict[str, Any]:
    """A weight file's description, with the default for each key that is newer than the file."""
    return describe(
        prediction_part(checked_values(description, "the weight file"), (), "the weight file")
    )
