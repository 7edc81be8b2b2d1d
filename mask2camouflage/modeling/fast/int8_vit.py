"""A ViT's linear layers in 8 bits, with no photos to calibrate on.

A few of a ViT's channels are far larger than the rest, which 8 bits cannot hold together. So its
tokens are turned by a random rotation, folded into the weights, as in QuaRot (Ashkboos et al.
2024). After a LayerNorm, each channel is then close to standard normal, whatever the photo.
"""

from collections.abc import Iterator
from typing import Any

import torch
from timm.layers import Mlp, PatchEmbed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from ...ops.dense import Linear, linear
from ...ops.int8 import NormalInt8Linear, RowInt8Linear
from ..layers import is_hooked
from .vit_block import FusedBlock


def rotation(width: int) -> Tensor:
    """A random one that keeps a token's mean, and so may be done before or after a LayerNorm."""
    drawn = torch.randn(2, width, width, generator=torch.Generator().manual_seed(0))
    drawn[..., 0] = 1
    # QR's last bits depend on the threads, of which torchrun leaves one, and 8 bits magnify them.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        first, second = torch.linalg.qr(drawn).Q  # Two bases that share their first axis.
        return first @ second.T
    finally:
        torch.set_num_threads(threads)


def _is_plain(vit: Any) -> bool:
    """Whether only linear layers write to its tokens, and only LayerNorms read them."""

    def is_plain_block(block: Any) -> bool:
        if type(block) is not FusedBlock or type(block.mlp) is not Mlp:
            return False
        layers = (block.attn.qkv, block.attn.proj, block.mlp.fc1, block.mlp.fc2)
        return all(type(x) is Linear and x.bias is not None for x in layers) and all(
            isinstance(norm, nn.LayerNorm) for norm in (block.norm1, block.norm2)
        )

    return (
        type(vit) is VisionTransformer
        and type(vit.patch_embed) is PatchEmbed
        and all(isinstance(x, nn.Identity) for x in (vit.patch_embed.norm, vit.norm_pre))
        and isinstance(vit.norm, nn.LayerNorm)
        and all(map(is_plain_block, vit.blocks))
        and not is_hooked(vit)
    )


def _plain_vits(parent: nn.Module) -> Iterator[Any]:
    """None inside a user's part, which may read the tokens before they are turned back."""
    for child in parent.children():
        if _is_plain(child):
            yield child
        elif type(child).__module__.startswith("mask2camouflage."):
            yield from _plain_vits(child)


def _linear_of(weight: Tensor, bias: Tensor) -> Linear:
    layer = Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
    return layer


def _bare(norm: Any) -> nn.LayerNorm:
    return nn.LayerNorm(norm.normalized_shape, norm.eps, elementwise_affine=False)


def _reading(norm: Any, weight: Tensor, bias: Tensor, turn: Tensor) -> tuple[Tensor, Tensor]:
    """A layer after `norm`, for turned tokens that a bare norm has passed."""
    return linear(weight * norm.weight, turn.T), bias + weight @ norm.bias


def _writing(layer: Any, scale: Any, turn: Tensor) -> tuple[Tensor, Tensor]:
    """A layer before a layer scale, whose outputs come turned."""
    scaled_turn = turn * getattr(scale, "gamma", torch.ones(1))[:, None]
    return linear(layer.weight.T, scaled_turn.T).T.contiguous(), layer.bias @ scaled_turn


def _quantise_block(block: Any, turn: Tensor, half: torch.dtype | None) -> None:
    def writer(layer: Any, scale: Any) -> nn.Module:
        # A scale for each row costs so many passes that it only pays against float32.
        turned = _writing(layer, scale, turn)
        return _linear_of(*turned).to(half) if half else RowInt8Linear(*turned)

    attn, mlp = block.attn, block.mlp
    gelu = isinstance(mlp.act, nn.GELU) and mlp.act.approximate == "none"
    attn.qkv = NormalInt8Linear(*_reading(block.norm1, attn.qkv.weight, attn.qkv.bias, turn))
    mlp.fc1 = NormalInt8Linear(*_reading(block.norm2, mlp.fc1.weight, mlp.fc1.bias, turn), gelu)
    mlp.act = nn.Identity() if gelu else mlp.act
    attn.proj, mlp.fc2 = writer(attn.proj, block.ls1), writer(mlp.fc2, block.ls2)
    block.norm1, block.norm2 = _bare(block.norm1), _bare(block.norm2)
    block.ls1 = block.ls2 = nn.Identity()


@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def quantise_vits(network: nn.Module, half: torch.dtype | None) -> None:
    """In place, for each plain ViT of a `PatchTrunk` whose adapters are merged in float32."""
    for vit in list(_plain_vits(network)):
        turn, patches = rotation(vit.embed_dim), vit.patch_embed.proj
        patches.weight.copy_((turn.T @ patches.weight.flatten(1)).view(patches.weight.shape))
        for tokens in (patches.bias, vit.cls_token, vit.reg_token, vit.pos_embed):
            if tokens is not None:
                tokens.copy_(tokens @ turn)
        for block in vit.blocks:
            _quantise_block(block, turn, half)
        back = _reading(vit.norm, torch.eye(len(turn)), torch.zeros(len(turn)), turn)
        vit.norm = nn.Sequential(_bare(vit.norm), _linear_of(*back).to(half))
