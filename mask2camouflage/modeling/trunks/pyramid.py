"""A timm network with feature levels as a trunk."""

import re
from contextlib import suppress
from typing import Any

import timm
import torch
from torch import Tensor, nn

from ...errors import InputError
from ..fast.folding import freeze_batch_norms
from ..layers import BatchNorm, replace_modules, resize, run_block
from .base import Features
from .input_form import SizeRule, find_size_rule
from .timm_models import REFUSALS, create_model
from .timm_trunk import TimmTrunk, is_plain_vit

COARSEST_STRIDE = 32
_SWIN_MODULES = ["swin_transformer", "swin_transformer_v2"]


def _last_levels(name: str, pretrained: bool, count: int, options: dict[str, Any]) -> Any:
    """As many of the last `count` levels as the network has."""
    if name.split(".")[0] in timm.list_models(module=_SWIN_MODULES):
        options = options | {"strict_img_size": False, "always_partition": True}
    for levels in range(count, 0, -1):
        with suppress(*REFUSALS, RuntimeError):
            indices = tuple(range(-levels, 0))
            return create_model(
                name, pretrained, features_only=True, out_indices=indices, **options
            )
    raise InputError(f"MODEL.TRUNK.NAME {name}: timm gives no feature levels of this network")


def _spaced_blocks(name: str, pretrained: bool, net: Any, options: dict[str, Any]) -> Any:
    """`net` reads a ViT's last blocks. This reads as many, evenly spaced."""
    depth, count = len(net.feature_info.info), len(net.feature_info.channels())
    indices = [(level + 1) * depth // count - 1 for level in range(count)]
    options = options | {"features_only": True, "out_indices": indices}
    with suppress(TypeError):
        return create_model(name, pretrained, dynamic_img_size=True, **options)
    return create_model(name, pretrained, **options)


class PyramidTrunk(TimmTrunk):
    """Any timm network with feature levels, such as ResNet or Swin, from `first_stride` down.

    A plain ViT has one stride. Its blocks' outputs are resized into levels, as in DPT.
    """

    def __init__(
        self, name: str, pretrained: bool, first_stride: int, frozen_norms: bool, drop_path: float
    ) -> None:
        options: dict[str, Any] = {"drop_path_rate": drop_path} if drop_path else {}
        count = (COARSEST_STRIDE // first_stride).bit_length()
        net = _last_levels(name, pretrained, count, options)
        vit = is_plain_vit(net)
        super().__init__(_spaced_blocks(name, pretrained, net, options) if vit else net)
        self.name = name
        self.channels = self.net.feature_info.channels()
        self.strides = self.net.feature_info.reduction()
        trained_at = self.net.pretrained_cfg["input_size"][1:]
        if vit and getattr(self.net.model, "dynamic_img_size", False):
            self.sizes = SizeRule(self.strides[0], self.strides[0])
        else:
            self.sizes = find_size_rule(self.net.eval(), trained_at)
        if vit:
            self.strides = [COARSEST_STRIDE >> level for level in range(len(self.channels))][::-1]
        self.resizes_levels = vit or not self.sizes.is_free
        self.channels_last = getattr(self.net, "output_fmt", None) == "NHWC"
        # Windows are cut by sizes that tracing would fix.
        self.traces_at_free_size = not (self.channels_last or self.resizes_levels)
        # A transformer's stages end unnormalised.
        widths = self.channels if self.channels_last or vit else []
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in widths)
        if frozen_norms:
            freeze_batch_norms(self.net)
        replace_modules(self.net, nn.BatchNorm2d, BatchNorm.replacing)
        self.train()

    def freeze_stem(self) -> None:
        with torch.device("meta"):  # Only the whole network knows its groups.
            stem = create_model(self.name, pretrained=False).group_matcher()["stem"]
        pattern = stem.replace(r"\.", "[._]")  # timm flattens "features.0" to "features_0".
        named = self.net.named_parameters()
        parameters = [x for name, x in named if re.match(pattern, name.removeprefix("model."))]
        if not parameters:
            raise InputError(
                f"timm names no stem in {self.name}; set MODEL.TRUNK.FROZEN_STEM False"
            )
        for parameter in parameters:
            parameter.requires_grad_(False)

    def frozen_features(self, images: Tensor) -> Features:
        maps = run_block(self, self.net, self.prepared(images))
        if self.norms:
            tokens = maps if self.channels_last else [x.permute(0, 2, 3, 1) for x in maps]
            maps = [norm(x).permute(0, 3, 1, 2) for norm, x in zip(self.norms, tokens, strict=True)]
        if self.resizes_levels:
            maps = [
                resize(x, [-(-side // stride) for side in images.shape[2:]])
                for x, stride in zip(maps, self.strides, strict=True)
            ]
        return dict(zip(self.frozen_names(), maps, strict=True))
