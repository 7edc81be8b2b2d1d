"""Mask2Camouflage's transformer decoder (sections 3.3 and 3.4): GCA and GSA."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.dense import Linear, linear
from ..layers import mlp, resize, to_tokens
from .pixel_decoder import PixelFeatures

CONCENTRATION = 30.0  # Gamma in Eq. 9 and 10.
TRAINING_POOL = 4  # From the foreground map's stride 2 to 8, at which masks are learned.


class Attention(nn.Module):
    """Multi-head attention: scaled dot-product (Eq. 8) or global-shift (GSA, Eq. 10)."""

    def __init__(self, width: int, heads: int, global_shift: bool) -> None:
        super().__init__()
        self.heads, self.global_shift = heads, global_shift
        self.qkv_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3 * width, width)))
        self.qkv_bias = nn.Parameter(torch.zeros(3 * width))
        self.output = Linear(width, width)
        nn.init.xavier_uniform_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None = None
    ) -> Tensor:
        """`visible` is B x (1 or heads) x Q x T, true where a query may look."""
        inputs = zip(
            (queries, keys, values), self.qkv_weight.chunk(3), self.qkv_bias.chunk(3), strict=True
        )
        q, k, v = (linear(*parts).unflatten(-1, (self.heads, -1)) for parts in inputs)
        if self.global_shift:
            q, k = F.normalize(q, dim=-1).to(v.dtype), F.normalize(k, dim=-1).to(v.dtype)
        attended = F.scaled_dot_product_attention(
            q.transpose(1, 2),
            k.transpose(1, 2),
            v.transpose(1, 2),
            visible,
            scale=CONCENTRATION if self.global_shift else None,
        )
        if self.global_shift:
            attended = F.normalize(attended.float(), dim=-1, eps=1e-12).to(v.dtype)
        return self.output(attended.transpose(1, 2).flatten(2))


@dataclass(frozen=True)
class DecoderSettings:
    width: int
    heads: int
    hidden: int
    background: bool  # GCA's second branch.
    shared_projections: bool  # Both branches use one Q, K and V, as Eq. 6 has it.
    cross_gsa: bool
    self_gsa: bool


def or_everything(visible: Tensor) -> Tensor:
    """A query that would see nothing sees everything."""
    return visible | ~visible.any(-1, keepdim=True)


class GlobalRefinementCrossAttention(nn.Module):
    """GCA (Eq. 6): each query reads the inside of its mask and, separately, the outside."""

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__()
        self.with_background = settings.background
        self.foreground = Attention(settings.width, settings.heads, settings.cross_gsa)
        self.background = None
        if settings.background and not settings.shared_projections:
            self.background = Attention(settings.width, settings.heads, settings.cross_gsa)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, masks: Tensor) -> Tensor:
        inside = or_everything(masks[:, None] >= 0)  # Eq. 5
        if not self.with_background:
            return self.foreground(queries, keys, values, inside)  # Eq. 4
        outside = or_everything(masks[:, None] <= 0)  # Eq. 7
        if self.background is not None:
            attended = self.foreground(queries, keys, values, inside)
            return attended + self.background(queries, keys, values, outside)
        both = self.foreground(
            queries.repeat(1, 2, 1), keys, values, torch.cat([inside, outside], 2)
        )
        return both.unflatten(1, (2, -1)).sum(1)


class DecoderLayer(nn.Module):
    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__()
        self.cross_attention = GlobalRefinementCrossAttention(settings)
        self.cross_norm = nn.LayerNorm(settings.width)
        self.self_attention = Attention(settings.width, settings.heads, settings.self_gsa)
        self.self_norm = nn.LayerNorm(settings.width)
        self.mlp = mlp(settings.width, settings.hidden, nn.ReLU())
        self.mlp_norm = nn.LayerNorm(settings.width)
        for layer in (self.mlp[0], self.mlp[3]):
            nn.init.xavier_uniform_(layer.get_parameter("weight"))

    def forward(
        self, queries: Tensor, position: Tensor, keys: Tensor, values: Tensor, masks: Tensor
    ) -> Tensor:
        attended = self.cross_attention(queries + position, keys, values, masks)
        queries = self.cross_norm(queries + attended)
        placed = queries + position
        queries = self.self_norm(queries + self.self_attention(placed, placed, queries))
        return self.mlp_norm(queries + self.mlp(queries))


def _masks(vectors: Tensor, embeddings: Tensor, bound: Tensor | None) -> Tensor:
    """B x Q x H x W logits. With a `bound`, at its size and as a soft minimum with it."""
    masks = (vectors @ embeddings.flatten(2)).unflatten(2, embeddings.shape[2:])
    if bound is None:
        return masks
    return bound - F.softplus(bound - resize(masks.float(), bound.shape[2:]))


class QueryDecoder(nn.Module):
    def __init__(
        self, classes: int, queries: int, layers: int, levels: int, settings: DecoderSettings
    ) -> None:
        super().__init__()
        width = settings.width
        self.levels_read = min(levels, layers)
        self.query_content = nn.Embedding(queries, width)
        self.query_position = nn.Embedding(queries, width)
        self.level_embedding = nn.Parameter(torch.randn(levels, width))
        self.layers = nn.ModuleList(DecoderLayer(settings) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.classifier = Linear(width, classes + 1)
        self.mask_mlp = nn.Sequential(
            Linear(width, width), nn.ReLU(), Linear(width, width), nn.ReLU(), Linear(width, width)
        )

    def forward(self, pixels: PixelFeatures, every_layer: bool) -> tuple[Tensor, Tensor]:
        """Class logits, layers x B x Q x (K + 1), and mask logits, layers x B x Q x H x W.

        `layers` is 1, or with `every_layer` counts the initial queries and each layer.
        """
        bound = None if pixels.foreground is None else pixels.foreground.detach().float()
        memories = []
        for level, x in enumerate(pixels.levels[: self.levels_read]):
            values = to_tokens(x) + self.level_embedding[level]
            # Resizing is linear, so resizing the embeddings once resizes every layer's masks.
            embeddings = resize(pixels.embeddings.detach(), x.shape[2:])
            limit = None if bound is None else resize(bound, x.shape[2:])
            memories.append(
                (values + to_tokens(pixels.positions[level]), values, embeddings, limit)
            )

        queries = self.query_content.weight.expand(pixels.embeddings.shape[0], -1, -1)
        states = [self.norm(queries)]
        for index, layer in enumerate(self.layers):
            keys, values, embeddings, limit = memories[index % len(memories)]
            masks = _masks(self.mask_mlp(states[-1]).detach(), embeddings, limit).flatten(2)
            queries = layer(queries, self.query_position.weight, keys, values, masks)
            states.append(self.norm(queries))

        if bound is not None and self.training:  # The map's own loss looks after the edges.
            bound = F.avg_pool2d(bound, TRAINING_POOL, ceil_mode=True)
        final = torch.stack(states if every_layer else states[-1:], 1)
        masks = _masks(self.mask_mlp(final).flatten(1, 2), pixels.embeddings, bound)
        return self.classifier(final).transpose(0, 1), masks.unflatten(
            1, final.shape[1:3]
        ).transpose(0, 1)
