"""From a model's name, config or weight file to a loaded network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from yacs.config import CfgNode

from ..aliases import PathLike
from ..config import prediction_config, read_config, saved_settings
from ..config.sections import dotted
from ..config.zoo import DEFAULT_MODEL, SCHEME, WEIGHTS, find_config, weights_file
from ..errors import InputError
from ..io.weights import Weights, load_whole, read_weights
from ..modeling.build import build_network, downloaded_keys, is_built_in
from ..modeling.network import Network
from ..modeling.registries import BACKBONES, PART_REGISTRIES, TRUNKS

WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".pkl")


def choose_device(name: str | torch.device | None) -> torch.device:
    """The GPU if there is one, unless told otherwise."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"the device {name!r} is not available ({str(error).splitlines()[0]})"
        ) from error
    return device


def resolve_model(
    model: PathLike | None, weights: PathLike | None, options: Sequence[Any] = ()
) -> tuple[CfgNode, Weights]:
    """The config and the weights that a model's name, config file or weight file stands for."""
    name = None if model is None else str(model)
    if name and (name.endswith(WEIGHT_SUFFIXES) or name.startswith(SCHEME)):
        if weights:
            raise InputError(f"{name}: is a weight file already; with `weights`, name a config")
        name, weights = None, name
    weights = weights or dict(zip(options[::2], options[1::2], strict=False)).get("MODEL.WEIGHTS")
    if name or not weights:
        file = find_config(name or DEFAULT_MODEL)
        cfg = prediction_config(read_config(file), options, file)
        if not (weights or cfg.MODEL.WEIGHTS):
            raise InputError(f"{name}: comes without trained weights; give a weight file too")
        loaded = read_weights(weights_file(str(weights or cfg.MODEL.WEIGHTS)))
        if loaded.config and loaded.path.parent != WEIGHTS:
            saved = saved_settings(loaded.config)
            cfg = prediction_config(read_config(file, saved), options, file)
            _refuse_stand_ins(cfg, saved, loaded.path)
    else:
        loaded = read_weights(weights_file(str(weights)))
        if not (loaded.config and _is_complete(loaded.config)):
            raise InputError(
                f"{weights}: does not describe its network. Name its config too, as in "
                'Predictor("mask2camouflage/R50", weights=...) or --model R50 --weights ...'
            )
        cfg = prediction_config(loaded.config, options, weights)
    cfg.MODEL.CLASSES = loaded.classes(cfg.MODEL.CLASSES)
    return cfg, loaded


def _is_complete(description: Mapping[str, Any]) -> bool:
    """Files that do not name their backbone do not hold a Detectron2 trunk's keys either."""
    keys = dotted(description)
    return BACKBONES.key in keys or is_built_in(TRUNKS, keys[TRUNKS.key])


def _refuse_stand_ins(cfg: CfgNode, saved: Mapping[str, Any], weights: Path) -> None:
    """A user's part may have the tensors of ours, so that ours would load and run in its place."""
    configured, trained = dotted(cfg), dotted(saved)
    for registry in PART_REGISTRIES:
        ours, theirs = configured[registry.key], trained[registry.key]
        if is_built_in(registry, ours) and not is_built_in(registry, theirs):
            raise InputError(
                f"{weights}: was trained with {registry.key} {theirs}, and the config has {ours}. "
                "Name the weight file alone as the model, or set that key"
            )


def network_for(cfg: CfgNode, weights: Weights) -> Network:
    """Not yet loaded. A trunk that `weights` must hold is not downloaded first."""
    cfg = cfg.clone()
    cfg.MODEL.WEIGHTS = str(weights.path)
    return build_network(cfg)


def load_network(cfg: CfgNode, weights: Weights) -> Network:
    network = network_for(cfg, weights)
    load_whole(network, weights, downloaded_keys(cfg, network))
    return network.eval()
