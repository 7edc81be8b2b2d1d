"""Convolutions with fixed weights, prepared once for a CPU."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from ...ops.packed import Geometry, PackedKernel, runs_packed
from ...ops.winograd import KERNEL_SIZES, packed_winograd
from ..layers import replace_modules
from .folding import geometry

# With fewer channels, Winograd's transforms cost more than they save.
FEWEST_WINOGRAD_CHANNELS = 64


class PackedConv(nn.Conv2d):
    """Packs at its first float32 call on a CPU, so no other device, type or export pays."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__(**geometry(conv), device="meta")
        self.weight, self.bias = conv.weight, conv.bias

    def forward(self, x: Tensor) -> Tensor:
        # A user's part that chose another memory format may rely on getting it back.
        channels_last = x.ndim == 4 and x.stride(1) == 1
        return (
            self._packed(x) if channels_last and runs_packed(x) and len(x) else super().forward(x)
        )

    @cached_property
    def _packed(self) -> Callable[[Tensor], Tensor]:
        assert not isinstance(self.padding, str)
        weight, size = self.weight, self.kernel_size[0]
        steps = Geometry(self.padding, self.stride, self.dilation, self.groups)
        if (
            size in KERNEL_SIZES
            and (self.kernel_size, steps) == ((size, size), Geometry((size // 2, size // 2)))
            and min(self.in_channels, self.out_channels) >= FEWEST_WINOGRAD_CHANNELS
        ):
            return packed_winograd(weight, self.bias)
        return PackedKernel(lambda: weight, weight.shape, self.bias, steps)

    def __getstate__(self) -> dict[str, Any]:
        """oneDNN's tensors can be neither copied nor pickled."""
        return {key: x for key, x in super().__getstate__().items() if key != "_packed"}


def pack_convolutions(network: nn.Module) -> None:
    def packed(conv: nn.Conv2d) -> nn.Module:
        usual = conv.padding_mode == "zeros" and not isinstance(conv.padding, str)
        return PackedConv(conv) if usual and conv.weight.is_cpu else conv

    replace_modules(network, nn.Conv2d, packed)
