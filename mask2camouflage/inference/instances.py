"""The one bridge from a prediction to Detectron2, which it imports only when crossed."""

from typing import Any

from ..errors import require
from .rendering import Detections


def to_instances(found: Detections) -> Any:
    require("detectron2", "converting to Instances")
    from detectron2.structures import Boxes, Instances

    return Instances(
        tuple(found.foreground.shape),
        pred_masks=found.masks,
        scores=found.scores,
        pred_boxes=Boxes(found.boxes),
        pred_classes=found.classes,
    )
