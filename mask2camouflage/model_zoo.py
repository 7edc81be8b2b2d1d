"""Detectron2's zoo interface to the configs and trained weights that come with the package."""

from typing import Any

from .config import detectron2_config
from .config.reading import completed, default_config
from .config.zoo import SCHEME, get_config_file, names
from .errors import InputError

__all__ = ["get", "get_config", "get_config_file", "names"]


def get_config(name: str) -> Any:
    """A Detectron2 config. Its MODEL.WEIGHTS names the trained weights, where there are any.

    `name` may also be a weight file, a run's folder or an hf:// address.
    """
    from .inference.loading import model_file, resolve_model

    if (file := model_file(name)) is None:
        return detectron2_config(get_config_file(name))
    own, _ = resolve_model(file, None)
    own.MODEL.DEVICE = default_config().MODEL.DEVICE
    # Detectron2's own loader reads safetensors only by way of our scheme.
    own.MODEL.WEIGHTS = f"{SCHEME if file.suffix == '.safetensors' else ''}{file.absolute()}"
    return completed(own)


def get(name: str, trained: bool | None = None, device: str | None = None) -> Any:
    """A Detectron2 model. By default it is trained if there are weights for it."""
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
