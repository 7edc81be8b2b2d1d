"""The plain and the fast form of a network. Both have the same weights and the same outputs."""

from typing import Any, TypeVar

import torch
from torch import nn

from .adapters import merge_adapters
from .attention import join_branches
from .folding import fold_batch_norms
from .int8_vit import quantise_vits
from .packing import pack_convolutions
from .precision import half_precision, uses_int8

Network = TypeVar("Network", bound=nn.Module)


class Composed(nn.Module):
    """A subclass that runs kernels composed from its weights, or with `plain`, its equations."""

    plain = False
    _fixed_kernels: Any = None

    def compose(self) -> Any:
        raise NotImplementedError

    def kernels(self) -> Any:
        """Composed anew at each call while the weights can change, so that gradients reach them."""
        return self.compose() if self._fixed_kernels is None else self._fixed_kernels


def plain_form(network: Network) -> Network:
    for module in network.modules():
        if isinstance(module, Composed):
            module.plain = True
    return network


@torch.no_grad()
def fast_form(network: Network, precision: str = "float32") -> Network:
    """Rewrite `network` in place for prediction on its device. It can no longer load or learn.

    It must then run under `torch.autocast` to the `half_precision` of that TEST.PRECISION.
    """
    device = next(network.parameters(), torch.empty(0)).device
    half, int8 = half_precision(precision, device), uses_int8(precision, device)
    merge_adapters(network, None if int8 else half)
    if int8:
        quantise_vits(network, half)
    fold_batch_norms(network.eval())
    join_branches(network)
    pack_convolutions(network)
    network.requires_grad_(False)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.contiguous(memory_format=torch.channels_last)
    for module in network.modules():
        if isinstance(module, Composed):
            module._fixed_kernels = module.compose()
    return network
