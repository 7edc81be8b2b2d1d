"""The config keys that this project adds to Detectron2's, and reading config files safely."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

from .errors import InputError, require
from .io.files import PathLike

_KEYS: dict[str, Any] = {
    "MODEL": {
        # Each class's COCO category id and name. Training takes them from the data.
        "CLASSES": [[1, "camouflaged"]],
        # Run the network through torch.compile.
        "COMPILE": False,
        "TRUNK": {
            # A timm model, or the name of a registered Detectron2 backbone.
            "NAME": "resnet50.tv_in1k",
            # Download the timm weights of that name, where MODEL.WEIGHTS would not replace them.
            "PRETRAINED": True,
            "FROZEN": False,
            "FROZEN_NORMS": True,
            "FROZEN_STEM": False,
            "FIRST_STRIDE": 4,
            "DROP_PATH": 0.0,
            # For DINOv2, which is always frozen: the blocks to read, counted from 1, and how many
            # of the last ones learn through low-rank adapters.
            "BLOCKS": [],
            "TUNED_BLOCKS": 0,
            "ADAPTER_RANK": 16,
        },
        "VIEWS": {
            # The 0.5x ("local") and the 1.5x ("global") view, beside the 1.0x one.
            "SMALL": True,
            "LARGE": True,
            # "fam" as released, "fam_paper" as Eq. 1 to 3, or STANet's "sfa".
            "FUSION": "fam",
            "WIDTH": 256,
            # Feed photos at 1.5 x INPUT.SQUARE_SIZE, so that the large view has real detail.
            "FEED_LARGE": False,
            # The share of the trunk's channels to drop in training, before the fusion.
            "DROPOUT": 0.0,
        },
        "MASK2CAMOUFLAGE": {
            # "deformable" as released, or "light" for frozen trunks.
            "PIXEL_DECODER": "deformable",
            # "portable", "triton", or Mask2Former's "compiled" extension.
            "DEFORMABLE_OP": "portable",
            "WIDTH": 256,
            "HEADS": 8,
            "ENCODER_LAYERS": 6,
            "ENCODER_DROPOUT": 0.1,
            "DECODER_LAYERS": 6,
            "DECODER_MLP_WIDTH": 2048,
            "QUERIES": 10,
            # GCA's background branch, and whether it shares the foreground's Q, K and V.
            "GCA": True,
            "SHARED_PROJECTIONS": False,
            # Where global-shift attention is used: "cross" as released, "self", or "none".
            "GSA": "cross",
            "CLASS_WEIGHT": 1.0,
            "MASK_WEIGHT": 20.0,
            "DICE_WEIGHT": 1.0,
            "NO_OBJECT_WEIGHT": 0.1,
            "FOCAL_LOSS": False,
            # Points a mask in the matcher and the loss; 0 for every pixel.
            "POINTS": 12544,
        },
        "STANET": {
            "TFA": True,
            "CFIU": True,
            "CAPSULE_TYPES": 16,
            "CAPSULE_NEIGHBOURHOOD": 3,
            "ROUTING_ITERATIONS": 2,
            "ROUTING_INVERSE_TEMPERATURE": 0.01,
        },
    },
    "INPUT": {
        # Stretch photos to this square at test time; 0 follows MIN_SIZE_TEST and MAX_SIZE_TEST.
        "SQUARE_SIZE": 0,
        "TRAIN_SIZE": 550,
        # Mask2Camouflage's "scale_jitter", STANet's "rotation", or "scenes" (docs/training.md).
        "AUGMENTATION": "scale_jitter",
        "SCALE_RANGE": [0.1, 2.0],
        # Draw from this many fixed augmentations of each photo; 0 for a new one every time.
        "VARIANTS": 0,
    },
    "DATASETS": {
        # The share of the training photos to keep aside and score as "holdout".
        "HOLDOUT": 0.0,
    },
    "DATALOADER": {
        # A folder for a frozen trunk's features, or "auto" for the user's cache folder.
        "FEATURE_CACHE": "",
    },
    "SOLVER": {
        # "adamw", "sgd" or "muon".
        "OPTIMIZER": "adamw",
        "TRUNK_LR_FACTOR": 0.1,
        # The limit on the whole model's gradient norm; 0 for none.
        "MAX_GRADIENT_NORM": 0.0,
        # Accumulate gradients over passes of this many photos a process; 0 for one pass.
        "PHOTOS_PER_PASS": 0,
        # Recompute activations in the backward pass: "none", "all", or the "layers" of the trunk
        # and the deformable encoder, which free the most memory for the time.
        "ACTIVATION_CHECKPOINTING": "none",
        "CHECKPOINTS_KEPT": 3,
        # Steps between pictures of predictions in TensorBoard; 0 for none.
        "PICTURE_PERIOD": 500,
    },
    "TEST": {
        # With the light decoder, weigh scores by a mask's expected IoU, not its mean probability.
        "EXPECTED_IOU_SCORES": False,
        # Drop repeats of an object even at threshold 0, which is what the evaluator sees.
        "DROP_DUPLICATES": False,
        # Return large, distant parts of one mask as separate instances.
        "SPLIT_DISTANT_PARTS": False,
        # Where all objects fit in a window of at most this share of the photo, predict again on
        # that window alone; 0 for never.
        "SECOND_LOOK": 0.0,
    },
}

# The keys of Detectron2's own that prediction reads.
_DETECTRON2_KEYS: dict[str, Any] = {
    "MODEL": {
        "META_ARCHITECTURE": "GeneralizedRCNN",
        "WEIGHTS": "",
        "DEVICE": "",
        "PIXEL_MEAN": [103.53, 116.28, 123.675],
        "PIXEL_STD": [1.0, 1.0, 1.0],
    },
    "INPUT": {"MIN_SIZE_TEST": 800, "MAX_SIZE_TEST": 1333},
    "TEST": {"DETECTIONS_PER_IMAGE": 100},
}


def _merged(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in update.items():
        both_sections = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if both_sections else value
    return merged


def add_mask2camouflage_config(cfg: CfgNode) -> None:
    """Add this project's keys to Detectron2's config, and choose the CPU if there is no GPU."""
    import torch

    for name, keys in _KEYS.items():
        for key, value in type(cfg)(keys).clone().items():
            cfg[name].setdefault(key, value)
    if not torch.cuda.is_available():
        cfg.MODEL.DEVICE = "cpu"


def read_config(path: PathLike, _descendants: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A YAML file over its `_BASE_`. Detectron2's own reader would run code from the file."""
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
        from .model_zoo import SCHEME, get_config_file

        base = str(base)
        inherited = (
            Path(get_config_file(base.removeprefix(SCHEME)))
            if base.startswith(SCHEME)
            else file.parent / Path(base.replace("\\", "/")).expanduser()
        )
        return _merged(read_config(inherited, (*_descendants, file)), content)
    return content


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


