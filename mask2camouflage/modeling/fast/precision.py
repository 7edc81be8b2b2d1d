"""What a TEST.PRECISION stands for on a device."""

import torch

from ...errors import check_choice
from ...ops.dense import computes_bfloat16


def half_precision(precision: str, device: torch.device) -> torch.dtype | None:
    """The type to autocast to, if any."""
    check_choice("TEST.PRECISION", precision, ["float32", "auto"])
    if precision == "float32":
        return None
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if computes_bfloat16(device) else None
