"""The classes that a network's finds are named by."""

from copy import deepcopy
from typing import Any

from yacs.config import CfgNode

from .keys import NETWORK_KEYS


def predicted_classes(cfg: CfgNode, trained_on: list[Any]) -> list[Any]:
    """STANet cannot tell several classes apart, so its finds then get the general name."""
    if cfg.MODEL.META_ARCHITECTURE == "STANet" and len(trained_on) > 1:
        return list(deepcopy(NETWORK_KEYS["MODEL"]["CLASSES"]))
    return trained_on
