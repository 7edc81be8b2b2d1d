"""Torch's counter of multiply-adds, taught the operators that it would pass over on a CPU."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

aten = torch.ops.aten
Shape = Sequence[int]

BILINEAR_CORNERS = 4
# The names of operators that sum products.
_HEAVY = re.compile(r"conv(?!ert)|mm$|mv$|dot$|matmul|linear$|attention|transformer|rnn|lstm|gru")


# Like torch's own formulas, these give two operations for a multiply-add.
def _convolution(_: Shape, weight: Shape, *__: Any, out_shape: Shape, **___: Any) -> int:
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


def _attention(queries: Shape, keys: Shape, values: Shape, *_: Any, **__: Any) -> int:
    return int(sdpa_flop_count(queries, keys, values))


def _bags(table: Shape, rows: Shape, *_: Any, **__: Any) -> int:
    return 2 * math.prod(rows) * table[1]


def _samples(*_: Any, out_shape: Shape, **__: Any) -> int:
    return 2 * BILINEAR_CORNERS * math.prod(out_shape)


def _vector_product(matrix: Shape, *_: Any, **__: Any) -> int:
    return 2 * math.prod(matrix)


_FORMULAS = {
    aten.mkldnn_convolution: _convolution,
    aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    aten._embedding_bag: _bags,
    aten._embedding_bag_forward_only: _bags,
    aten.grid_sampler_2d: _samples,
    aten.mv: _vector_product,
    aten.dot: _vector_product,
}


class Count(TorchDispatchMode):
    """It runs beneath torch's counter, so it sees each operator that reaches a kernel."""

    def __init__(self, formulas: Mapping[Any, Any]) -> None:
        super().__init__()
        self.counter = FlopCounterMode(display=False, custom_mapping={**_FORMULAS, **formulas})
        self.missed: set[str] = set()  # Heavy operators with no formula, as a user's part may call.

    @property
    def multiply_adds(self) -> int:
        return self.counter.get_total_flops() // 2

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        packet = operator.overloadpacket
        if packet not in self.counter.flop_registry and _HEAVY.search(packet.__name__):
            self.missed.add(packet.__name__)
        return operator(*args, **(kwargs or {}))


@contextmanager
def counting(formulas: Mapping[Any, Any] | None = None) -> Iterator[Count]:
    """Count convolutions, products, attention and sampling on the CPU, and any `formulas`."""
    count, fused = Count(formulas or {}), torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # It runs a whole layer as one operator.
    try:
        with torch.no_grad(), count, count.counter:
            yield count
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)
