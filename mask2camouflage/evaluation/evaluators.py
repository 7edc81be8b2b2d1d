"""Detectron2 evaluators: mask AP and the binary metrics."""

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
from ..data.catalog import class_mapping, classes_of
from ..data.dataset import Dataset, foreground_of
from ..inference.result import foreground_bytes
from ..io import rle
from ..io.files import write_json
from .binary import BinaryScores, score_map


class BinaryEvaluator(DatasetEvaluator):
    """Scores each output's "foreground" map against its input's annotations."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.scores = BinaryScores()

    def process(self, inputs: Sequence[Record], outputs: Sequence[Record]) -> None:
        for record, output in zip(inputs, outputs, strict=True):
            truth = rle.decode(foreground_of(record, record["annotations"]))
            self.scores += score_map(foreground_bytes(output["foreground"].cpu().numpy()), truth)

    def evaluate(self) -> dict[str, Any]:
        total = sum(comm.gather(self.scores), BinaryScores())
        return {"binary": total.summary()} if total.count else {}


class MaskEvaluator(COCOEvaluator):
    """COCOEvaluator's mask AP against the very records that were read, in the set's own classes."""

    def __init__(
        self, name: str, records: Sequence[Record], model_classes: Classes, output_dir: str
    ) -> None:
        classes = classes_of(name)
        self.mapping = torch.tensor(class_mapping(model_classes, classes, name))
        truth = Dataset(categories=[{"id": number, "name": label} for number, label in classes])
        for record in records:
            truth.images.append(record | {"id": record["image_id"]})
            for item in record["annotations"]:
                mask = rle.from_segmentation(
                    item["segmentation"], record["height"], record["width"]
                )
                number = classes[item["category_id"]][0]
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

    def process(self, inputs: Sequence[Record], outputs: Sequence[Record]) -> None:
        translated = []
        for output in outputs:
            instances = output["instances"].to("cpu")
            instances.pred_classes = self.mapping[instances.pred_classes]
            translated.append({"instances": instances[instances.pred_classes >= 0]})
        super().process(inputs, translated)

    def evaluate(self) -> dict[str, Any]:
        results: dict[str, Any] = super().evaluate()
        if results and math.isnan(results["segm"]["AP"]):  # Nothing was found, or there to find.
            results["segm"] |= dict.fromkeys(("AP", "AP50", "AP75"), 0.0)
        return results
