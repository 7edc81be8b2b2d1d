"""Keeping clear of the faults of torch's kernels for Apple's GPUs ("mps").

They give wrong numbers, and no error, for tensors that are not laid out plainly: a convolution of
a slice of channels (pytorch/pytorch#180984) or with a sliced weight (#192212), a norm or a pool of
a channels-last view (#174345), and attention on permuted heads (#181133).
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_READ_LAYOUTS = {
    *(F.conv1d, F.conv2d, F.conv_transpose2d, F.linear, F.scaled_dot_product_attention),
    *(F.batch_norm, F.group_norm, F.layer_norm),
    *(F.avg_pool2d, F.max_pool2d, F.adaptive_avg_pool2d),
    *(F.interpolate, F.grid_sample, F.embedding_bag, F.pad, F.pixel_shuffle),
}
_ONE_THREAD = threading.RLock()  # All threads would write to one Metal command buffer.


def _plain(x: Any) -> Any:
    if not isinstance(x, Tensor) or (x.is_contiguous() and not x.storage_offset()):
        return x
    return x.clone(memory_format=torch.contiguous_format)


class PlainLayouts(TorchFunctionMode):
    """As a mode, it reaches into timm's trunks and users' parts too."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _READ_LAYOUTS:
            args, kwargs = map(_plain, args), {name: _plain(x) for name, x in kwargs.items()}
        return function(*args, **kwargs)


@contextmanager
def safely_on(device: torch.device) -> Iterator[None]:
    """Around all work on `device`. It changes nothing on any other kind."""
    if device.type != "mps":
        yield
        return
    with _ONE_THREAD, PlainLayouts():
        yield
