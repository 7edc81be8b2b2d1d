"""Pretrained timm networks as trunks: an image in, one feature map a level out."""

from collections.abc import Callable, Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from ..ops.dense import Linear, self_attention
from .fast.folding import freeze_batch_norms
from .layers import BatchNorm, run_block

Features = dict[str, Tensor]

_create_model: Callable[..., Any] = timm.create_model  # Each model has attributes of its own.


class Trunk(nn.Module):
    """Subclasses split their work into a frozen part, which a trainer may cache, and the rest."""

    net: Any
    channels: list[int]
    strides: list[int]
    size_divisibility = 32
    frozen = False

    def __init__(self) -> None:
        super().__init__()
        self.cache: Callable[[Tensor], Features] | None = None

    def frozen_names(self) -> list[str]:
        """The keys of `first_part`'s result."""
        return [str(level) for level in range(len(self.channels))]

    def structure(self) -> str:
        """What shapes `first_part`'s result, besides the weights and the names of its keys."""
        return repr((self.net, self.strides))

    def first_part(self, images: Tensor) -> Features:
        raise NotImplementedError

    def second_part(self, features: Features, images: Tensor) -> list[Tensor]:
        return [features[name] for name in self.frozen_names()]

    def freeze(self) -> None:
        self.frozen = True
        self.requires_grad_(False)
        self.train(self.training)

    def train(self, mode: bool = True) -> "Trunk":
        super().train(mode and not self.frozen)
        self.training = mode
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        first_part = self.cache if self.cache and self.training else self.first_part
        return self.second_part(first_part(images), images)


class PyramidTrunk(Trunk):
    """Any timm network with feature levels, such as ResNet or Swin, from `first_stride` down."""

    def __init__(
        self, name: str, pretrained: bool, first_stride: int, frozen_norms: bool, drop_path: float
    ) -> None:
        super().__init__()
        options: dict[str, Any] = {"drop_path_rate": drop_path} if drop_path else {}
        if name.startswith("swin"):
            options |= {"strict_img_size": False, "always_partition": True}
        levels = tuple(range(first_stride.bit_length() - 7, 0))  # Counted back from stride 32.
        self.net = _create_model(
            name, pretrained=pretrained, features_only=True, out_indices=levels, **options
        )
        self.channels = self.net.feature_info.channels()
        self.strides = self.net.feature_info.reduction()
        # A transformer's stages end unnormalised and channels-last.
        tokens = getattr(self.net, "output_fmt", None) == "NHWC"
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in self.channels if tokens)
        if frozen_norms:
            freeze_batch_norms(self.net)
        for module in self.net.modules():
            if type(module) is nn.BatchNorm2d:
                module.__class__ = BatchNorm

    def freeze_stem(self) -> None:
        for name, parameter in self.net.named_parameters():
            if name.startswith(("conv1.", "bn1.", "stem", "patch_embed.")):
                parameter.requires_grad_(False)

    def first_part(self, images: Tensor) -> Features:
        maps = run_block(self, self.net, images)
        if self.norms:
            maps = [norm(x).permute(0, 3, 1, 2) for norm, x in zip(self.norms, maps, strict=True)]
        return dict(zip(self.frozen_names(), maps, strict=True))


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
        self.net = _create_model(name, pretrained=pretrained, dynamic_img_size=True)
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
