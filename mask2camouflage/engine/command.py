"""What train_net.py does."""

import argparse
import logging
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import default_argument_parser
from detectron2.evaluation import verify_results
from detectron2.utils import comm

from ..config import IMPORT_HELP, import_modules
from ..errors import InputError
from ..inference.loading import choose_device
from ..io.weights import Weights, load_whole
from .checkpoint import RunFolder, downloaded_keys_of
from .datasets import forget_data, scored_sets
from .launch import launch
from .run_config import given_config, scoring_config, training_config
from .run_log import logging_to
from .scoring import by_set, save_scores
from .settings import run_settings
from .trainer import Trainer
from .unread_keys import KeyWatch

logger = logging.getLogger(__name__)

# Scoring reads none of training's keys, which its config holds all the same.
_SCORING_KEYS = (
    "MODEL.",
    "TEST.AUG.",
    "TEST.KEYPOINT",
    "INPUT.MIN_SIZE_TEST",
    "INPUT.MAX_SIZE_TEST",
)


def argument_parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = default_argument_parser()
    kinds = "a folder, a COCO JSON file or a registered name; may be repeated"
    parser.add_argument("--train-data", action="append", metavar="DATA", help=f"train on {kinds}")
    parser.add_argument("--test-data", action="append", metavar="DATA", help=f"score on {kinds}")
    parser.add_argument("--batch-size", type=int, help="change the batch; rate and schedule follow")
    parser.add_argument(
        "--import", dest="modules", action="append", metavar="MODULE", help=IMPORT_HELP
    )
    return parser


def evaluate(cfg: CfgNode, weights: Weights) -> dict[str, Any]:
    forget_data()
    if not scored_sets(cfg):
        raise InputError("nothing to score: give --test-data, or set DATASETS.TEST")
    keys = KeyWatch(cfg, run_settings(weights))
    model = Trainer.build_model(keys.cfg)
    keys.refuse_unread(model.modules(), among=_SCORING_KEYS)
    load_whole(model, weights, downloaded_keys_of(model))
    torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
    logger.info("Scoring %s into %s.", weights.path, cfg.OUTPUT_DIR)
    results = by_set(cfg, Trainer.test(cfg, model))
    if comm.is_main_process():
        save_scores(cfg, results, model)
        verify_results(cfg, next(iter(results.values())))
    return results


def run(args: argparse.Namespace) -> dict[str, Any]:
    import_modules(args.modules)  # A spawned process has not yet.
    if args.eval_only:
        cfg, weights = scoring_config(args)
        with logging_to(cfg.OUTPUT_DIR):
            return evaluate(cfg, weights)
    cfg = training_config(args)
    if not args.resume:
        RunFolder(cfg.OUTPUT_DIR).refuse_if_used()  # Before that run's log is touched.
    with logging_to(cfg.OUTPUT_DIR):
        return Trainer(cfg, args.resume).train()


def main(argv: list[str] | None = None) -> Any:
    args = argument_parser().parse_args(argv)
    import_modules(args.modules)
    device = choose_device(given_config(args).MODEL.DEVICE)
    return launch(run, args, cuda=device.type == "cuda")
