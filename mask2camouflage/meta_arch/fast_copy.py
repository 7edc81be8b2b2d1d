"""A model's fast form for Detectron2's tools, which hold the model itself and may change it."""

import copy
from typing import Any

import torch
from torch import nn

from ..modeling.fast.forms import fast_form
from ..modeling.network import Network


def _fingerprint(model: nn.Module) -> list[Any]:
    """Torch counts no change made through `.data`, as weight averaging's are, hence the norms."""
    tensors = [x.detach() for x in (*model.parameters(), *model.buffers()) if x.is_floating_point()]
    norms = torch.stack(torch._foreach_norm(tensors)).tolist()
    versions = [(x.data_ptr(), x.is_inference() or x._version) for x in tensors]
    attributes = (x for module in model.modules() for x in (module, *vars(module).values()))
    settings = [x if isinstance(x, int | float | str) else id(x) for x in attributes]
    return [norms, versions, settings]


class FastCopy:
    """In a lower precision, only the very same form rounds as `Predictor` does."""

    def __init__(self) -> None:
        self.held: tuple[list[Any], Network] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FastCopy, ()  # A copy of the model starts without one.

    def of(self, model: Network, precision: str) -> Network:
        fingerprint, held = _fingerprint(model), self.held  # Another thread may drop it.
        if held is None or held[0] != fingerprint:
            self.held = held = None  # Its memory first.
            self.held = held = fingerprint, fast_form(copy.deepcopy(model), precision)
        return held[1]
