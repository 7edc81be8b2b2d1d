"""Folding BatchNorm with fixed statistics into the convolution before it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from timm.layers import freeze_batch_norm_2d
from torch import Tensor, nn


def _conv_norm_pairs(network: nn.Module) -> Iterator[tuple[nn.Module, str, nn.Conv2d, Any]]:
    """The parent, the norm's name, the convolution and the norm of each adjacent pair.

    Only where the order of children is known to be the order of calls.
    """
    for parent in list(network.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            in_order = type(parent) is nn.Sequential or second == first.replace("conv", "bn")
            plain = isinstance(norm, nn.BatchNorm2d | _FrozenNorm) and not hasattr(norm, "act")
            if in_order and plain and type(conv) in (nn.Conv2d, _FoldingConv):
                assert isinstance(conv, nn.Conv2d)
                yield parent, second, conv, norm


def _folded(conv: nn.Conv2d, norm: Any) -> tuple[Tensor, Tensor]:
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    centre = norm.running_mean if conv.bias is None else norm.running_mean - conv.bias
    return conv.weight * scale[:, None, None, None], norm.bias - centre * scale


class _FrozenNorm(nn.Module):
    """Holds a BatchNorm's numbers under their usual names. `_FoldingConv` applies them."""

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.eps = norm.eps
        for name in ("weight", "bias", "running_mean", "running_var"):
            self.register_buffer(name, getattr(norm, name).detach().clone())

    def forward(self, x: Tensor) -> Tensor:
        return x


class _FoldingConv(nn.Conv2d):
    """Scales its kernel rather than its output, which saves a pass over the activations."""

    norm: _FrozenNorm

    def forward(self, x: Tensor) -> Tensor:
        return self._conv_forward(x, *_folded(self, self.norm))


def freeze_batch_norms(network: nn.Module) -> None:
    """Fix the statistics and the affine part of every BatchNorm, for training."""
    for parent, name, conv, norm in _conv_norm_pairs(network):
        frozen = _FrozenNorm(norm)
        parent.add_module(name, frozen)
        conv.__class__ = _FoldingConv
        vars(conv)["norm"] = frozen  # Not as a child, so it is saved once.
    freeze_batch_norm_2d(network)


@torch.no_grad()
def fold_batch_norms(network: nn.Module) -> None:
    """Merge each norm into its convolution for good, for prediction."""
    for parent, name, conv, norm in _conv_norm_pairs(network):
        conv.weight, conv.bias = (nn.Parameter(tensor) for tensor in _folded(conv, norm))
        conv.__class__ = nn.Conv2d
        parent.add_module(name, nn.Identity())