def detectron2_config(path: PathLike, options: Sequence[Any] = ()) -> CfgNode:
    """Detectron2's whole config, with our keys, a file and KEY VALUE options applied."""
    require("detectron2", "a full config")
    from detectron2.config import get_cfg

    cfg = get_cfg()
    add_mask2camouflage_config(cfg)
    return _apply(cfg, read_config(path), options, path)


def _restricted(content: Any, keys: Any, depth: int = 0) -> Any:
    """Drops the keys that only Detectron2 knows. A stray key in our sections stays an error."""
    if depth == 2 or not (isinstance(content, Mapping) and isinstance(keys, Mapping)):
        return dict(content) if isinstance(content, Mapping) else content
    # A saved config names the device that trained it, which says nothing about this machine.
    known = (key for key in content if key in keys and key != "DEVICE")
    return {key: _restricted(content[key], keys[key], depth + 1) for key in known}


_PREDICTION_KEYS = _merged(_DETECTRON2_KEYS, {name: _KEYS[name] for name in _DETECTRON2_KEYS})


def prediction_config(
    content: Mapping[str, Any], options: Sequence[Any] = (), source: object = "the config"
) -> CfgNode:
    """The part of a config that prediction reads. It needs no Detectron2."""
    known = _restricted(content, _PREDICTION_KEYS)
    return _apply(CfgNode(_PREDICTION_KEYS).clone(), known, options, source)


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
