"""Disentangled capsule routing (Liu et al., DCR), as STANet's TFA uses it.

I input capsules, J output types, 16 entries a pose; R rows, or columns, of the map.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.dense import eager_cpu
from ..layers import cbr, conv

POSE = 16  # A 4 x 4 matrix.
EPSILON = 1e-6  # Keeps an unused capsule's mass and variance off zero.
VOTES_A_BLOCK = 2**19  # 2 MB of float32, which a core's cache holds.


@dataclass(frozen=True)
class RoutingSettings:
    types: int
    neighbourhood: int
    iterations: int
    inverse_temperature: float


def em_routing(
    votes: Tensor, activations: Tensor, beta_u: Tensor, beta_a: Tensor, settings: RoutingSettings
) -> tuple[Tensor, Tensor]:
    """Poses (R x 16 x J) and activations (R x J), from I x R x 16 x J votes and I x R activations.

    Assignments are updated in log space, where they cannot underflow.
    """
    assignments = torch.full_like(votes[:, :, 0], 1 / settings.types)
    for iteration in range(settings.iterations):
        weights = assignments * activations[..., None]
        mass = weights.sum(0)
        shares = (weights / (mass + EPSILON))[:, :, None]
        mean = (shares * votes).sum(0)
        squares = (votes - mean).square()
        variance = (shares * squares).sum(0) + EPSILON
        spread = 0.5 * variance.log().sum(1)
        logits = settings.inverse_temperature * (beta_a - mass * (beta_u.sum(0) + spread))
        if iteration + 1 < settings.iterations:
            distance = (squares * (0.5 / variance)).sum(2)
            assignments = (F.logsigmoid(logits) - spread - distance).softmax(-1)
    return mean, logits.sigmoid()


class Collapse(nn.Module):
    """A learned mean along the last axis, for each offset of a zero-padded neighbourhood."""

    def __init__(self, length: int, neighbourhood: int) -> None:
        super().__init__()
        self.size = neighbourhood
        self.weight = nn.Parameter(torch.ones(length))
        self.bias = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        """B x C x R x W to B x R x offsets x C."""
        reach, length = self.size // 2, x.shape[-1]
        weight = (
            F.interpolate(self.weight[None, None].to(x.dtype), length, mode="linear")[0, 0] / length
        )
        # Shifting the weights equals shifting the map, and needs no ninefold copy of it.
        shifted = F.pad(weight, (reach, reach)).unfold(0, length, 1).flip(0)
        rows = F.pad(x @ shifted.T, (0, 0, reach, reach))
        return rows.unfold(2, self.size, 1).permute(0, 2, 4, 3, 1).flatten(2, 3) + self.bias


class AxisRouting(nn.Module):
    """Collapses the last axis, then routes each row's capsules."""

    def __init__(self, length: int, settings: RoutingSettings) -> None:
        super().__init__()
        self.settings = settings
        self.collapse_poses = Collapse(length, settings.neighbourhood)
        self.collapse_activations = Collapse(length, settings.neighbourhood)
        inputs = settings.types * settings.neighbourhood**2
        self.transforms = nn.Parameter(
            nn.init.trunc_normal_(torch.empty(inputs, 4, 4, settings.types))
        )
        self.beta_u = nn.Parameter(torch.zeros(POSE, settings.types))
        self.beta_a = nn.Parameter(torch.zeros(settings.types))

    def forward(self, poses: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """B x 16J x R and B x J x R."""
        matrices = self.collapse_poses(poses).flatten(0, 1).flatten(1).unflatten(1, (-1, POSE))
        active = self.collapse_activations(activations).flatten(0, 1).flatten(1).sigmoid()
        blocks: Iterable[tuple[Tensor, Tensor]] = [(matrices, active)]
        if eager_cpu(poses):  # Rows route independently, and a few rows' votes stay in cache.
            step = max(1, VOTES_A_BLOCK // self.transforms.numel())
            blocks = zip(matrices.split(step), active.split(step), strict=True)
        means, presences = zip(*(self._route(*block) for block in blocks), strict=True)
        rows = (-1, poses.shape[2])
        return torch.cat(means).mT.flatten(1).unflatten(0, rows).mT, torch.cat(presences).unflatten(
            0, rows
        ).mT

    def _route(self, matrices: Tensor, active: Tensor) -> tuple[Tensor, Tensor]:
        stacked = matrices.transpose(0, 1).flatten(1).unflatten(1, (-1, 4))
        votes = stacked @ self.transforms.flatten(2).to(stacked.dtype)
        votes = votes.reshape(len(stacked), -1, POSE, self.settings.types)
        return em_routing(votes, active.T, self.beta_u, self.beta_a, self.settings)


class CapsuleBranch(nn.Module):
    def __init__(self, width: int, length: int, settings: RoutingSettings) -> None:
        super().__init__()
        self.enter = cbr(width, width, 3)
        self.poses = conv(width, settings.types * POSE, 1)
        self.activations = conv(width, settings.types, 1)
        self.rows = AxisRouting(length, settings)
        self.columns = AxisRouting(length, settings)
        self.leave = cbr(settings.types * (POSE + 1) + width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = self.enter(x)
        dtype = torch.promote_types(y.dtype, torch.float32)
        poses, activations = self.poses(y).to(dtype), self.activations(y).to(dtype).sigmoid()
        with torch.autocast(x.device.type, enabled=False):  # Variances underflow in half precision.
            row_poses, row_activations = self.rows(poses, activations)
            column_poses, column_activations = self.columns(poses.mT, activations.mT)
        poses = row_poses[..., None] * column_poses[..., None, :]
        activations = (row_activations[..., None] * column_activations[..., None, :]).sigmoid()
        return y + self.leave(torch.cat([poses.to(y.dtype), activations.to(y.dtype), y], 1))
