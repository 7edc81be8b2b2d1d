"""What a TEST.PRECISION stands for on a device."""

import torch

from ...errors import check_choice
from ...ops.dense import computes_bfloat16
from ...ops.int8 import computes_int8


def native_half(device: torch.device) -> torch.dtype | None:
    """Float16 on CUDA, and bfloat16 on a CPU that computes in it."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if computes_bfloat16(device) else None


def half_precision(precision: str, device: torch.device) -> torch.dtype | None:
    """The type to autocast to, if any."""
    check_choice("TEST.PRECISION", precision, ["float32", "auto", "int8"])
    return None if precision == "float32" else native_half(device)


def uses_int8(precision: str, device: torch.device) -> bool:
    return precision == "int8" and computes_int8(device)


def precision_name(precision: str, device: torch.device) -> str:
    name = str(half_precision(precision, device) or torch.float32).removeprefix("torch.")
    return f"int8 and {name}" if uses_int8(precision, device) else name
