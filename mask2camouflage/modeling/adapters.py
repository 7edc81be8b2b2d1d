"""Low-rank adapters on a frozen trunk's linear layers (LoRA, Hu et al. 2021)."""

from collections import defaultdict
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..ops.dense import Linear, linear

ADAPTER_NAMES = ("adapter_down", "adapter_up")


class AdaptedLinear(Linear):
    """A frozen layer whose weight is W + up x down, if it has an adapter.

    With a `rank` it has one that learns. Without, it has whichever the loaded weights bring, fixed.
    W and the adapter are saved apart, so that a weight file can leave W out.
    """

    adapter_down: nn.Parameter | None  # rank x inputs
    adapter_up: nn.Parameter | None  # outputs x rank
    merged: Tensor | None  # The whole weight under a fixed adapter, which so costs no time.
    for_this_pass: tuple[Tensor, Tensor | None] | None = None  # Set by `merged_for_a_pass`.

    def __init__(self, layer: nn.Linear, rank: int = 0) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias
        self.learns = rank > 0
        self.register_buffer("merged", None, persistent=False)
        self.register_parameter("adapter_down", None)
        self.register_parameter("adapter_up", None)
        if self.learns:
            self._start_adapter(rank)

    def _start_adapter(self, rank: int) -> None:
        """One that has no effect yet."""
        down = (torch.randn(rank, self.in_features) / self.in_features**0.5).to(self.weight)
        up = self.weight.new_zeros(self.out_features, rank)
        if self.adapter_down is None or self.adapter_up is None:
            self.adapter_down = nn.Parameter(down, self.learns)
            self.adapter_up = nn.Parameter(up, self.learns)
        else:  # An optimizer may hold these parameters already.
            self.adapter_down.data, self.adapter_up.data = down, up

    def fit_to(self, tensors: MutableMapping[str, Tensor], prefix: str) -> None:
        """Make room for the adapter in `tensors`. If one must learn and they lack it, add it."""
        down, up = (prefix + name for name in ADAPTER_NAMES)
        if down in tensors and tensors[down].ndim == 2:
            if self.adapter_down is None or len(self.adapter_down) != len(tensors[down]):
                self._start_adapter(len(tensors[down]))
        elif not self.learns:
            self.adapter_down = self.adapter_up = self.merged = None
        elif up not in tensors:
            assert self.adapter_down is not None and self.adapter_up is not None
            tensors[down] = self.adapter_down.detach().clone()
            tensors[up] = torch.zeros_like(self.adapter_up)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        if self.adapter_down is not None and not self.learns:
            self.merged = self.whole_weight()

    def whole_weight(self) -> Tensor:
        if self.adapter_down is None or self.adapter_up is None:
            return self.weight
        # In half precision, the sum would round a young adapter away.
        with torch.autocast(self.weight.device.type, enabled=False):
            return torch.addmm(self.weight, self.adapter_up, self.adapter_down)

    def forward(self, x: Tensor) -> Tensor:
        if self.for_this_pass is not None:
            return linear(x, *self.for_this_pass)
        if self.merged is not None:
            return linear(x, self.merged, self.bias)
        # A whole weight's gradient costs a third matrix product. A GPU gains more than that from
        # passing over the tokens once, and so does any device where no gradient is wanted.
        if self.learns and x.device.type == "cpu" and torch.is_grad_enabled():
            assert self.adapter_down is not None and self.adapter_up is not None
            update = linear(linear(x, self.adapter_down), self.adapter_up)
            return super().forward(x) + update
        return linear(x, self.whole_weight(), self.bias)


def learning_adapters(network: nn.Module) -> list[AdaptedLinear]:
    return [
        layer for layer in network.modules() if isinstance(layer, AdaptedLinear) and layer.learns
    ]


@contextmanager
def merged_for_a_pass(layers: Sequence[AdaptedLinear], half: torch.dtype | None) -> Iterator[None]:
    """Merge and cast the layers of each shape at once, rather than each at each call.

    Enter it outside autocast, and run one forward and its backward pass inside.
    """
    alike: dict[Any, list[Any]] = defaultdict(list)
    for layer in layers:
        assert layer.adapter_down is not None
        alike[layer.weight.shape, len(layer.adapter_down), layer.bias is None].append(layer)

    def stacked(group: list[Any], name: str) -> Tensor:
        return torch.stack([getattr(layer, name) for layer in group])

    try:
        for group in alike.values():
            parts = (stacked(group, name) for name in ("weight", "adapter_up", "adapter_down"))
            weights = torch.baddbmm(*parts).to(half)
            unbiased = group[0].bias is None
            biases = [None] * len(group) if unbiased else stacked(group, "bias").to(half)
            for layer, weight, bias in zip(group, weights, biases, strict=True):
                layer.for_this_pass = weight, bias
        yield
    finally:
        for layer in layers:
            layer.for_this_pass = None
