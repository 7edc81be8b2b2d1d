"""Reading config files and options safely."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

from ..aliases import PathLike
from ..errors import InputError, require
from .detectron2_keys import DETECTRON2_NAMES
from .keys import DETECTRON2_KEYS
from .known_keys import (
    BUILT_IN_NAMES,
    KEYS,
    added_keys,
    checked_values,
    is_whole_config,
    unknown_key,
)
from .sections import dotted, merged, nested
from .unused_keys import refuse_sizes_under_square, refuse_unused
from .zoo import SCHEME, changes_with_shipped_weights, get_config_file

_PREDICTION_KEYS = merged(DETECTRON2_KEYS, {name: KEYS[name] for name in DETECTRON2_KEYS})


def _add_keys(cfg: CfgNode, defaults: Mapping[str, Any]) -> None:
    """Those that `cfg` lacks."""
    for name, value in type(cfg)(dict(defaults)).clone().items():
        if isinstance(value, Mapping) and name in cfg:
            _add_keys(cfg[name], value)
        else:
            cfg.setdefault(name, value)


def add_mask2camouflage_config(cfg: CfgNode) -> None:
    """Add this project's keys to Detectron2's config, and choose the CPU if there is no GPU."""
    import torch

    _add_keys(cfg, merged(KEYS, added_keys()))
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
        below = read_config(inherited, saved, (*_descendants, file))
        refuse_sizes_under_square(dotted(content), dotted(below).get("INPUT.SQUARE_SIZE", 0), path)
        content = merged(below, content)
    return merged(content, saved) if saved and changes_with_shipped_weights(file) else content


def _apply(
    cfg: CfgNode, values: Mapping[str, Any], options: Sequence[Any], source: object
) -> CfgNode:
    """Set `values`, which are by dotted key, and then `options`."""
    try:
        _add_keys(cfg, nested({key: x for key, x in values.items() if key not in BUILT_IN_NAMES}))
        cfg.merge_from_other_cfg(type(cfg)(_like(cfg, nested(values))))
    except (KeyError, ValueError, AssertionError) as error:
        raise InputError(f"{source}: {error.args[0]}") from error
    if len(options) % 2:
        raise InputError(
            f"config options come as KEY VALUE pairs, not {' '.join(map(str, options))}"
        )
    changes = dict(zip(options[::2], options[1::2], strict=True))
    refuse_sizes_under_square(changes, cfg.INPUT.SQUARE_SIZE, "the options")
    for key, value in changes.items():
        try:
            *sections, name = key.split(".")
            node = cfg
            for section in sections:
                node = node[section]
            cfg.merge_from_list([key, _like(node[name], value)])
        except (KeyError, TypeError) as error:
            real = key in BUILT_IN_NAMES
            raise InputError(
                f"{key} is not a config key that applies here" if real else unknown_key(key)
            ) from error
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
    return _apply(default_config(), checked_values(read_config(path, saved), path), options, path)


def default_config() -> CfgNode:
    """All of Detectron2's keys and ours."""
    require("detectron2", "a full config")
    from detectron2.config import get_cfg

    cfg = get_cfg()
    add_mask2camouflage_config(cfg)
    return cfg


def completed(cfg: CfgNode) -> CfgNode:
    """A prediction config with the rest of Detectron2's keys, for the parts that read them."""
    if is_whole_config(cfg):
        return cfg
    whole = default_config()
    _add_keys(whole, cfg)
    return _apply(whole, dotted(cfg) | {"INPUT.FORMAT": "RGB"}, (), "the config")


def is_parts_key(key: str) -> bool:
    """Whether this is one of the keys, such as MODEL.RESNETS.DEPTH, of Detectron2's own parts."""
    return key in DETECTRON2_NAMES and key.startswith("MODEL.") and key.count(".") > 1


def prediction_config(
    content: Mapping[str, Any], options: Sequence[Any] = (), source: object = "the config"
) -> CfgNode:
    """The part of a config that prediction reads. It needs no Detectron2."""
    values = checked_values(content, source)
    refuse_unused(values | dict(zip(options[::2], options[1::2], strict=False)), source)
    return prediction_part(values, options, source)


def prediction_part(values: Mapping[str, Any], options: Sequence[Any], source: object) -> CfgNode:
    cfg = CfgNode(merged(_PREDICTION_KEYS, added_keys())).clone()
    _add_keys(cfg, nested({key: x for key, x in values.items() if is_parts_key(key)}))
    # A saved config names the device that trained it, which says nothing about this machine.
    read = set(dotted(cfg)) - {"MODEL.DEVICE"}
    kept = {key: x for key, x in values.items() if key in read or key not in BUILT_IN_NAMES}
    _apply(cfg, kept, options, source)
    head = cfg.MODEL.SEM_SEG_HEAD
    head.NAME = head.NAME or f"{cfg.MODEL.META_ARCHITECTURE}Head"
    return cfg
