"""Small pieces that both networks use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Self, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..ops.dense import Linear

Module = TypeVar("Module", bound=nn.Module)


def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear and without antialiasing, as everywhere in both networks."""
    if not torch.compiler.is_exporting() and tuple(x.shape[-2:]) == tuple(size):
        return x
    return F.interpolate(x, tuple(size), mode="bilinear", align_corners=False)


def conv(inputs: int, outputs: int, kernel: int, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)


class BatchNorm(nn.BatchNorm2d):
    """Uses its running statistics where a batch has one value a channel, and so no variance."""

    @classmethod
    def replacing(cls, norm: nn.BatchNorm2d) -> Self:
        ours = cls(norm.num_features, norm.eps, norm.momentum, norm.affine)
        ours.load_state_dict(norm.state_dict())
        return ours

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel() == x.shape[1]:
            return F.batch_norm(
                x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
            )
        return super().forward(x)


def cbr(
    inputs: int, outputs: int, kernel: int, dilation: int = 1, stride: int = 1
) -> nn.Sequential:
    """Both papers' CBR: convolution, BatchNorm, ReLU."""
    padding = dilation * (kernel // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False),
        BatchNorm(outputs),
        nn.ReLU(inplace=True),
    )


class Dropout(nn.Dropout):
    """Keeps its mask as booleans for the backward pass; on the CPU, torch's keeps floats."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.native_dropout(x, self.p, True)[0] if self.training and self.p else x


def mlp(width: int, hidden: int, activation: nn.Module, dropout: float = 0.0) -> nn.Sequential:
    # Dropout commutes with a ReLU, and ahead of it leaves one tensor to keep rather than two.
    return nn.Sequential(Linear(width, hidden), Dropout(dropout), activation, Linear(hidden, width))


def softmax_blend(logits: Tensor, maps: Sequence[Tensor]) -> Tensor:
    """The sum of `maps`, weighted at each pixel by a softmax over the channels of `logits`."""
    shares = logits.softmax(1).split(1, 1)
    blend = maps[0] * shares[0]
    for x, share in zip(maps[1:], shares[1:], strict=True):
        blend = torch.addcmul(blend, x, share)
    return blend


def to_tokens(x: Tensor) -> Tensor:
    """B x C x H x W to B x HW x C."""
    return x.flatten(2).transpose(1, 2)


def to_map(tokens: Tensor, size: Sequence[int]) -> Tensor:
    """B x HW x C to B x C x H x W."""
    return tokens.unflatten(1, tuple(size)).permute(0, 3, 1, 2)


class Recomputable(nn.Module):
    """A module that calls its blocks through `run_block`."""

    recomputes = False

    def recompute_activations(self) -> None:
        """Activation checkpointing: trade a second pass through the blocks for memory."""
        self.recomputes = True


def run_block(owner: Recomputable, block: Callable[..., Any], *inputs: Any) -> Any:
    """Call `block`. After `recompute_activations`, its activations are not kept for backward."""
    if not (owner.recomputes and owner.training and torch.is_grad_enabled()):
        return block(*inputs)
    if torch.compiler.is_compiling():  # The compiler updates statistics once by itself.
        return checkpoint(block, *inputs, use_reentrant=False)
    contexts = nullcontext(), _statistics_held(owner)
    return checkpoint(block, *inputs, use_reentrant=False, context_fn=lambda: contexts)


@contextmanager
def _statistics_held(owner: nn.Module) -> Iterator[None]:
    """The repeated pass must not count the batch again in BatchNorm's running statistics."""
    momenta = {m: m.momentum for m in owner.modules() if isinstance(m, nn.BatchNorm2d)}
    try:
        for norm in momenta:
            norm.momentum = 0.0
        yield
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum


def replace_modules(
    network: nn.Module, kind: type[Module], replacement: Callable[[Module], nn.Module]
) -> None:
    """Replace each module of exactly that class. Subclasses and hooked ones do more, and stay."""
    for parent in [module for module in network.modules() if list(module.children())]:
        for name, child in list(parent.named_children()):
            if type(child) is kind and not is_hooked(child):
                parent.add_module(name, replacement(child).train(child.training))


def is_hooked(module: nn.Module) -> bool:
    """Whether it has a hook, or any module in it has."""
    return any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())
