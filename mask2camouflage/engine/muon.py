"""timm's Muon, with the matrices of each shape orthogonalised as one batch."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from timm.optim import muon
from torch import Tensor


class BatchedMuon(muon.Muon):
    """A matrix costs timm some twenty launches. Its state and its other parameters stay timm's."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        every = [group["params"] for group in self.param_groups]
        try:
            for group in self.param_groups:
                # In a parameter's first step, timm decides whether it is a matrix.
                matrices = [p for p in group["params"] if self._is_ready(p)]
                if matrices:
                    self._update(group, matrices)
                group["params"] = [p for p in group["params"] if not self._is_ready(p)]
            super().step()
        finally:
            for group, parameters in zip(self.param_groups, every, strict=True):
                group["params"] = parameters
        return loss

    def _is_ready(self, parameter: Tensor) -> bool:
        return parameter.grad is not None and "momentum_buffer" in self.state[parameter]

    def _update(self, group: dict[str, Any], matrices: list[Any]) -> None:
        gradients = [p.grad for p in matrices]
        moves = momenta = [self.state[p]["momentum_buffer"] for p in matrices]
        torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
        if group["nesterov"]:
            moves = list(torch._foreach_lerp(gradients, momenta, group["momentum"]))
        alike: dict[torch.Size, dict[Tensor, Tensor]] = defaultdict(dict)
        for parameter, move in zip(matrices, moves, strict=True):
            flat = move.flatten(1)
            alike[flat.shape][parameter] = flat
        coefficients = muon.resolve_ns_coefficients(group["ns_coefficients"], muon._COEFFICIENTS)
        for shape, members in alike.items():
            batch = muon.zeropower_via_newtonschulz(
                torch.stack(list(members.values())), group["ns_steps"], coefficients, group["eps"]
            ).to(matrices[0].dtype, memory_format=torch.contiguous_format)
            updates = [x.view_as(p) for p, x in zip(members, batch, strict=True)]
            rate = group["lr"] * muon.get_lr_scale(shape, group["adjust_lr_fn"])
            torch._foreach_add_(list(members), updates, alpha=-rate)
