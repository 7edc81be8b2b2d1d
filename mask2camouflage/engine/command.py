"""What train_net.py does."""

import argparse
import logging
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import default_argument_parser
from detectron2.modeling import build_model
from detectron2.utils import comm
from detectron2.utils.logger import setup_logger

from ..config import detectron2_config
from ..config.zoo import find_config
from ..data.catalog import hold_out, training_records
from ..errors import InputError
from ..inference.loading import choose_device
from ..io.files import write_json
from ..io.weights import load_whole
from .checkpoint import Checkpoints, fetch_weights
from .launch import launch
from .optimizer import follow_batch_size
from .scoring import read_test_sets, score
from .trainer import Trainer


def argument_parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = default_argument_parser()
    kinds = "a folder, a COCO JSON file or a registered name; may be repeated"
    parser.add_argument("--train-data", action="append", metavar="DATA", help=f"train on {kinds}")
    parser.add_argument("--test-data", action="append", metavar="DATA", help=f"score on {kinds}")
    parser.add_argument("--batch-size", type=int, help="change the batch; rate and schedule follow")
    return parser


def config_from(args: argparse.Namespace) -> CfgNode:
    if not args.config_file:
        raise InputError(
            "give a config, such as --config-file configs/mask2camouflage/dinov2_small.yaml"
        )
    options = args.opts or []
    cfg = detectron2_config(find_config(args.config_file), options)
    if args.train_data:
        cfg.DATASETS.TRAIN = tuple(args.train_data)
    if args.test_data:
        cfg.DATASETS.TEST = tuple(args.test_data)
    elif "DATASETS.TEST" not in options and (args.train_data or "DATASETS.TRAIN" in options):
        cfg.DATASETS.TEST = ()  # The config's benchmarks say nothing about the user's own data.
    if args.batch_size is not None:
        if args.batch_size < 1:
            raise InputError("--batch-size must be at least 1")
        follow_batch_size(cfg, args.batch_size)
    choose_device(cfg.MODEL.DEVICE)
    return cfg


def evaluate(cfg: CfgNode, resume: bool) -> dict[str, Any]:
    name = str((resume and Checkpoints(cfg).latest()) or cfg.MODEL.WEIGHTS)
    if not name:
        raise InputError("--eval-only needs trained weights: add MODEL.WEIGHTS PATH")
    weights = fetch_weights(name)
    cfg.MODEL.WEIGHTS, cfg.MODEL.CLASSES = name, weights.classes(cfg.MODEL.CLASSES)
    if cfg.DATASETS.HOLDOUT:
        hold_out(*training_records(cfg.DATASETS.TRAIN), cfg.DATASETS.HOLDOUT)
    if not (sets := read_test_sets(cfg)):
        raise InputError("nothing to score: give --test-data, or set DATASETS.TEST")
    model = build_model(cfg)
    load_whole(model, weights, model.downloaded)
    return score(cfg, model, sets)


def _is_explained(record: logging.LogRecord) -> bool:
    return bool(record.exc_info and isinstance(record.exc_info[1], InputError))


def run(args: argparse.Namespace) -> dict[str, Any]:
    cfg = config_from(args)
    if not (args.eval_only or args.resume):
        Checkpoints(cfg).refuse_if_used()  # Before that run's log is touched.
    for name in ("detectron2", "fvcore", "mask2camouflage"):
        setup_logger(cfg.OUTPUT_DIR, comm.get_rank(), name=name)
    logging.getLogger("detectron2.engine.train_loop").addFilter(
        lambda record: not _is_explained(record)
    )
    results = evaluate(cfg, args.resume) if args.eval_only else Trainer(cfg, args.resume).train()
    if results and comm.is_main_process():
        write_json(Path(cfg.OUTPUT_DIR, "scores.json"), results)
    return results


def main(argv: list[str] | None = None) -> Any:
    args = argument_parser().parse_args(argv)
    return launch(run, args, cuda=config_from(args).MODEL.DEVICE.startswith("cuda"))
