"""Linear layers in 8 bits on oneDNN: twice as fast as bfloat16, and four times float32."""

from functools import cache, cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .dense import eager_cpu, has_x86_kernels

TOP, MIDDLE = 255, 128  # Of a byte.
SPREADS = 4.25  # A normal value passes this many standard deviations once in 50,000.


def computes_int8(device: torch.device) -> bool:
    return device.type == "cpu" and has_x86_kernels()


def _pack(levels: Tensor, steps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    zero_points = torch.zeros(len(steps), dtype=torch.int64)
    return torch.ops.onednn.qlinear_prepack(levels, None), steps, zero_points


@cache
def largest_weight() -> int:
    """Without VNNI, oneDNN adds two products in 16 bits, where 2 x 255 x 127 does not fit.

    It is tried out, as no one flag of the CPU tells which instructions oneDNN takes.
    """
    side = 64
    x = torch.full((side, side), TOP, dtype=torch.uint8)
    packed = _pack(torch.full((side, side), 127, dtype=torch.int8), torch.ones(side))
    y = torch.ops.onednn.qlinear_pointwise(
        x, 1.0, 0, *packed, None, 1.0, 0, torch.float32, "none", [], ""
    )
    return 127 if (y == side * TOP * 127).all() else 63


class _Int8Linear(nn.Module):
    levels: Tensor  # outputs x inputs, int8
    steps: Tensor  # What one level is worth, for each output.
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        steps = weight.abs().amax(1).clamp(min=torch.finfo().tiny) / largest_weight()
        self.register_buffer("levels", (weight / steps[:, None]).round().to(torch.int8))
        self.register_buffer("steps", steps)
        self.register_buffer("bias", bias)

    @cached_property
    def _packed(self) -> tuple[Tensor, Tensor, Tensor]:
        return _pack(self.levels, self.steps)

    def __getstate__(self) -> dict[str, Any]:
        """oneDNN's own layout cannot be copied."""
        return {key: x for key, x in super().__getstate__().items() if key != "_packed"}

    def product(
        self, x: Tensor, step: float, zero: int, bias: Tensor | None, dtype: torch.dtype, gelu: bool
    ) -> Tensor:
        """The layer on bytes `x`, which stand for (x - zero) x step."""
        if not eager_cpu(x):
            y = F.linear((x.float() - zero) * step, self.levels * self.steps[:, None], bias)
            return (F.gelu(y) if gelu else y).to(dtype)
        then: tuple[Any, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
        return torch.ops.onednn.qlinear_pointwise(
            x, step, zero, *self._packed, bias, 1.0, 0, dtype, *then
        )


class NormalInt8Linear(_Int8Linear):
    """For inputs that are spread like standard normal values, which one fixed scale suits."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool = False) -> None:
        super().__init__(weight, bias)
        self.gelu = gelu

    def forward(self, x: Tensor) -> Tensor:
        step = SPREADS / MIDDLE
        # The cast rounds down, hence the half.
        levels = torch.add(MIDDLE + 0.5, x.float(), alpha=1 / step).clamp_(0, TOP).byte()
        half = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
        dtype = torch.bfloat16 if half == torch.bfloat16 else torch.float32
        return self.product(levels, step, MIDDLE, self.bias, dtype, self.gelu)


class RowInt8Linear(_Int8Linear):
    """For any inputs: each token is scaled by its own range."""

    row_sums: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__(weight, bias)
        self.register_buffer("row_sums", self.levels.sum(1) * self.steps)

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        lowest = x.amin(-1, keepdim=True)
        step = ((x.amax(-1, keepdim=True) - lowest) / TOP).clamp_(min=1e-12)
        zero = (-lowest / step).round_()  # A whole level, so that the many zeros stay exact.
        levels = torch.addcdiv(zero + 0.5, x, step).clamp_(0, TOP).byte()
        y = self.product(levels, 1.0, 0, None, torch.float32, gelu=False)
        return torch.addcmul(self.bias, y.addcmul_(zero, self.row_sums, value=-1), step)
