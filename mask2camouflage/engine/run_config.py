"""From train_net.py's command line, and what OUTPUT_DIR holds, to the config of a run."""

import argparse
from pathlib import Path

from detectron2.config import CfgNode, get_cfg

from ..config import detectron2_config
from ..config.sections import nested
from ..config.zoo import DEFAULT_MODEL, find_config
from ..errors import InputError
from ..inference.loading import names_weights
from ..io.weights import Weights
from .checkpoint import RunFolder, fetch_weights
from .optimizer import follow_batch_size
from .settings import Settings, flattened, known_to, model_settings, run_settings, starting_settings

# The batch from which --batch-size scaled the shipped models' recipes in release 0.1.
_FIRST_RELEASE_BATCH = 4


def _options(args: argparse.Namespace) -> dict[str, str]:
    options = args.opts or []
    return dict(zip(options[::2], options[1::2], strict=False))


def _config_and_options(args: argparse.Namespace) -> tuple[str, list[str]]:
    """To be scored, a saved model needs no config: its own settings replace the default one's."""
    name, options = args.config_file, list(args.opts or [])
    weights = _options(args).get("MODEL.WEIGHTS")
    if names_weights(name, weights):
        if weights or not args.eval_only:
            raise InputError(
                f"{name}: is a trained model. Give a config as --config-file, and the model to "
                "start from or to score as MODEL.WEIGHTS"
            )
        return DEFAULT_MODEL, [*options, "MODEL.WEIGHTS", name]
    if not (name or (weights and args.eval_only)):
        raise InputError(
            "give a config, such as --config-file configs/mask2camouflage/dinov2_small.yaml"
        )
    return name or DEFAULT_MODEL, options


def given_config(args: argparse.Namespace, saved: Settings | None = None) -> CfgNode:
    """The config file, the KEY VALUE options and the flags that name data."""
    name, pairs = _config_and_options(args)
    if args.batch_size is not None and args.batch_size < 1:
        raise InputError("--batch-size must be at least 1")
    options = _options(args)
    cfg = detectron2_config(find_config(name), pairs, saved)
    if args.train_data:
        cfg.DATASETS.TRAIN = tuple(args.train_data)
    if args.test_data:
        cfg.DATASETS.TEST = tuple(args.test_data)
    elif "DATASETS.TEST" not in options and (args.train_data or "DATASETS.TRAIN" in options):
        cfg.DATASETS.TEST = ()  # The config's benchmarks say nothing about the user's own data.
    stock_sizes = get_cfg().INPUT.MIN_SIZE_TRAIN
    if "INPUT.MIN_SIZE_TRAIN" in options and stock_sizes == cfg.INPUT.MIN_SIZE_TRAIN:
        (cfg.INPUT.TRAIN_SIZE,) = stock_sizes  # The mapper takes that default for "not set".
    return cfg


def _over(saved: Settings, cfg: CfgNode, args: argparse.Namespace) -> CfgNode:
    """`cfg` again, with `saved` above the shipped models' configs and below the user's own."""
    cfg = given_config(args, nested(known_to(cfg, saved)))
    cfg.SOLVER.RECIPE = ""
    return cfg


def _follow_batch_size_again(cfg: CfgNode, saved: Settings, recipe_batch: int) -> None:
    """A resumed run's values were scaled when it began. Those that are given again were not."""
    batch, before = cfg.SOLVER.IMS_PER_BATCH, flattened(cfg)
    kept = {key: x for key, x in flattened(saved).items() if key in before and before[key] == x}
    scaled = cfg.clone()
    scaled.SOLVER.IMS_PER_BATCH = recipe_batch
    follow_batch_size(scaled, batch)
    for key, value in flattened(scaled).items():
        if value != before[key] and key not in kept:
            cfg.merge_from_list([key, value])


def training_config(args: argparse.Namespace) -> CfgNode:
    cfg = given_config(args)
    recipe_batch, checkpoint = cfg.SOLVER.IMS_PER_BATCH, None
    saved: Settings = {}
    if cfg.SOLVER.RECIPE:
        if args.resume and (checkpoint := RunFolder(cfg.OUTPUT_DIR).read_latest()):
            saved = run_settings(checkpoint)
        elif cfg.MODEL.WEIGHTS:
            saved = starting_settings(fetch_weights(cfg.MODEL.WEIGHTS), cfg)
        cfg = _over(saved, cfg, args)
    if checkpoint and args.batch_size == flattened(saved).get("SOLVER.IMS_PER_BATCH", 0):
        if "settings" not in checkpoint.extras and args.batch_size == cfg.SOLVER.IMS_PER_BATCH:
            recipe_batch = _FIRST_RELEASE_BATCH
        cfg.SOLVER.IMS_PER_BATCH = args.batch_size
        _follow_batch_size_again(cfg, saved, recipe_batch)
    elif args.batch_size:
        follow_batch_size(cfg, args.batch_size)
    return cfg


def _means_the_run(cfg: CfgNode, checkpoint: Weights, args: argparse.Namespace) -> bool:
    """A config's MODEL.WEIGHTS is where its run began, which is seldom what is to be scored."""
    if args.resume:
        return True
    began = flattened(run_settings(checkpoint)).get("MODEL.WEIGHTS")
    if "MODEL.WEIGHTS" in _config_and_options(args)[1][::2] or cfg.MODEL.WEIGHTS not in ("", began):
        return False
    if cfg.MODEL.WEIGHTS and get_cfg().OUTPUT_DIR == cfg.OUTPUT_DIR:
        raise InputError(
            f"{cfg.OUTPUT_DIR}: holds a run. Add --resume to score its model, or choose another "
            f"OUTPUT_DIR to score {cfg.MODEL.WEIGHTS}"
        )
    return True


def scoring_config(args: argparse.Namespace) -> tuple[CfgNode, Weights]:
    """What --eval-only scores, and how. No other model's scores replace those of a run."""
    cfg = given_config(args)
    checkpoint = RunFolder(cfg.OUTPUT_DIR).read_latest()
    if checkpoint and _means_the_run(cfg, checkpoint, args):
        weights = checkpoint
        saved = model_settings(weights) if args.test_data else run_settings(weights)
    elif cfg.MODEL.WEIGHTS:
        weights = fetch_weights(cfg.MODEL.WEIGHTS)
        saved = model_settings(weights)
    else:
        raise InputError("--eval-only needs trained weights: add MODEL.WEIGHTS PATH")
    cfg = _over(saved, cfg, args)
    cfg.MODEL.WEIGHTS, cfg.MODEL.CLASSES = str(weights.path), weights.classes(cfg.MODEL.CLASSES)
    models = {x.path.resolve().with_suffix("") for x in (checkpoint, weights) if x}
    if len(models) > 1:
        cfg.OUTPUT_DIR = str(Path(cfg.OUTPUT_DIR, "scored", weights.path.stem))
    return cfg, weights
