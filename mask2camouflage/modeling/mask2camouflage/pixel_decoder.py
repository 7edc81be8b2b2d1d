"""The released network's pixel decoder: a deformable encoder and one FPN step."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...ops.deformable import Shapes, check_backend, deformable_attention, level_table
from ...ops.dense import Linear
from ..layers import Dropout, Recomputable, conv, mlp, resize, run_block, to_map, to_tokens

# Deformable DETR's: the points that a head samples on each level, and its MLP's widening.
POINTS, MLP_RATIO = 4, 4
# Mask2Former's number of groups in a norm. A narrow network has fewer, lest they get too small.
NORM_GROUPS, SMALLEST_GROUP = 32, 4


class PixelFeatures(NamedTuple):
    levels: list[Tensor]  # What the queries read, in the order of reading.
    positions: list[Tensor]  # Each level's position encoding.
    embeddings: Tensor  # Their product with a query gives its mask.
    foreground: Tensor | None = None  # B x 1 x H x W logits that bound every mask.


class PixelDecoder(Recomputable):
    """Maps the backbone's levels and the images to `PixelFeatures` with `level_count` levels."""

    level_count: int

    def freeze_unread(self, levels_read: int) -> None:
        """A parameter that never gets a gradient would stall training on several processes."""


class TokenGrid(NamedTuple):
    """Where the encoder's tokens lie. (x, y) is repeated for each sample, flat, so that the
    arithmetic runs over long rows rather than pairs."""

    shapes: Shapes
    levels: Tensor
    centres: Tensor  # Of each token.
    pixel: Tensor  # The size of one in the sampled level.


def token_grid(maps: Sequence[Tensor], heads: int) -> TokenGrid:
    shapes = [(x.shape[2], x.shape[3]) for x in maps]
    levels = level_table(shapes, maps[0].device)
    centres = torch.cat([pixel_centres(x) for x in maps]).repeat(1, heads * len(maps) * POINTS)
    pixel = 1 / torch.stack([levels[:, 1], levels[:, 0]], 1).float()
    return TokenGrid(shapes, levels, centres, pixel[:, None].repeat(heads, POINTS, 1).flatten())


class DeformableAttention(nn.Module):
    def __init__(self, width: int, heads: int, levels: int, points: int, backend: str) -> None:
        super().__init__()
        check_backend(backend)
        self.backend = backend
        self.layout = (heads, levels, points)
        self.offsets = Linear(width, heads * levels * points * 2)
        self.weights = Linear(width, heads * levels * points)
        self.value = Linear(width, width)
        self.output = Linear(width, width)
        for layer in (self.value, self.output):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        for tensor in (self.offsets.weight, self.weights.weight, self.weights.bias):
            nn.init.zeros_(tensor)
        # Each head starts looking in its own direction, one pixel further with each point.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = torch.stack([angles.cos(), angles.sin()], -1)
        directions /= directions.abs().amax(-1, keepdim=True)
        reach = torch.arange(1, points + 1)[:, None]
        self.offsets.bias.data = (
            (directions[:, None, None] * reach).repeat(1, levels, 1, 1).flatten()
        )

    def forward(self, tokens: Tensor, positions: Tensor, grid: TokenGrid) -> Tensor:
        heads, levels, points = self.layout
        queries = tokens + positions
        offsets = self.offsets(queries).to(grid.centres.dtype)
        locations = torch.addcmul(grid.centres, offsets, grid.pixel)
        logits = self.weights(queries).view(-1, levels * points)
        # On a CPU, a softmax over 12 neighbouring numbers is several times slower than across rows.
        weights = logits.T.softmax(0).T.contiguous() if logits.is_cpu else logits.softmax(1)
        sampled = deformable_attention(
            self.value(tokens).unflatten(-1, (heads, -1)),
            grid.shapes,
            locations.unflatten(-1, (*self.layout, 2)),
            weights.view(-1, tokens.shape[1], *self.layout),
            self.backend,
            grid.levels,
        )
        return self.output(sampled)


class EncoderLayer(nn.Module):
    def __init__(self, width: int, attention: DeformableAttention, dropout: float) -> None:
        super().__init__()
        self.attention = attention
        self.attention_norm = nn.LayerNorm(width)
        self.mlp = mlp(width, MLP_RATIO * width, nn.ReLU(inplace=True), dropout)
        self.mlp_norm = nn.LayerNorm(width)
        self.dropout = Dropout(dropout)
        for layer in (self.mlp[0], self.mlp[3]):
            nn.init.xavier_uniform_(layer.get_parameter("weight"))

    def forward(self, tokens: Tensor, positions: Tensor, grid: TokenGrid) -> Tensor:
        attended = self.attention(tokens, positions, grid)
        tokens = self.attention_norm(tokens + self.dropout(attended))
        return self.mlp_norm(tokens + self.dropout(self.mlp(tokens)))


def pixel_centres(x: Tensor) -> Tensor:
    """HW x 2: (x, y) of each pixel of the map, which spans [0, 1]."""
    rows, columns = ((torch.arange(side, device=x.device) + 0.5) / side for side in x.shape[2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).flatten(0, 1)


class DeformablePixelDecoder(PixelDecoder):
    """`channels` lists the backbone's levels, finest first; all but that one pass the encoder."""

    def __init__(
        self,
        channels: Sequence[int],
        width: int,
        heads: int,
        layers: int,
        dropout: float,
        backend: str,
    ) -> None:
        super().__init__()

        def normed(inputs: int, kernel: int, bias: bool) -> nn.Sequential:
            layer = conv(inputs, width, kernel, bias)
            nn.init.xavier_uniform_(layer.weight)
            return nn.Sequential(
                layer, nn.GroupNorm(min(NORM_GROUPS, width // SMALLEST_GROUP), width)
            )

        self.level_count = len(channels)
        encoded = len(channels) - 1
        self.heads = heads
        self.project = nn.ModuleList(normed(inputs, 1, True) for inputs in reversed(channels))
        self.position = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, groups=width) for _ in channels
        )
        self.level_embedding = nn.Parameter(torch.randn(encoded, width))
        self.layers = nn.ModuleList(
            EncoderLayer(
                width, DeformableAttention(width, heads, encoded, POINTS, backend), dropout
            )
            for _ in range(layers)
        )
        self.lateral = normed(channels[0], 1, False)
        self.smooth = normed(width, 3, False).append(nn.ReLU(inplace=True))
        self.embed = conv(width, width, 1)

    def freeze_unread(self, levels_read: int) -> None:
        if levels_read < self.level_count:
            self.project[-1].requires_grad_(False)
            self.position[-1].requires_grad_(False)

    def forward(self, features: Sequence[Tensor], images: Tensor) -> PixelFeatures:
        maps = [project(x) for project, x in zip(self.project, reversed(features), strict=True)]
        positions = [encode(x) for encode, x in zip(self.position, maps, strict=True)]
        coarse = maps[:-1]
        grid = token_grid(coarse, self.heads)
        tokens = torch.cat([to_tokens(x) for x in coarse], 1)
        token_positions = torch.cat(
            [
                to_tokens(positions[level]) + self.level_embedding[level]
                for level in range(len(coarse))
            ],
            1,
        )
        for layer in self.layers:
            tokens = run_block(self, layer, tokens, token_positions, grid)
        parts = tokens.split([height * width for height, width in grid.shapes], 1)
        levels = [to_map(part, shape) for part, shape in zip(parts, grid.shapes, strict=True)]
        finest = self.smooth(self.lateral(features[0]) + resize(levels[-1], features[0].shape[2:]))
        return PixelFeatures([*levels, finest], positions, self.embed(finest))
