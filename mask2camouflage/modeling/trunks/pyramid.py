"""A timm network with feature levels as a trunk."""

from typing import Any

from torch import Tensor, nn

from ..fast.folding import freeze_batch_norms
from ..layers import BatchNorm, replace_modules, run_block
from .base import Features, Trunk, create_model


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
        self.net = create_model(
            name, pretrained=pretrained, features_only=True, out_indices=levels, **options
        )
        self.channels = self.net.feature_info.channels()
        self.strides = self.net.feature_info.reduction()
        # A transformer's stages end unnormalised and channels-last.
        tokens = getattr(self.net, "output_fmt", None) == "NHWC"
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in self.channels if tokens)
        if frozen_norms:
            freeze_batch_norms(self.net)
        replace_modules(self.net, nn.BatchNorm2d, BatchNorm.replacing)

    def freeze_stem(self) -> None:
        for name, parameter in self.net.named_parameters():
            if name.startswith(("conv1.", "bn1.", "stem", "patch_embed.")):
                parameter.requires_grad_(False)

    def frozen_features(self, images: Tensor) -> Features:
        maps = run_block(self, self.net, images)
        if self.norms:
            maps = [norm(x).permute(0, 3, 1, 2) for norm, x in zip(self.norms, maps, strict=True)]
        return dict(zip(self.frozen_names(), maps, strict=True))
