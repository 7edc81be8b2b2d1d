"""Folding BatchNorm with fixed statistics into the convolution before it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch.nn.functional as F
from timm.layers import freeze_batch_norm_2d
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from ..layers import BatchNorm, is_hooked


class _FrozenNorm(nn.Module):
    """Holds a BatchNorm's numbers under their names. On a CPU, `_FoldingConv` applies them."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.eps = norm.eps
        for name in ("weight", "bias", "running_mean", "running_var"):
            self.register_buffer(name, getattr(norm, name).detach().clone())

    def fold_into(self, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        """Torch's own folding returns new parameters, through which no gradient passes."""
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        centre = self.running_mean if bias is None else self.running_mean - bias
        return weight * scale[:, None, None, None], self.bias - centre * scale

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu:
            return x
        return F.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


class _FoldingConv(nn.Conv2d):
    """Scales its kernel rather than its output, which saves a pass over the activations.

    Not on a GPU: it adds a bias in a pass of its own anyway, and folding takes six more launches.
    """

    def __init__(self, conv: Any, norm: _FrozenNorm) -> None:
        super().__init__(**geometry(conv), device="meta")
        self.weight, self.bias = conv.weight, conv.bias
        self.fold = norm.fold_into  # The norm stays its parent's child, and is saved there.

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return super().forward(x)
        return self._conv_forward(x, *self.fold(self.weight, self.bias))


def geometry(conv: nn.Conv2d) -> dict[str, Any]:
    names = "in_channels out_channels kernel_size stride padding dilation groups padding_mode"
    return {name: getattr(conv, name) for name in names.split()}


def _conv_norm_pairs(network: nn.Module) -> Iterator[tuple[nn.Module, str, Any, str, Any]]:
    """The parent of each adjacent pair, and the name and the module of each of the two.

    Only where the order of children is known to be the order of calls.
    """
    for parent in list(network.modules()):
        from_timm = type(parent).__module__.startswith("timm.")
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            in_order = type(parent) is nn.Sequential or (
                from_timm and second == first.replace("conv", "bn")
            )
            if (
                in_order
                and type(conv) in (nn.Conv2d, _FoldingConv)
                and type(norm) in (nn.BatchNorm2d, BatchNorm, _FrozenNorm)
                and norm.weight is not None
                and norm.running_var is not None
                and not (is_hooked(conv) or is_hooked(norm))
            ):
                yield parent, first, conv, second, norm


def freeze_batch_norms(network: nn.Module) -> None:
    """Fix the statistics and the affine part of every BatchNorm, for training."""
    for parent, conv_name, conv, norm_name, norm in _conv_norm_pairs(network):
        frozen = _FrozenNorm(norm)
        parent.add_module(conv_name, _FoldingConv(conv, frozen))
        parent.add_module(norm_name, frozen)
    freeze_batch_norm_2d(network)


def fold_batch_norms(network: nn.Module) -> None:
    """Merge each norm into its convolution for good, for prediction."""
    for parent, conv_name, conv, norm_name, norm in _conv_norm_pairs(network):
        folded = nn.Conv2d(**geometry(conv), device="meta")
        folded.weight, folded.bias = fuse_conv_bn_weights(
            conv.weight,
            conv.bias,
            norm.running_mean,
            norm.running_var,
            norm.eps,
            norm.weight,
            norm.bias,
        )
        parent.add_module(conv_name, folded.eval())
        parent.add_module(norm_name, nn.Identity().eval())
