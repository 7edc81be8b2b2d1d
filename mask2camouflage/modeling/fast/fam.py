"""The released FAM with its wide convolutions composed into narrow ones."""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.convolution import Kernel, compose, convolve_narrow, tap_selector
from ...ops.dense import eager_cpu
from ...ops.packed import runs_packed
from ...ops.winograd import winograd_conv
from ..layers import softmax_blend
from ..mask2camouflage.fam import GatedFAM
from ..network import Views
from .forms import Composed
from .packing import PackedConv

REACH = 3  # Three 3x3 convolutions lie between a resized map and the blend's logits.
GATE_SIZE = 3


class _NarrowKernels(NamedTuple):
    logits: list[Kernel]  # 7x7, from the joined resized maps to the blend's logits, for each place.
    gate_taps: list[Kernel]  # For each view, 3x3 to what each of the gate's nine taps reads.


def _kernel(layer: Any) -> Kernel:
    return Kernel(layer.weight, layer.bias)


# Zero padding between steps reaches two pixels in. So along an axis a pixel has one of five places,
# the same as on a map of five pixels: first, second, inner, last but one, or last.
PLACES = 5


def _without_padding(kernel: Kernel) -> Kernel:
    """Given a copy of a kernel for each of the 5 x 5 places, clear the taps that read padding."""
    size, device = kernel.weight.shape[-1], kernel.weight.device
    read = (
        torch.arange(PLACES, device=device)[:, None] + torch.arange(size, device=device) - size // 2
    )
    inside = (read >= 0) & (read < PLACES)
    mask = (inside[:, None, :, None] & inside[:, None]).view(PLACES**2, 1, 1, size, size)
    return Kernel((kernel.weight.unflatten(0, (PLACES**2, -1)) * mask).flatten(0, 1), kernel.bias)


def _windows(length: int) -> list[slice]:
    """What each place reads of an axis that is padded by `REACH`."""
    return [
        slice(start, stop + 2 * REACH)
        for start, stop in pairwise([0, 1, 2, length - 2, length - 1, length])
    ]


class ComposedFAM(GatedFAM, Composed):
    """After the pooling all is linear but the softmax, and ends in four channels.

    For a CPU only. A GPU is quick at the wide convolutions, and would idle through the border's
    many small ones.
    """

    def forward(self, views: Views) -> Tensor:
        middle = views["middle"]
        composes = middle.is_cpu and not (self.plain or torch.compiler.is_exporting())
        if not composes or min(middle.shape[2:]) < PLACES:
            return super().forward(views)
        return middle * self._fast_gate(views, self.kernels())

    def compose(self) -> _NarrowKernels:
        first, second, third, last = (_kernel(layer) for layer in self.blend)
        after = [_kernel(layer) for layer in self.align.after.values()]
        tail = compose(last, third)
        copies = Kernel(tail.weight.repeat(PLACES**2, 1, 1, 1), tail.bias.repeat(PLACES**2))
        blend = compose(_without_padding(compose(_without_padding(copies), second)), first)
        no_bias = torch.zeros_like(blend.bias)
        shares = zip(blend.weight.chunk(len(after), 1), after, strict=True)
        parts = [compose(Kernel(share, no_bias), kernel) for share, kernel in shares]
        weights = torch.cat([part.weight for part in parts], 1).chunk(PLACES**2)
        biases = sum((part.bias for part in parts), blend.bias).chunk(PLACES**2)

        taps = self.gate.weight[0].flatten(1).T[:, :, None, None]
        return _NarrowKernels(
            [Kernel(*pair) for pair in zip(weights, biases, strict=True)],
            [compose(Kernel(taps, taps.new_zeros(GATE_SIZE**2)), kernel) for kernel in after],
        )

    def _fast_gate(self, views: Views, kernels: _NarrowKernels) -> Tensor:
        def large_block(x: Tensor) -> Tensor:
            layer = self.align.before["large"]
            if (isinstance(layer, PackedConv) and runs_packed(x)) or not _winograd_applies(x):
                return layer(x)
            return winograd_conv(x, *_kernel(layer))

        maps = list(self.align.resized(views, large_block).values())
        padded, places = F.pad(torch.cat(maps, 1), [REACH] * 4), iter(kernels.logits)
        rows, columns = map(_windows, maps[0].shape[2:])
        bands = [
            torch.cat(
                [convolve_narrow(band[..., window], next(places), 0) for window in columns], 3
            )
            for band in (padded[:, :, window] for window in rows)
        ]
        # Blending is pointwise, so it can follow the gate's weights; only the taps' offsets wait.
        taps = [
            convolve_narrow(*pair, GATE_SIZE // 2)
            for pair in zip(maps, kernels.gate_taps, strict=True)
        ]
        blended = softmax_blend(torch.cat(bands, 2), taps)
        return F.conv2d(
            blended,
            tap_selector(blended, GATE_SIZE, GATE_SIZE),
            self.gate.bias,
            padding=GATE_SIZE // 2,
        )


def _winograd_applies(x: Tensor) -> bool:
    # Its transforms need float32's precision, and cuDNN picks an algorithm by itself.
    return eager_cpu(x) and not torch.is_autocast_enabled("cpu")
