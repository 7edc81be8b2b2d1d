"""Exact ways to spend less on convolutions with stride 1."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .dense import eager_cpu


class Kernel(NamedTuple):
    weight: Tensor
    bias: Tensor


def compose(second: Kernel, first: Kernel) -> Kernel:
    """One kernel for `first` then `second`. Exact wherever `second` reads no zero padding."""
    with torch.autocast(first.weight.device.type, enabled=False):
        weight = F.conv_transpose2d(second.weight, first.weight)
        return Kernel(weight, second.bias + second.weight.sum((2, 3)) @ first.bias)


def convolve_narrow(x: Tensor, kernel: Kernel, padding: int) -> Tensor:
    """A convolution with few outputs, which would leave much of a vector register idle.

    Each column of the kernel gets outputs of its own, and a second, tiny step adds them up.
    """
    if not eager_cpu(x):
        return F.conv2d(x, *kernel, padding=padding)
    size = kernel.weight.shape[-1]
    if not padding and x.shape[2:] == (size, size):  # One pixel is not worth oneDNN's set-up.
        window, weight = (tensor.permute(0, 2, 3, 1).flatten(1) for tensor in (x, kernel.weight))
        return F.linear(window, weight, kernel.bias)[:, :, None, None]
    columns = kernel.weight.permute(0, 3, 1, 2).flatten(0, 1)[..., None]
    shares = F.conv2d(x, columns, padding=(padding, 0))
    return F.conv2d(shares, tap_selector(shares, 1, size), kernel.bias, padding=(0, padding))


def tap_selector(taps: Tensor, height: int, width: int) -> Tensor:
    """The kernel that adds up channels laid out (output, row, column), each at its offset."""
    identity = torch.eye(taps.shape[1], device=taps.device, dtype=taps.dtype)
    return identity.view(len(identity), -1, height, width).transpose(0, 1)
