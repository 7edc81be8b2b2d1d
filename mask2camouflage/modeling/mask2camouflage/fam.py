"""The Feature Aggregation Module of Mask2Camouflage (Phung and Shuai, ACCV 2024, section 3.2)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ...ops.pooling import max_plus_mean_pool
from ..layers import cbr, conv, resize, softmax_blend
from ..network import Views


class ViewAligner(nn.Module):
    """Projects each view and brings it to the 1.0x size, with a `block` before and after."""

    def __init__(
        self, channels: int, width: int, views: Sequence[str], block: Callable[..., nn.Module]
    ) -> None:
        super().__init__()
        kernels = {"large": 5, "small": 3}
        self.project = nn.ModuleDict({view: conv(channels, width, 1) for view in views})
        self.before = nn.ModuleDict(
            {view: block(width, width, kernels[view]) for view in views if view in kernels}
        )
        self.after = nn.ModuleDict({view: block(width, width, 3) for view in views})

    def resized(self, views: Views, large_block: Callable[[Tensor], Tensor] | None = None) -> Views:
        size = views["middle"].shape[2:]
        maps = {view: project(views[view]) for view, project in self.project.items()}
        if "large" in maps:  # Eq. 1
            block = large_block or self.before["large"]
            maps["large"] = max_plus_mean_pool(block(maps["large"]), size)
        if "small" in maps:  # Eq. 2
            maps["small"] = resize(self.before["small"](maps["small"]), size)
        return maps

    def forward(self, views: Views) -> list[Tensor]:
        maps = self.resized(views)
        return [block(maps[view]) for view, block in self.after.items()]


class ConcatFAM(nn.Module):
    """FAM as the paper's equations: CBR blocks, concatenation (Eq. 3) and a 1x1 convolution."""

    def __init__(self, channels: int, width: int, views: Sequence[str]) -> None:
        super().__init__()
        self.align = ViewAligner(channels, width, views, cbr)
        self.join = conv(width * len(views), width, 1)
        self.out_channels = width

    def forward(self, views: Views) -> Tensor:
        return self.join(torch.cat(self.align(views), 1))


class GatedFAM(nn.Module):
    """FAM as released: a softmax blend of the views, reduced to a gate on the 1.0x features."""

    def __init__(self, channels: int, width: int, views: Sequence[str]) -> None:
        super().__init__()
        self.align = ViewAligner(channels, width, views, conv)
        self.blend = nn.Sequential(
            conv(width * len(views), width, 1),
            conv(width, width, 3),
            conv(width, width, 3),
            conv(width, len(views), 1),
        )
        self.gate = conv(width, 1, 3)
        self.out_channels = channels

    def forward(self, views: Views) -> Tensor:
        maps = self.align(views)
        return views["middle"] * self.gate(softmax_blend(self.blend(torch.cat(maps, 1)), maps))


class NoFusion(nn.Module):
    """Table 2, row 1: with one view, there is nothing to blend."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.out_channels = channels

    def forward(self, views: Views) -> Tensor:
        return views["middle"]
