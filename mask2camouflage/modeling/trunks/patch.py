"""A frozen vision transformer as a trunk, with adapters."""

from collections.abc import MutableMapping, Sequence
from functools import partial
from typing import Any, Self

import torch
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn

from ...errors import InputError
from ..adapters import AdaptedLinear
from ..fast.vit_block import fused
from ..layers import replace_modules, resize, run_block, to_map
from .base import Features
from .input_form import SizeRule
from .timm_models import create_model
from .timm_trunk import TimmTrunk, is_plain_vit


def _create_vit(name: str, pretrained: bool, drop_path: float) -> Any:
    options: dict[str, Any] = {"drop_path_rate": drop_path} if drop_path else {}
    try:
        net = create_model(name, pretrained, dynamic_img_size=True, **options)
    except TypeError:  # It takes one size only, or is no ViT.
        net = create_model(name, pretrained, **options)
    if not (is_plain_vit(net) and hasattr(net, "blocks") and hasattr(net, "num_prefix_tokens")):
        raise InputError(
            f"MODEL.TRUNK.BLOCKS is for plain ViTs, and {name} is none. Set it to [] to read the "
            "network's levels, and MODEL.TRUNK.FROZEN True to keep it frozen"
        )
    return net


class PatchTrunk(TimmTrunk):
    """A plain timm ViT. The outputs of `blocks`, counted from 1, are joined into one level.

    The last `tuned_blocks` learn, through adapters, and only they are dropped at random.
    """

    def __init__(
        self,
        name: str,
        pretrained: bool,
        blocks: Sequence[int],
        tuned_blocks: int,
        rank: int,
        drop_path: float = 0.0,
    ) -> None:
        super().__init__(_create_vit(name, pretrained, drop_path))
        if not 1 <= min(blocks) <= max(blocks) <= len(self.net.blocks):
            raise InputError(
                f"MODEL.TRUNK.BLOCKS is {blocks}; {name} has blocks 1 to {len(self.net.blocks)}"
            )
        self.net.prune_intermediate_layers([max(blocks) - 1])
        self.blocks = list(blocks)
        self.last_frozen = max(0, max(blocks) - tuned_blocks)
        self.patch = self.net.patch_embed.patch_size[0]
        self.channels, self.strides = [self.net.embed_dim * len(blocks)], [self.patch]
        self.size_divisibility = 2 * self.patch  # The 0.5x view needs whole patches too.
        if not getattr(self.net, "dynamic_img_size", False):
            self.sizes = SizeRule(only=tuple(self.net.patch_embed.img_size))
        # Rotary positions are computed for a grid whose size tracing would fix.
        self.traces_at_free_size = not (self.sizes.only or getattr(self.net, "rope", None))
        self.freeze()
        replace_modules(self.net, Block, fused)
        for index, block in enumerate(self.net.blocks):
            adapted = partial(AdaptedLinear, rank=rank if index >= self.last_frozen else 0)
            replace_modules(block, nn.Linear, adapted)
            if hasattr(getattr(block, "attn", None), "qkv_bias_separate"):
                block.attn.qkv_bias_separate = True  # Or EVA reads the weight past the adapter.
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.net.blocks[self.last_frozen :].train(mode)
        return self

    def fit_to(self, tensors: MutableMapping[str, Tensor], prefix: str) -> None:
        super().fit_to(tensors, prefix)
        for name, layer in self.named_modules():
            if isinstance(layer, AdaptedLinear):
                layer.fit_to(tensors, f"{prefix}{name}.")

    def frozen_names(self) -> list[str]:
        # Other transformers' blocks take more than tokens, so a pass cannot begin in their midst.
        resumable = self.last_frozen == max(self.blocks) or isinstance(self.net, VisionTransformer)
        if not (self.last_frozen and resumable):
            return []
        kept = {block for block in self.blocks if block < self.last_frozen} | {self.last_frozen}
        return [str(block) for block in sorted(kept)]

    def structure(self) -> str:
        return ""  # Keys name their blocks, so runs that read or tune others can share a cache.

    def frozen_features(self, images: Tensor) -> Features:
        return self._tokens(images, [int(name) for name in self.frozen_names()])

    def levels_from(self, features: Features, images: Tensor) -> list[Tensor]:
        states = dict(features) or self._tokens(images, sorted(set(self.blocks)))
        for index in range(max(map(int, states)), max(self.blocks)):
            states[str(index + 1)] = run_block(self, self.net.blocks[index], states[str(index)])
        tokens = torch.cat([self.net.norm(states[str(block)]) for block in self.blocks], -1)
        grid = [side // self.patch for side in images.shape[2:]]
        patches = tokens[:, self.net.num_prefix_tokens :]
        if self.sizes.only:
            return [resize(to_map(patches, [side // self.patch for side in self.sizes.only]), grid)]
        return [to_map(patches, grid)]

    def _tokens(self, images: Tensor, blocks: list[int]) -> Features:
        """All tokens, class and register tokens first, after each of `blocks`."""
        if not blocks:
            return {}
        has_prefix = self.net.num_prefix_tokens > 0
        states: list[Any] = self.net.forward_intermediates(
            self.prepared(images),
            [block - 1 for block in blocks],
            return_prefix_tokens=has_prefix,
            stop_early=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return {
            str(block): torch.cat(state[::-1], 1) if has_prefix else state
            for block, state in zip(blocks, states, strict=True)
        }

    def recompute_activations(self) -> None:
        super().recompute_activations()
        self.net.set_grad_checkpointing()
