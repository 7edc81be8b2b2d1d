"""timm's transformer block, with attention through our kernel and fewer passes over the tokens."""

from typing import Any

import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from ...ops.dense import self_attention


class FusedBlock(nn.Module):
    """Takes over a block's layers, under their names."""

    norm1: Any
    attn: Any
    ls1: Any
    drop_path1: Any
    norm2: Any
    mlp: Any
    ls2: Any
    drop_path2: Any

    def __init__(self, block: Block) -> None:
        super().__init__()
        for name, child in block.named_children():
            self.add_module(name, child)

    def forward(self, x: Tensor) -> Tensor:
        attn = self.attn
        qkv = attn.qkv(self.norm1(x)).unflatten(-1, (3, attn.num_heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        attended = self_attention(attn.q_norm(q), attn.k_norm(k), v).transpose(1, 2).flatten(2)
        x = _add_scaled(x, self.drop_path1(attn.proj(attn.norm(attended))), self.ls1)
        return _add_scaled(x, self.drop_path2(self.mlp(self.norm2(x))), self.ls2)


def _add_scaled(x: Tensor, branch: Tensor, scale: Any) -> Tensor:
    return x + branch if isinstance(scale, nn.Identity) else torch.addcmul(x, branch, scale.gamma)


def fused(block: Block) -> nn.Module:
    return FusedBlock(block) if type(block.attn) is Attention else block
