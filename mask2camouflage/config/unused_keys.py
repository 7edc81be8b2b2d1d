"""Detectron2's keys that would change a prediction there, and cannot here."""

from collections.abc import Mapping
from typing import Any

from ..errors import InputError

_THRESHOLD = "use Predictor(threshold=...) or --threshold"
_DUPLICATES = "use TEST.DROP_DUPLICATES"
# The value that asks for nothing, and what to do in place of another.
UNUSED_KEYS: dict[str, tuple[Any, str]] = {
    "INPUT.FORMAT": ("RGB", 'these networks need "RGB"'),
    "MODEL.KEYPOINT_ON": (False, "these networks predict masks only"),
    "MODEL.LOAD_PROPOSALS": (False, "these networks use no proposals"),
    "MODEL.RETINANET.NMS_THRESH_TEST": (0.5, _DUPLICATES),
    "MODEL.RETINANET.SCORE_THRESH_TEST": (0.05, _THRESHOLD),
    "MODEL.RETINANET.TOPK_CANDIDATES_TEST": (1000, "use TEST.DETECTIONS_PER_IMAGE"),
    "MODEL.ROI_HEADS.NMS_THRESH_TEST": (0.5, _DUPLICATES),
    "MODEL.ROI_HEADS.SCORE_THRESH_TEST": (0.05, _THRESHOLD),
    "MODEL.RPN.NMS_THRESH": (0.7, _DUPLICATES),
    "MODEL.RPN.POST_NMS_TOPK_TEST": (1000, "use TEST.DETECTIONS_PER_IMAGE"),
    "MODEL.RPN.PRE_NMS_TOPK_TEST": (6000, "use TEST.DETECTIONS_PER_IMAGE"),
    "TEST.AUG.ENABLED": (False, "use TEST.CLOSER_LOOKS or TEST.SECOND_LOOK for more looks"),
}


def refuse_unused(values: Mapping[str, Any], source: object) -> None:
    for key, (neutral, advice) in UNUSED_KEYS.items():
        if str(values.get(key, neutral)) != str(neutral):  # Options may come as text.
            raise InputError(f"{source}: {key} {values[key]} cannot apply in prediction; {advice}")


def refuse_sizes_under_square(changes: Mapping[str, Any], square: int, source: object) -> None:
    """`changes` are laid over a config whose INPUT.SQUARE_SIZE is `square`."""
    for key in ("INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST"):
        if square and "INPUT.SQUARE_SIZE" not in changes and str(changes.get(key, 0)) != "0":
            raise InputError(
                f"{source}: {key} has no effect while INPUT.SQUARE_SIZE is {square}. "
                "Change that key, or set it to 0"
            )
