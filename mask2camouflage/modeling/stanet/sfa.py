"""STANet's encoder transitions and Scale-Feature Attention (Liu et al., PRCV 2024, section 3.1)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...ops.pooling import max_plus_mean_pool
from ..layers import BatchNorm, cbr, conv, resize, softmax_blend, to_map, to_tokens
from ..network import Views

GROUPS = (("large", "middle"), ("large", "middle", "small"), ("middle", "small"))
DILATIONS = (2, 5, 7)  # ZoomNet's.
GATE_REDUCTION, SPATIAL_KERNEL = 16, 7  # CBAM's.
NARROWEST_GATE = 4  # With fewer units, a narrow network's ReLUs could all start dead.


class AtrousTransition(nn.Module):
    """ZoomNet's transition for the coarsest level."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        dilated = (cbr(channels, width, 3, dilation) for dilation in DILATIONS)
        self.branches = nn.ModuleList([cbr(channels, width, 1), *dilated])
        self.whole = cbr(channels, width, 1)
        self.join = cbr((len(self.branches) + 1) * width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        maps = [branch(x) for branch in self.branches]
        whole = self.whole(x.mean((2, 3), keepdim=True)).expand_as(maps[0])
        return self.join(torch.cat([*maps, whole], 1))


class JointAttention(nn.Module):
    """JA in Eq. 5, as CBAM: a gate for each channel, then one for each pixel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(NARROWEST_GATE, width // GATE_REDUCTION)
        self.channel = nn.Sequential(
            nn.Linear(width, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, width, bias=False)
        )
        self.spatial = conv(2, 1, SPATIAL_KERNEL, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        # As tokens, the gradients stay channels-last too, which a CPU is much quicker on.
        size, tokens = x.shape[2:], to_tokens(x)
        gate = self.channel(tokens.mean(1)) + self.channel(tokens.max(1).values)
        tokens = tokens * gate.sigmoid()[:, None]
        summary = to_map(torch.stack([tokens.mean(2), tokens.max(2).values], 2), size)
        return to_map(tokens * to_tokens(self.spatial(summary)).sigmoid(), size)


class ScaleGroup(nn.Module):
    """Eq. 1 to 4: a softmax blend of two or three views.

    The first convolution pads for both, so the two are exactly one 5x5 with `members` outputs.
    """

    def __init__(self, width: int, members: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width * members, width, 3, padding=2, bias=False)
        self.score: Any = nn.Sequential(
            nn.Conv2d(width, members, 3, bias=False), BatchNorm(members), nn.ReLU()
        )
        self.joint_attention = JointAttention(width)

    def logits(self, maps: Sequence[Tensor]) -> Tensor:
        return self.score(self.mix(torch.cat(list(maps), 1)))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return self.joint_attention(softmax_blend(self.logits(maps), maps))


class ScaleFeatureAttention(nn.Module):
    """One level's transition, shared by the views, then SFA if there are several."""

    group_class = ScaleGroup

    def __init__(self, channels: int, width: int, views: Sequence[str], coarsest: bool) -> None:
        super().__init__()
        self.transition = AtrousTransition(channels, width) if coarsest else cbr(channels, width, 3)
        self.members = [group for group in GROUPS if set(group) <= set(views)]
        self.groups = nn.ModuleList(self.group_class(width, len(group)) for group in self.members)
        self.join = cbr(width * len(self.members), width, 3) if self.members else None
        self.out_channels = width

    def forward(self, views: Views) -> Tensor:
        maps = {view: self.transition(x) for view, x in views.items()}
        if self.join is None:
            return maps["middle"]
        size = maps["middle"].shape[2:]
        if "large" in maps:
            maps["large"] = max_plus_mean_pool(maps["large"], size)
        if "small" in maps:
            maps["small"] = resize(maps["small"], size).to(maps["middle"].dtype)
        blends = [
            group([maps[view] for view in members])
            for group, members in zip(self.groups, self.members, strict=True)
        ]
        return self.join(torch.cat(blends, 1))  # Eq. 5
