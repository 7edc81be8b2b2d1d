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
    norms = torch.stack([torch.linalg.vector_norm(x).float() for x in tensors]).tolist()
    return [(x.data_ptr(), x._version, norm) for x, norm in zip(tensors, norms, strict=True)]


class FastCopy:
    """In a lower precision, only the very same form rounds as `Predictor` does."""

    def __init__(self) -> None:
        self.held: tuple[list[Any], Network] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FastCopy, ()  # A copy of the model starts without one.

    def of(self, model: Network, precision: str) -> Network:
        fingerprint = _fingerprint(model)
        if self.held is None or self.held[0] != fingerprint:
            self.held = None  # Its memory first.
            self.held = fingerprint, fast_form(copy.deepcopy(model), precision)
        return self.held[1]
