"""Four levels from a plain ViT's one, as in ViTDet's simple feature pyramid (Li et al. 2022)."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.dense import Linear
from .layers import to_map, to_tokens

# As ViTDet names them, for patches of 16 pixels. Other patches scale all four alike.
STRIDES = [4, 8, 16, 32]


class PointwiseLayer(nn.Sequential):
    """Linear, LayerNorm and GELU at each place of a map, which can become `scale` times as fine.

    That is a transposed convolution whose stride is its size. All views share the layer, so it has
    no BatchNorm, whose running statistics would be those of none of them.
    """

    def __init__(self, inputs: int, outputs: int, scale: int = 1) -> None:
        width = outputs * scale**2
        super().__init__(Linear(inputs, width), nn.LayerNorm(width), nn.GELU())
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(to_map(super().forward(to_tokens(x)), x.shape[2:]), self.scale)


class SimplePyramid(nn.Module):
    """Narrows the map to `width`, then makes it 4, 2, 1 and 1/2 times as fine, with `channels`."""

    def __init__(self, inputs: int, width: int, channels: Sequence[int]) -> None:
        super().__init__()
        self.channels, self.strides = list(channels), STRIDES
        self.narrow = PointwiseLayer(inputs, width)
        # A patch's features say where in the patch an edge runs, so they are unpacked, not blurred.
        self.levels = nn.ModuleList(
            PointwiseLayer(width, outputs, scale)
            for outputs, scale in zip(channels, (4, 2, 1, 1), strict=True)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.narrow(x)
        sources = x, x, x, F.max_pool2d(x, 2, ceil_mode=True)
        return [level(source) for level, source in zip(self.levels, sources, strict=True)]
