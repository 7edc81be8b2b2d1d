"""Detectron2 evaluators: mask AP and the binary metrics."""

import logging
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.data import MetadataCatalog
from detectron2.evaluation import COCOEvaluator, DatasetEvaluator
from detectron2.utils import comm

from ..aliases import Classes, Record
from ..data.catalog import classes_of
from ..data.classes import class_mapping, is_classless
from ..data.dataset import Dataset, foreground_of, has_foreground
from ..inference.result import foreground_bytes
from ..io import rle
from ..io.files import write_json
from .binary import BinaryScores, score_map
from .false_alarms import false_alarm_rate
from .notes import class_notes

logger = logging.getLogger(__name__)


class BinaryEvaluator(DatasetEvaluator):
    """Scores each output's "foreground" map against its input's annotations."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.scores = BinaryScores()

    def process(self, inputs: Sequence[Record], outputs: Sequence[Record]) -> None:
        for record, output in zip(inputs, outputs, strict=True):
            if not has_foreground(record, record["annotations"]):
                continue
            truth = rle.decode(foreground_of(record, record["annotations"]))
            self.scores += score_map(foreground_bytes(output["foreground"].cpu().numpy()), truth)

    def evaluate(self) -> dict[str, Any]:
        total = sum(comm.gather(self.scores), BinaryScores())
        return {"binary": total.summary()} if total.count else {}


class MaskEvaluator(COCOEvaluator):
    """COCOEvaluator's mask AP against the very records that were read, in the set's own classes.

    "segm" is there if the set has objects, and "empty" if some of its photos have none.
    """

    def __init__(
        self, name: str, records: Sequence[Record], model_classes: Classes, output_dir: str
    ) -> None:
        classes = classes_of(name) or model_classes
        for note in class_notes(model_classes, classes):
            logger.warning("%s: %s", name, note)
        if classless := is_classless(model_classes, classes):
            classes = model_classes
        self.has_objects = any(record["annotations"] for record in records)
        self.on_empty: list[list[float]] = []
        self.mapping = torch.tensor(class_mapping(model_classes, classes, name))
        truth = Dataset(categories=[{"id": number, "name": label} for number, label in classes])
        for record in records:
            truth.images.append(record | {"id": record["image_id"]})
            for item in record["annotations"]:
                mask = rle.from_segmentation(
                    item["segmentation"], record["height"], record["width"]
                )
                number = classes[0 if classless else item["category_id"]][0]
                truth.add_annotation(
                    record["image_id"], number, mask, iscrowd=item.get("iscrowd", 0)
                )
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch) / "truth.json"
            write_json(file, truth.coco())
            MetadataCatalog.get(str(file)).set(
                json_file=str(file),
                thing_classes=[label for _, label in classes],
                thing_dataset_id_to_contiguous_id={
                    number: n for n, (number, _) in enumerate(classes)
                },
            )
            super().__init__(str(file), ("segm",), output_dir=output_dir, use_fast_impl=False)
            MetadataCatalog.remove(str(file))
        self.names = [label for _, label in classes]
        self.empty_ids = {record["image_id"] for record in records if not record["annotations"]}

    def reset(self) -> None:
        super().reset()
        self.on_empty = []

    def process(self, inputs: Sequence[Record], outputs: Sequence[Record]) -> None:
        for record, output in zip(inputs, outputs, strict=True):
            instances = output["instances"].to("cpu")
            if record["image_id"] in self.empty_ids:
                self.on_empty.append(instances.scores.tolist())
            instances.pred_classes = self.mapping[instances.pred_classes]
            super().process([record], [{"instances": instances[instances.pred_classes >= 0]}])
            # With names, `mask2camouflage evaluate` can pair the saved file with any form of truth.
            for found in self._predictions[-1]["instances"]:
                found["file_name"] = record.get("file_name")
                found["category"] = self.names[found["category_id"]]

    def evaluate(self) -> dict[str, Any]:
        results: dict[str, Any] = super().evaluate()
        if not self.has_objects:
            results.pop("segm", None)
        elif results and math.isnan(results["segm"]["AP"]):  # Nothing was found.
            results["segm"] |= dict.fromkeys(("AP", "AP50", "AP75"), 0.0)
        if on_empty := [scores for part in comm.gather(self.on_empty) for scores in part]:
            results["empty"] = {"photos": len(on_empty), "false_alarms": false_alarm_rate(on_empty)}
        return results
