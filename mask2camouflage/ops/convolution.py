"""Exact ways to spend less on convolutions with stride 1."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .dense import eager_cpu, linear


class Kernel(NamedTuple):
    weight: Tensor
    bias: Tensor


def compose(second: Kernel, first: Kernel) -> Kernel:
    """One kernel for `first` then `second`. Exact wherever `second` reads no zero padding."""
    with torch.autocast(first.weight.device.type, enabled=False):
        weight = F.conv_transpose2d(second.weight, first.weight)
        return Kernel(weight, second.bias + second.weight.sum((2, 3)) @ first.bias)


def convolve(x: Tensor, kernel: Kernel) -> Tensor:
    return F.conv2d(x, *kernel, padding=kernel.weight.shape[-1] // 2)


def convolve_narrow(x: Tensor, kernel: Kernel) -> Tensor:
    """`convolve` for two or three outputs, which would leave most of a vector register idle.

    One matrix product gives every tap's share, and `fold` adds them up at their offsets.
    """
    if not eager_cpu(x):
        return convolve(x, kernel)
    size = kernel.weight.shape[-1]
    taps = kernel.weight.flip(2, 3).permute(0, 2, 3, 1).flatten(0, 2)
    shares = linear(x.permute(0, 2, 3, 1), taps).flatten(1, 2).transpose(1, 2)
    return F.fold(shares, x.shape[2:], size, padding=size // 2) + kernel.bias[:, None, None]
