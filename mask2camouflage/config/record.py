"""The record of its config that a weight file carries."""

from collections.abc import Mapping
from typing import Any

import yaml
from yacs.config import CfgNode

from .reading import prediction_config


def describe(cfg: CfgNode) -> dict[str, Any]:
    """What a weight file says of itself: nothing about this machine's files or kernels."""
    description = yaml.safe_load(prediction_config(cfg).dump())
    model = description["MODEL"]
    del (
        model["WEIGHTS"],
        model["DEVICE"],
        model["COMPILE"],
        model["MASK2CAMOUFLAGE"]["DEFORMABLE_OP"],
    )
    return description


def saved_settings(description: Mapping[str, Any]) -> dict[str, Any]:
    """A weight file's description, with the default for each key that is newer than the file."""
    return describe(prediction_config(description))
