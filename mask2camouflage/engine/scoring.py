"""Scoring a model on the config's test sets."""

import copy
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.data import build_detection_test_loader
from detectron2.evaluation import DatasetEvaluators, inference_on_dataset, print_csv_format
from detectron2.utils import comm

from ..aliases import Record
from ..data.catalog import get_records
from ..data.mappers import EvaluationMapper
from ..evaluation.evaluators import BinaryEvaluator, MaskEvaluator
from ..modeling.fast.forms import fast_form

logger = logging.getLogger(__name__)

BENCHMARK_SIZES = {"cod10k": 2026, "nc4k": 4121, "camo": 250, "chameleon": 76}


def read_test_sets(cfg: CfgNode) -> dict[str, list[Record]]:
    names = ["holdout"] * bool(cfg.DATASETS.HOLDOUT) + list(cfg.DATASETS.TEST)
    return {name: get_records(name) for name in names}


def score(cfg: CfgNode, model: Any, sets: Mapping[str, list[Record]]) -> dict[str, Any]:
    """Each set's "segm" and "binary" results, on the main process. `model` stays as it is."""
    fast = fast_form(copy.deepcopy(model))
    results = {}
    for name, records in sets.items():
        folder = Path(cfg.OUTPUT_DIR, "inference", re.sub(r"\W+", "_", name).strip("_")[-100:])
        evaluators = [
            MaskEvaluator(name, records, cfg.MODEL.CLASSES, str(folder)),
            BinaryEvaluator(),
        ]
        loader = build_detection_test_loader(
            records, mapper=EvaluationMapper(cfg), num_workers=min(1, cfg.DATALOADER.NUM_WORKERS)
        )
        results[name] = inference_on_dataset(fast, loader, DatasetEvaluators(evaluators))
        if comm.is_main_process():
            logger.info(
                "Results on %s, %d photos%s:", name, len(records), _sample_note(name, len(records))
            )
            print_csv_format(results[name])
    return results


def _sample_note(name: str, count: int) -> str:
    full = BENCHMARK_SIZES.get(Path(name).name.lower().removesuffix("_test"), 0)
    return f" (a sample, not the full benchmark of {full})" if count < full else ""
