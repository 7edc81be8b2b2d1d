"""Convolutions whose weights are laid out for oneDNN once, rather than at each call.

The operators are those that Inductor uses for a frozen graph.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from .dense import eager_cpu, has_x86_kernels

REMEMBERED_LAYOUTS = 2**14  # A hundred for each size of photo, at a kilobyte each.


class Geometry(NamedTuple):
    padding: tuple[int, ...] = (0, 0)
    stride: tuple[int, ...] = (1, 1)
    dilation: tuple[int, ...] = (1, 1)
    groups: int = 1


def runs_packed(x: Tensor) -> bool:
    """Whether it is float32 that needs no gradient, on a CPU that has oneDNN's x86 kernels."""
    return (
        eager_cpu(x)
        and x.dtype == torch.float32
        and not (x.requires_grad or torch.is_autocast_enabled("cpu"))
        and has_x86_kernels()
    )


def _pack(weight: Tensor, geometry: Geometry, inputs: torch.Size) -> Tensor:
    return torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, inputs)


@lru_cache(REMEMBERED_LAYOUTS)
def _layout(weight: torch.Size, geometry: Geometry, inputs: torch.Size, threads: int) -> bytes:
    """What oneDNN wants for these sizes and threads. It tells that only by packing something."""
    packed = _pack(torch.empty(weight), geometry, inputs)
    return bytes(torch.ops.mkldnn._get_mkldnn_serialized_md(packed).numpy())


class PackedKernel:
    """`F.conv2d` with the weight that `make_weight` gives, which is kept only in packed form.

    There is a copy for each layout that the inputs' sizes have called for, mostly two or three.
    Given the wrong one, oneDNN can take fifty times as long to convert it as to convolve.
    """

    def __init__(
        self,
        make_weight: Callable[[], Tensor],
        shape: torch.Size,
        bias: Tensor | None,
        geometry: Geometry,
    ) -> None:
        self.make_weight, self.shape, self.bias, self.geometry = make_weight, shape, bias, geometry
        self.packed: dict[bytes, Tensor] = {}

    def __call__(self, x: Tensor) -> Tensor:
        layout = _layout(self.shape, self.geometry, x.shape, torch.get_num_threads())
        if layout not in self.packed:
            self.packed[layout] = _pack(self.make_weight(), self.geometry, x.shape)
        x = x.contiguous(memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_pointwise(
            x, self.packed[layout], self.bias, *self.geometry, "none", [], ""
        )
