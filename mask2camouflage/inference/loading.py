"""From a model's name, config, weight file, folder or address to a loaded network."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from yacs.config import CfgNode

from ..aliases import PathLike
from ..config import prediction_config, read_config, saved_settings
from ..config.classes import predicted_classes
from ..config.known_keys import is_whole_config
from ..config.sections import dotted
from ..config.zoo import DEFAULT_MODEL, SCHEME, WEIGHTS, find_config, names
from ..errors import InputError
from ..io.hub import is_address
from ..io.model_files import RUN_CONFIG, has_model_suffix, holds_weights, locate
from ..io.weights import Weights, load_whole, read_weights
from ..modeling.build import build_network, downloaded_keys, is_built_in
from ..modeling.network import Network
from ..modeling.registries import BACKBONES, PART_REGISTRIES, TRUNKS

logger = logging.getLogger(__name__)


def choose_device(name: str | torch.device | None) -> torch.device:
    """A CUDA GPU if there is one, unless told otherwise. Apple's is used only when it is named."""
    if str(name).startswith("mps") and not torch.backends.mps.is_available():
        raise InputError(f"the device {name!r} is not available (torch finds no Apple GPU)")
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        # With its number: a bare "cuda" is another GPU in each thread.
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"the device {name!r} is not available ({str(error).splitlines()[0]})"
        ) from error


def _names_folder(model: PathLike, weights: PathLike | None) -> bool:
    """A folder may have the name of one of our configs, which keeps it wherever that can run."""
    name = str(model)
    if not Path(name).expanduser().is_dir():
        return False
    if isinstance(model, Path) or not {name, f"mask2camouflage/{name}"} & set(names()):
        return True
    if weights or not holds_weights(name):
        return False
    if not dotted(read_config(find_config(name))).get("MODEL.WEIGHTS"):
        return True
    logger.warning("%s: using the shipped model. For the folder, write ./%s", name, name)
    return False


def names_weights(model: PathLike | None, weights: PathLike | None = None) -> bool:
    """Whether `model` names trained weights, rather than a config."""
    if not model:
        return False
    name = str(model)
    plainly = has_model_suffix(name) or name.startswith(SCHEME) or is_address(name)
    return plainly or _names_folder(model, weights)


def model_file(model: PathLike | None, weights: PathLike | None = None) -> Path | None:
    """The weight file or ONNX file that `model` stands for, unless it names a config."""
    if not (model and names_weights(model, weights)):
        return None
    if weights:
        raise InputError(f"{model}: holds its own weights; with `weights`, name a config")
    return locate(model)


def resolve_model(
    model: PathLike | None, weights: PathLike | None, options: Sequence[Any] = ()
) -> tuple[CfgNode, Weights]:
    """The config and the weights that a name, config, weight file, folder or address stands for."""
    cfg, loaded = resolve_config(model, weights, options)
    if loaded is None:
        raise InputError(f"{model}: comes without trained weights; give a weight file too")
    return cfg, loaded


def resolve_config(
    model: PathLike | None, weights: PathLike | None, options: Sequence[Any] = ()
) -> tuple[CfgNode, Weights | None]:
    """As `resolve_model`, but a config may be without weights."""
    in_options = dict(zip(options[::2], options[1::2], strict=False)).get("MODEL.WEIGHTS")
    if own := model_file(model, weights):
        model, weights = None, own
    weights = weights or in_options
    if weights and not model:
        loaded = read_weights(locate(weights))
        cfg = prediction_config(_description(loaded), options, loaded.path)
    else:
        file = find_config(str(model or DEFAULT_MODEL))
        cfg = prediction_config(read_config(file), options, file)
        if not (weights or cfg.MODEL.WEIGHTS):
            return cfg, None
        loaded = read_weights(locate(weights or cfg.MODEL.WEIGHTS))
        if loaded.config and loaded.path.parent != WEIGHTS:
            saved = saved_settings(loaded.config)
            cfg = prediction_config(read_config(file, saved), options, file)
            _refuse_stand_ins(cfg, saved, loaded.path)
    cfg.MODEL.CLASSES = predicted_classes(cfg, loaded.classes(cfg.MODEL.CLASSES))
    return cfg, loaded


def _description(weights: Weights) -> Mapping[str, Any]:
    """The file's own, or for a checkpoint of Detectron2's own trainer, its run's config."""
    if weights.config and _is_complete(weights.config):
        return weights.config
    beside = weights.path.with_name(RUN_CONFIG)
    if weights.path.stem.startswith("model_") and beside.is_file():
        content = read_config(beside)
        if is_whole_config(content):
            return content
    raise InputError(
        f"{weights.path}: does not describe its network. Name its config too, as in "
        'Predictor("mask2camouflage/R50", weights=...) or --model R50 --weights ...'
    )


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
