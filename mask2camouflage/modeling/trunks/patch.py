"""A frozen vision transformer as a trunk."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...ops.dense import Linear, self_attention
from ..layers import run_block
from .base import Features, Trunk, create_model


class LowRankLinear(Linear):
    """A frozen layer plus a trained update of low rank (LoRA, Hu et al. 2021)."""

    def add_adapter(self, rank: int) -> None:
        self.adapter_down = nn.Parameter(
            torch.randn(rank, self.in_features) / self.in_features**0.5
        )
        self.adapter_up = nn.Parameter(torch.zeros(self.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + x @ self.adapter_down.T @ self.adapter_up.T


class PatchTrunk(Trunk):
    """A frozen DINOv2. The outputs of `blocks`, counted from 1, are joined into one level.

    The last `tuned_blocks` learn through low-rank adapters.
    """

    def __init__(
        self, name: str, pretrained: bool, blocks: Sequence[int], tuned_blocks: int, rank: int
    ) -> None:
        super().__init__()
        self.net = create_model(name, pretrained=pretrained, dynamic_img_size=True)
        self.net.blocks = self.net.blocks[: max(blocks)]
        self.blocks = list(blocks)
        self.last_frozen = max(blocks) - tuned_blocks
        self.patch = self.net.patch_embed.patch_size[0]
        self.channels, self.strides = [self.net.embed_dim * len(blocks)], [self.patch]
        self.size_divisibility = 2 * self.patch  # The 0.5x view needs whole patches too.
        self.freeze()
        for index, block in enumerate(self.net.blocks):
            for layer in (block.attn.qkv, block.attn.proj, block.mlp.fc1, block.mlp.fc2):
                layer.__class__ = Linear if index < self.last_frozen else LowRankLinear
                if isinstance(layer, LowRankLinear):
                    layer.add_adapter(rank)

    def frozen_names(self) -> list[str]:
        kept = {block for block in self.blocks if block < self.last_frozen} | {self.last_frozen}
        return [str(block) for block in sorted(kept)]

    def structure(self) -> str:
        return ""  # Keys name their blocks, so runs that read or tune others can share a cache.

    def first_part(self, images: Tensor) -> Features:
        patches = self.net.patch_embed(images)
        states = self._run(self.net._pos_embed(patches), 0, self.last_frozen)
        return {name: states[name] for name in self.frozen_names()}

    def second_part(self, features: Features, images: Tensor) -> list[Tensor]:
        start = self.last_frozen
        states = features | self._run(features[str(start)], start, max(self.blocks))
        tokens = torch.cat([self.net.norm(states[str(block)]) for block in self.blocks], -1)
        grid = (images.shape[2] // self.patch, images.shape[3] // self.patch)
        return [tokens[:, self.net.num_prefix_tokens :].unflatten(1, grid).permute(0, 3, 1, 2)]

    def _run(self, tokens: Tensor, start: int, stop: int) -> Features:
        states = {str(start): tokens}
        for index in range(start, stop):
            tokens = run_block(self, _vit_block, self.net.blocks[index], tokens)
            if index + 1 in (*self.blocks, stop):
                states[str(index + 1)] = tokens
        return states


def _vit_block(block: Any, x: Tensor) -> Tensor:
    """timm's block, with attention through our kernel."""
    qkv = block.attn.qkv(block.norm1(x)).unflatten(-1, (3, block.attn.num_heads, -1))
    attended = self_attention(*qkv.permute(2, 0, 3, 1, 4)).transpose(1, 2).flatten(2)
    x = torch.addcmul(x, block.attn.proj(attended), block.ls1.gamma)
    return torch.addcmul(x, block.mlp(block.norm2(x)), block.ls2.gamma)
