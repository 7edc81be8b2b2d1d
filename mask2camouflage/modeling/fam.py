"""The Feature Aggregation Module of Mask2Camouflage (Phung and Shuai, ACCV 2024, section 3.2)."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..ops.convolution import Kernel, compose, convolve, convolve_narrow
from ..ops.dense import eager_cpu
from ..ops.pooling import max_plus_mean_pool
from ..ops.winograd import transform_kernel, winograd_conv
from .backbone import Views
from .fast import TwoForms
from .layers import cbr, conv, resize, softmax_blend


class ViewAligner(nn.Module):
    """Projects each view and brings it to the 1.0x size, with a `block` before and after."""

    def __init__(
        self, channels: int, width: int, views: Sequence[str], block: Callable[..., nn.Module]
    ) -> None:
        super().__init__()
        kernels = {"large": 5, "small": 3}
        self.project = nn.ModuleDict({view: conv(channels, width, 1) for view in views})
        self.before = nn.ModuleDict(
            {view: block(width, width, kernels[view]) for view in views if view in kernels}
        )
        self.after = nn.ModuleDict({view: block(width, width, 3) for view in views})

    def resized(self, views: Views, large_block: Callable[[Tensor], Tensor] | None = None) -> Views:
        size = views["middle"].shape[2:]
        maps = {view: project(views[view]) for view, project in self.project.items()}
        if "large" in maps:  # Eq. 1
            block = large_block or self.before["large"]
            maps["large"] = max_plus_mean_pool(block(maps["large"]), size)
        if "small" in maps:  # Eq. 2
            maps["small"] = resize(self.before["small"](maps["small"]), size)
        return maps

    def finished(self, maps: Views) -> list[Tensor]:
        return [block(maps[view]) for view, block in self.after.items()]


class ConcatFAM(nn.Module):
    """FAM as the paper's equations: CBR blocks, concatenation (Eq. 3) and a 1x1 convolution."""

    def __init__(self, channels: int, width: int, views: Sequence[str]) -> None:
        super().__init__()
        self.align = ViewAligner(channels, width, views, cbr)
        self.join = conv(width * len(views), width, 1)
        self.out_channels = width

    def forward(self, views: Views) -> Tensor:
        return self.join(torch.cat(self.align.finished(self.align.resized(views)), 1))


class _NarrowKernels(NamedTuple):
    winograd: Tensor | None
    logits: list[Kernel]  # For each view, 7x7 from its resized map to the blend's logits.
    gate_taps: list[Kernel]  # For each view, 3x3 to what each of the gate's nine taps reads.
    logit_bias: Tensor
    logit_taps: Kernel  # 3x3 from the finished maps to what each tap of the last 3x3 reads.
    inside_taps: Kernel  # The same from a map of ones: the 1x1's bias is absent in the padding.
    last_bias: Tensor


def _kernel(layer: Any) -> Kernel:
    return Kernel(layer.weight, layer.bias)


def _taps(kernel: Kernel) -> Kernel:
    """A 3x3 kernel as a 1x1 one with an output a tap. `_add_taps` completes the convolution."""
    weight = kernel.weight.permute(0, 2, 3, 1).flatten(0, 2)[:, :, None, None]
    return Kernel(weight, weight.new_zeros(len(weight)))


def _add_taps(taps: Tensor, bias: Tensor) -> Tensor:
    selector = torch.eye(taps.shape[1], device=taps.device).view(taps.shape[1], -1, 3, 3)
    return convolve(taps, Kernel(selector.transpose(0, 1), bias))


