"""Detectron2's zoo interface to the configs and trained weights that come with the package."""

from typing import Any

from .config import detectron2_config
from .config.zoo import get_config_file, names
from .errors import InputError

__all__ = ["get", "get_config", "get_config_file", "names"]


def get_config(name: str) -> Any:
    """A Detectron2 config. Its MODEL.WEIGHTS names the trained weights, where we ship any."""
    return detectron2_config(get_config_file(name))


def get(name: str, trained: bool | None = None, device: str | None = None) -> Any:
    """A Detectron2 model. By default it is trained if we ship weights for it."""
    cfg = get_config(name)
    from detectron2.modeling import build_model

    from .engine.checkpoint import load_weights

    if trained and not cfg.MODEL.WEIGHTS:
        raise InputError(f"{name}: no trained weights come with this config")
    if trained is False:
        cfg.MODEL.WEIGHTS = ""
    cfg.MODEL.DEVICE = device or cfg.MODEL.DEVICE
    model = build_model(cfg)
    if cfg.MODEL.WEIGHTS:
        load_weights(model, cfg.MODEL.WEIGHTS)
    return model
