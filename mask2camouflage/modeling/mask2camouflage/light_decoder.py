"""A pixel decoder for frozen patch trunks, light enough to train on a CPU.

It draws one sharp foreground map with the help of the photo's own pixels. The queries then only
have to share that map out, which they can do on the coarse grid of patches.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...ops.dense import Linear
from ..layers import cbr, conv, resize, to_map
from .pixel_decoder import PixelDecoder, PixelFeatures, pixel_centres

FREQUENCIES = 8  # Of the position's waves. The finest has a period of a quarter of the photo.


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class EdgeStep(nn.Module):
    """Enlarges a map to the size of the photo's features, and lets those place its edges."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.narrow = conv(inputs, width, 1)
        self.mix = cbr(width, width, 3)

    def forward(self, x: Tensor, detail: Tensor) -> Tensor:
        x = resize(self.narrow(x), detail.shape[2:]).to(detail.dtype)
        return x + self.mix(x + detail)


class LightPixelDecoder(PixelDecoder):
    level_count = 1

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        half, quarter, eighth = width // 2, width // 4, width // 8
        self.project = nn.ModuleList(cbr(inputs, width, 1) for inputs in channels)
        self.context = nn.Sequential(*(Residual(cbr(width, width, 3, step)) for step in (1, 3)))
        # A patch's features say where in the patch an edge runs, so unpack them, don't blur them.
        self.unpack = nn.Sequential(cbr(width, 4 * half, 1), nn.PixelShuffle(2), cbr(half, half, 3))
        self.detail_2 = cbr(3, eighth, 3, stride=2)
        self.detail_4 = nn.Sequential(cbr(eighth, quarter, 3, stride=2), cbr(quarter, quarter, 3))
        self.edge_4 = EdgeStep(half, quarter)
        self.refine = Residual(cbr(quarter, quarter, 3, dilation=2))
        self.edge_2 = EdgeStep(quarter, eighth)
        self.foreground = conv(eighth, 1, 1)
        self.position = Linear(4 * FREQUENCIES, width)
        self.instances = Residual(cbr(width, half, 3, dilation=2), cbr(half, width, 3, dilation=4))
        self.embed = conv(width, width, 1)

    def forward(self, features: Sequence[Tensor], images: Tensor) -> PixelFeatures:
        x, *coarser = (project(x) for project, x in zip(self.project, features, strict=True))
        for level in coarser:
            x = x + resize(level, x.shape[2:])
        x = self.context(x)

        # On CUDA, PixelShuffle drops this layout, and the largest maps' norms would be slow.
        unpacked = self.unpack(x).contiguous(memory_format=torch.channels_last)
        detail = self.detail_2(images)
        edges = self.refine(self.edge_4(unpacked, self.detail_4(detail)))
        foreground = self.foreground(self.edge_2(edges, detail))

        # Two animals of a kind differ only in where they are.
        angles = pixel_centres(x)[..., None] * (
            math.pi * torch.arange(1, FREQUENCIES + 1, device=x.device)
        )
        waves = torch.cat([angles.sin(), angles.cos()], -1).flatten(1)
        position = to_map(self.position(waves[None]), x.shape[2:])
        level = self.instances(x + position)
        return PixelFeatures([level], [position], self.embed(level), foreground)
