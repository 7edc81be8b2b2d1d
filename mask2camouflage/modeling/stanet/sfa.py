"""STANet's encoder transitions and Scale-Feature Attention (Liu et al., PRCV 2024, section 3.1)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...ops.convolution import Kernel, compose, convolve_narrow
from ...ops.pooling import max_plus_mean_pool
from ..backbone import Views
from ..fast.forms import TwoForms
from ..layers import BatchNorm, cbr, conv, resize, softmax_blend

GROUPS = (("large", "middle"), ("large", "middle", "small"), ("middle", "small"))


class AtrousTransition(nn.Module):
    """ZoomNet's transition for the coarsest level."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        dilated = (cbr(channels, width, 3, dilation) for dilation in (2, 5, 7))
        self.branches = nn.ModuleList([cbr(channels, width, 1), *dilated])
        self.whole = cbr(channels, width, 1)
        self.join = cbr(5 * width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        maps = [branch(x) for branch in self.branches]
        whole = self.whole(x.mean((2, 3), keepdim=True)).expand_as(maps[0])
        return self.join(torch.cat([*maps, whole], 1))


class JointAttention(nn.Module):
    """JA in Eq. 5, as CBAM: a gate for each channel, then one for each pixel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(4, width // 16)
        self.channel = nn.Sequential(
            nn.Linear(width, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, width, bias=False)
        )
        self.spatial = conv(2, 1, 7, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.channel(x.mean((2, 3))) + self.channel(x.amax((2, 3)))
        x = x * gate.sigmoid()[:, :, None, None]
        return x * self.spatial(torch.stack([x.mean(1), x.amax(1)], 1)).sigmoid()


class ScaleGroup(TwoForms):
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

    def derive(self) -> list[Kernel]:
        weight, bias = self.score[0].weight, self.score[0].bias  # Folding a norm brings a bias.
        members = len(weight)
        second = Kernel(weight, weight.new_zeros(members) if bias is None else bias / members)
        whole = compose(second, Kernel(self.mix.weight, weight.new_zeros(weight.shape[1])))
        return [Kernel(share, whole.bias) for share in whole.weight.chunk(members, 1)]

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        if self.plain:
            logits = self.score(self.mix(torch.cat(list(maps), 1)))
        else:
            first, *rest = (
                convolve_narrow(*pair, 2) for pair in zip(maps, self.derived(), strict=True)
            )
            logits = self.score[2](self.score[1](sum(rest, first)))
        return self.joint_attention(softmax_blend(logits, maps))


class ScaleFeatureAttention(nn.Module):
    """One level's transition, shared by the views, then SFA if there are several."""

    def __init__(self, channels: int, width: int, views: Sequence[str], coarsest: bool) -> None:
        super().__init__()
        self.transition = AtrousTransition(channels, width) if coarsest else cbr(channels, width, 3)
        self.members = [group for group in GROUPS if set(group) <= set(views)]
        self.groups = nn.ModuleList(ScaleGroup(width, len(group)) for group in self.members)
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
