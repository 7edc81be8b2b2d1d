"""Reading config files and options safely."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

from ..aliases import PathLike
from ..errors import InputError, require
from .keys import DETECTRON2_KEYS, NETWORK_KEYS
from .training_keys import TRAINING_KEYS
from .zoo import SCHEME, changes_with_shipped_weights, get_config_file


def _merged(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in update.items():
        both_sections = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if both_sections else value
    return merged


KEYS = _merged(NETWORK_KEYS, TRAINING_KEYS)


def add_mask2camouflage_config(cfg: CfgNode) -> None:
    """Add this project's keys to Detectron2's config, and choose the CPU if there is no GPU."""
    import torch

    for name, keys in KEYS.items():
        for key, value in type(cfg)(keys).clone().items():
            cfg[name].setdefault(key, value)
    if not torch.cuda.is_available():
        cfg.MODEL.DEVICE = "cpu"


def read_config(
    path: PathLike, saved: Mapping[str, Any] | None = None, _descendants: tuple[Path, ...] = ()
) -> dict[str, Any]:
    """A YAML file over its `_BASE_`. Detectron2's own reader would run code from the file.

    `saved` holds the settings of a model or run that the user saved. They outrank the configs of
    the shipped models, which may have changed since, and yield to the user's own files.
    """
    file = Path(path).resolve()
    if file in _descendants:
        raise InputError(f"{path}: is its own _BASE_")
    try:
        content = yaml.safe_load(file.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot be read as a config ({error})") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: a config holds sections such as MODEL; this file does not")
    if base := content.pop("_BASE_", None):
        base = str(base)
        inherited = (
            Path(get_config_file(base.removeprefix(SCHEME)))
            if base.startswith(SCHEME)
            else file.parent / Path(base.replace("\\", "/")).expanduser()
        )
        content = _merged(read_config(inherited, saved, (*_descendants, file)), content)
    return _merged(content, saved) if saved and changes_with_shipped_weights(file) else content


def _apply(
    cfg: CfgNode, content: Mapping[str, Any], options: Sequence[Any], source: object
) -> CfgNode:
    try:
        cfg.merge_from_other_cfg(type(cfg)(_like(cfg, content)))
    except (KeyError, ValueError, AssertionError) as error:
        raise InputError(f"{source}: {error.args[0]}") from error
    if len(options) % 2:
        raise InputError(
            f"config options come as KEY VALUE pairs, not {' '.join(map(str, options))}"
        )
    for key, value in zip(options[::2], options[1::2], strict=True):
        try:
            *sections, name = key.split(".")
            node = cfg
            for section in sections:
                node = node[section]
            cfg.merge_from_list([key, _like(node[name], value)])
        except (KeyError, TypeError) as error:
            raise InputError(f"{key} is not a config key that applies here") from error
        except (ValueError, AssertionError) as error:
            raise InputError(f"{key}: {error}") from error
    return cfg


def _like(default: Any, value: Any) -> Any:
    """Spare users yacs's strictness: 1 is a fine float, and 2024 a fine folder name."""
    if isinstance(default, Mapping) and isinstance(value, Mapping):
        return {key: _like(default.get(key), item) for key, item in value.items()}
    if isinstance(default, str) and value is None:
        return ""
    if isinstance(default, float) and isinstance(value, int | str):
        return float(value)
    if isinstance(default, str) and isinstance(value, int | str) and str(value)[:1].isdigit():
        return repr(str(value))
    return value


def detectron2_config(
    path: PathLike, options: Sequence[Any] = (), saved: Mapping[str, Any] | None = None
) -> CfgNode:
    """Detectron2's whole config, with our keys, a file and KEY VALUE options applied."""
    require("detectron2", "a full config")
    from detectron2.config import get_cfg

    cfg = get_cfg()
    add_mask2camouflage_config(cfg)
    return _apply(cfg, read_config(path, saved), options, path)


def _restricted(content: Any, keys: Any, depth: int = 0) -> Any:
    """Drops the keys that only Detectron2 knows. A stray key in our sections stays an error."""
    if depth == 2 or not (isinstance(content, Mapping) and isinstance(keys, Mapping)):
        return dict(content) if isinstance(content, Mapping) else content
    # A saved config names the device that trained it, which says nothing about this machine.
    known = (key for key in content if key in keys and key != "DEVICE")
    return {key: _restricted(content[key], keys[key], depth + 1) for key in known}


_PREDICTION_KEYS = _merged(DETECTRON2_KEYS, {name: KEYS[name] for name in DETECTRON2_KEYS})


def prediction_config(
    content: Mapping[str, Any], options: Sequence[Any] = (), source: object = "the config"
) -> CfgNode:
    """The part of a config that prediction reads. It needs no Detectron2."""
    known = _restricted(content, _PREDICTION_KEYS)
    return _apply(CfgNode(_PREDICTION_KEYS).clone(), known, options, source)