class GatedFAM(TwoForms):
    """FAM as released: a softmax blend of the views, reduced to a gate on the 1.0x features.

    After the pooling all is linear but the softmax, and ends in four channels. The fast form
    composes those 256-channel convolutions into narrow ones.
    """

    def __init__(self, channels: int, width: int, views: Sequence[str]) -> None:
        super().__init__()
        self.align = ViewAligner(channels, width, views, conv)
        self.blend = nn.Sequential(
            conv(width * len(views), width, 1),
            conv(width, width, 3),
            conv(width, width, 3),
            conv(width, len(views), 1),
        )
        self.gate = conv(width, 1, 3)
        self.out_channels = channels

    def forward(self, views: Views) -> Tensor:
        if self.plain:
            maps = self.align.finished(self.align.resized(views))
            gate = self.gate(softmax_blend(self.blend(torch.cat(maps, 1)), maps))
        else:
            gate = self._fast_gate(views, self.derived())
        return views["middle"] * gate

    def derive(self) -> _NarrowKernels:
        first, second, third, last = (_kernel(layer) for layer in self.blend)
        tail = compose(last, third)
        taps = compose(_taps(tail), second)
        whole = reduce(compose, (second, first), tail)
        after = [_kernel(layer) for layer in self.align.after.values()]
        shares = whole.weight.chunk(len(after), 1)
        no_bias = torch.zeros_like(whole.bias)
        large = self.align.before["large"] if "large" in self.align.before else None
        return _NarrowKernels(
            transform_kernel(_kernel(large).weight)
            if large and _winograd_applies(no_bias)
            else None,
            [
                compose(Kernel(share, no_bias), kernel)
                for share, kernel in zip(shares, after, strict=True)
            ],
            [compose(_taps(_kernel(self.gate)), kernel) for kernel in after],
            whole.bias,
            compose(taps, Kernel(first.weight, torch.zeros_like(first.bias))),
            Kernel(
                compose(taps, Kernel(first.bias[:, None, None, None], first.bias)).weight,
                torch.zeros_like(taps.bias),
            ),
            tail.bias,
        )

    def _fast_gate(self, views: Views, kernels: _NarrowKernels) -> Tensor:
        def large_block(x: Tensor) -> Tensor:
            layer = self.align.before["large"]
            if kernels.winograd is None or not _winograd_applies(x):
                return layer(x)
            return winograd_conv(x, kernels.winograd, _kernel(layer).bias)

        maps = self.align.resized(views, large_block)
        taps = [convolve(*pair) for pair in zip(maps.values(), kernels.gate_taps, strict=True)]
        return _add_taps(softmax_blend(self._logits(maps, kernels), taps), _kernel(self.gate).bias)

    def _logits(self, maps: Views, kernels: _NarrowKernels) -> Tensor:
        def stepwise(maps: Views) -> Tensor:
            finished = torch.cat(self.align.finished(maps), 1)
            inside = convolve(torch.ones_like(finished[:1, :1]), kernels.inside_taps)
            return _add_taps(convolve(finished, kernels.logit_taps) + inside, kernels.last_bias)

        height, width = maps["middle"].shape[2:]
        if torch.compiler.is_exporting() or 10 * (height + width) >= height * width:
            return stepwise(maps)
        pairs = zip(maps.values(), kernels.logits, strict=True)
        logits = sum((convolve_narrow(*pair) for pair in pairs), kernels.logit_bias[:, None, None])
        # The composed kernel misses the zero padding between steps, which reaches 2 pixels in.
        # Those see 5 pixels of input, so they are redone step by step on the joined edges.
        for axis, length in ((2, height), (3, width)):
            edges = {
                view: torch.cat([x.narrow(axis, 0, 5), x.narrow(axis, -5, 5)], axis)
                for view, x in maps.items()
            }
            exact = stepwise(edges)
            inner = logits.narrow(axis, 2, length - 4)
            logits = torch.cat([exact.narrow(axis, 0, 2), inner, exact.narrow(axis, -2, 2)], axis)
        return logits


def _winograd_applies(x: Tensor) -> bool:
    # Its transforms need float32's precision, and cuDNN picks an algorithm by itself.
    return eager_cpu(x) and not torch.is_autocast_enabled("cpu")


class NoFusion(nn.Module):
    """Table 2, row 1: with one view, there is nothing to blend."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.out_channels = channels

    def forward(self, views: Views) -> Tensor:
        return views["middle"]
