"""The one bridge from a prediction to Detectron2, which it imports only when crossed."""

from typing import Any

import torch

from ..errors import require
from .rendering import Detections


def to_instances(found: Detections) -> Any:
    require("detectron2", "converting to Instances")
    from detectron2.structures import Boxes, Instances

    return Instances(
        found.masks.shape[1:],
        pred_masks=torch.from_numpy(found.masks),
        scores=torch.from_numpy(found.scores),
        pred_boxes=Boxes(torch.from_numpy(found.boxes)),
        pred_classes=torch.from_numpy(found.classes),
    )
