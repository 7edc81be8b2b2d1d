"""Keeping what a user saved, a run or a model, on its own settings when our recipes change."""

from collections.abc import Mapping
from typing import Any

import yaml
from detectron2.config import CfgNode

from ..config import detectron2_config, read_config, saved_settings
from ..config.known_keys import KEYS
from ..config.sections import dotted, nested
from ..config.training_keys import TRAINING_KEYS
from ..config.zoo import WEIGHTS, get_config_file
from ..io.weights import Weights

Settings = dict[str, Any]  # Sections of keys, as in a config file.

# These say where a run is now, not how it trains.
_NEVER_KEPT = ("OUTPUT_DIR", "MODEL.DEVICE", "SOLVER.RECIPE")
# A weight file records these with its network, but they only say how it was trained.
_CHOICES_OF_A_RUN = ("MODEL.TRUNK.TUNED_BLOCKS", "MODEL.TRUNK.DROP_PATH", "MODEL.VIEWS.DROPOUT")
_READER = "MODEL.MASK2CAMOUFLAGE.CLASS_READER"


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def flattened(content: Mapping[str, Any]) -> dict[str, Any]:
    """Values by dotted name, with lists for tuples, as YAML has them."""
    return {key: _plain(value) for key, value in dotted(content).items()}


def run_settings(checkpoint: Weights) -> Settings:
    """All that a checkpoint's run was set to, with the default for each newer key."""
    beside = checkpoint.path.with_name("config.yaml")  # Release 0.1 kept them only there.
    if "settings" in checkpoint.extras:
        content = yaml.safe_load(checkpoint.extras["settings"])
    elif "photos_seen" in checkpoint.extras and beside.is_file():
        content = read_config(beside)
    else:
        return model_settings(checkpoint)
    flat = flattened(KEYS) | flattened(content)
    return nested({key: value for key, value in flat.items() if key not in _NEVER_KEPT})


def model_settings(weights: Weights) -> Settings:
    """The network and the looks of a model that the user saved."""
    if not weights.config or weights.path.parent == WEIGHTS:
        return {}
    return saved_settings(weights.config)


def starting_settings(weights: Weights, cfg: CfgNode) -> Settings:
    """What a new run keeps of the model it starts from: its network, its sizes and its looks."""
    own = weights.path.parent == WEIGHTS and cfg.SOLVER.RECIPE.startswith(weights.path.stem)
    if own or not weights.config:
        return {}
    flat = flattened(saved_settings(weights.config))
    left_out = {*flattened(TRAINING_KEYS), *_CHOICES_OF_A_RUN} - {"INPUT.TRAIN_SIZE"}
    if not flat[_READER]:  # A recipe may add one, but must not drop what one has learned.
        left_out.add(_READER)
    return nested({key: value for key, value in flat.items() if key not in left_out})


def known_to(cfg: CfgNode, settings: Settings) -> dict[str, Any]:
    """The dotted `settings` for which `cfg` has a key. A user's program may have added others."""
    keys = flattened(cfg)
    return {key: value for key, value in flattened(settings).items() if key in keys}


def with_settings(cfg: CfgNode, saved: Settings) -> CfgNode:
    """A copy of `cfg` in which what it merely took from its SOLVER.RECIPE yields to `saved`.

    This is `read_config`'s rule, for a config whose files are no longer known.
    """
    cfg = cfg.clone()
    cfg.defrost()
    if saved and cfg.SOLVER.RECIPE:
        recipe = flattened(detectron2_config(get_config_file(cfg.SOLVER.RECIPE)))
        now = flattened(cfg)
        untouched = {
            key: value
            for key, value in known_to(cfg, saved).items()
            if key in recipe and now[key] == recipe[key]
        }
        cfg.merge_from_other_cfg(CfgNode(nested(untouched)))
    cfg.SOLVER.RECIPE = ""
    return cfg


def changed(cfg: CfgNode, *options: Any) -> CfgNode:
    """A copy of `cfg` with KEY VALUE pairs set."""
    cfg = cfg.clone()
    cfg.merge_from_list(list(options))
    return cfg
