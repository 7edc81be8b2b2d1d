"""Watching for the operators that make the host and a device wait for each other."""

from collections import Counter
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten

_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_DEPENDS_ON_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _reads_values(operator: Any, arguments: Any) -> bool:
    """Whether the host needs a tensor's values, if only for the shape of the result."""
    if operator.overloadpacket in _INDEXING:
        return any(index.dtype == torch.bool for index in _tensors(arguments[1]))
    return not _DEPENDS_ON_VALUES.isdisjoint(operator.tags)


def _crosses(operator: Any, inputs: list[Tensor], outputs: list[Tensor]) -> bool:
    if operator is aten.lift_fresh.default:  # All that is seen of `torch.tensor(..., device=...)`.
        return not outputs[0].is_cpu
    copies = operator.overloadpacket in (aten._to_copy, aten.copy_)
    # Any other operator takes a lone number on the host as an argument of its kernel.
    moved = inputs + outputs if copies else [x for x in inputs if x.ndim or not x.is_cpu]
    return len({x.device for x in moved}) > 1


class RoundTrips(TorchDispatchMode):
    """Counts this thread's operators by name.

    Meta tensors can stand in for a device's, but their uploads from Python lists go unseen.
    """

    def __init__(self) -> None:
        super().__init__()
        self.launches: Counter[str] = Counter()  # All that run on a device, but for views.
        self.trips: Counter[str] = Counter()  # Those that a CUDA graph cannot hold.
        self.read: WeakValueDictionary[int, Tensor] = WeakValueDictionary()

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **(kwargs or {}))
        inputs, outputs = _tensors((args, kwargs)), _tensors(result)
        if not all(x.is_cpu for x in inputs + outputs):
            self.read.update({id(x): x for x in inputs})
            name = operator.overloadpacket.__name__
            if not operator.is_view:
                self.launches[name] += 1
            if _reads_values(operator, args) or _crosses(operator, inputs, outputs):
                self.trips[name] += 1
        return result
