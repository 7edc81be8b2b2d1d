"""The loader, the evaluator and the report for a test set."""

import logging
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.data import build_detection_test_loader
from detectron2.evaluation import DatasetEvaluators
from torch import nn

from ..data.catalog import classes_of
from ..data.mappers import EvaluationMapper
from ..evaluation.evaluators import BinaryEvaluator, MaskEvaluator
from ..evaluation.notes import class_notes, score_notes
from ..evaluation.set_names import BENCHMARK_SIZES, sample_notes, set_name
from ..io.scores import SetScores, defined_values, record_scores
from .datasets import scored_records, scored_sets
from .outputs import write_output, write_scores

logger = logging.getLogger(__name__)


def build_test_loader(cfg: CfgNode, name: str) -> Any:
    return build_detection_test_loader(
        scored_records(name),
        mapper=EvaluationMapper(cfg),
        num_workers=min(1, cfg.DATALOADER.NUM_WORKERS),
    )


class SetEvaluator(DatasetEvaluators):
    """Mask AP and the binary metrics. COCO's result files go to OUTPUT_DIR/inference/NAME."""

    def __init__(self, cfg: CfgNode, name: str) -> None:
        self.name, self.folder = name, cfg.OUTPUT_DIR
        self.scratch = tempfile.TemporaryDirectory()  # COCOEvaluator would overwrite anything.
        masks = MaskEvaluator(name, scored_records(name), cfg.MODEL.CLASSES, self.scratch.name)
        super().__init__([masks, BinaryEvaluator()])

    def evaluate(self) -> dict[str, Any]:
        results: dict[str, Any] = super().evaluate()
        place = re.sub(r"\W+", "_", self.name).strip("_")[-100:]
        for file in Path(self.scratch.name).iterdir():
            write_output(self.folder, f"inference/{place}/{file.name}", file.read_bytes())
        if results:
            for note in notes_on(self.name):
                logger.warning("%s: %s", self.name, note)
        return results


def notes_on(name: str) -> list[str]:
    """What must be said wherever a set's scores are given."""
    records = scored_records(name)
    return score_notes(records) + sample_notes(set_name(name), len(records))


def by_set(cfg: CfgNode, results: Mapping[str, Any]) -> dict[str, Any]:
    """`DefaultTrainer.test` leaves out the set's name where there is only one."""
    names = scored_sets(cfg)
    return {names[0]: results} if len(names) == 1 and names[0] not in results else dict(results)


def save_scores(cfg: CfgNode, results: Mapping[str, Any], model: nn.Module) -> None:
    scores, sets = dict(results), []
    for name in filter(results.__contains__, scored_sets(cfg)):
        if notes := notes_on(name) + class_notes(cfg.MODEL.CLASSES, classes_of(name)):
            scores[name] = {**results[name], "notes": notes}
        values, title = defined_values(results[name]), set_name(name).title
        benchmark = title if title in BENCHMARK_SIZES else ""
        sets.append(SetScores(name, values, len(scored_records(name)), notes, benchmark))
    write_scores(cfg.OUTPUT_DIR, scores)
    record_scores(cfg, model, sets)


def headline(cfg: CfgNode, results: Mapping[str, Any]) -> float | None:
    """What `model_best` is best at: AP, or S for STANet, on the first set that holds objects."""
    for scores in results.values():
        if "segm" in scores:
            binary = cfg.MODEL.META_ARCHITECTURE == "STANet" and "binary" in scores
            return float(scores["binary"]["S"] if binary else scores["segm"]["AP"])
    return None
