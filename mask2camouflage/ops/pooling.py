"""The pooling that brings the 1.5x view down to the 1.0x size."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def max_plus_mean_pool(x: Tensor, size: Sequence[int]) -> Tensor:
    """Adaptive max-pool plus adaptive average-pool, for a map at most twice `size`."""
    if x.device.type in ("cpu", "cuda") and not torch.compiler.is_exporting():
        shape = size[0], size[1]
        return F.adaptive_max_pool2d(x, shape) + F.adaptive_avg_pool2d(x, shape)
    # ONNX has no adaptive pooling, and Apple's GPUs have it only for sizes that divide.
    # At this ratio a window has two or three pixels, or one.
    largest = mean = x
    for axis, length in zip((2, 3), size, strict=True):
        cells = torch.arange(length, device=x.device)
        first = cells * x.shape[axis] // length
        last = ((cells + 1) * x.shape[axis] + length - 1) // length - 1
        picks = [torch.minimum(first + step, last) for step in range(3)]
        a, b, c = (largest.index_select(axis, pick) for pick in picks)
        largest = torch.maximum(torch.maximum(a, b), c)
        a, b, c = (mean.index_select(axis, pick) for pick in picks)
        count = (last - first + 1).to(x.dtype).view(-1, *[1] * (3 - axis))
        mean = (a + b + c * (count - 2)) / count
    return largest + mean
