"""Merging adapters into their layers for good."""

import torch
from torch import nn

from ...ops.dense import Linear
from ..adapters import AdaptedLinear
from ..layers import replace_modules


@torch.no_grad()
def merge_adapters(network: nn.Module, half: torch.dtype | None) -> None:
    """With `half`, the layers are cast to it once, where autocast would cast them at each call."""

    def merged(layer: AdaptedLinear) -> Linear:
        plain = Linear(layer.in_features, layer.out_features, bias=False, device="meta")
        weight = layer.whole_weight() if layer.merged is None else layer.merged
        plain.weight = nn.Parameter(weight.to(half))
        if layer.bias is not None:
            plain.bias = nn.Parameter(layer.bias.to(half))
        return plain

    replace_modules(network, AdaptedLinear, merged)
