"""What the trunks from timm share."""

from collections.abc import MutableMapping
from typing import Any

from torch import Tensor

from ..layers import resize
from .base import Trunk
from .input_form import Renormalise, SizeRule


def is_plain_vit(net: Any) -> bool:
    """Whether its levels are a row of blocks at one stride."""
    info = getattr(net, "feature_info", [])
    strides = {level["reduction"] for level in getattr(info, "info", info)}
    return len(strides) == 1


class TimmTrunk(Trunk):
    sizes = SizeRule()

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net
        self.renormalise = Renormalise()

    def use_pretrained_normalisation(self) -> None:
        """For images that come with ImageNet's."""
        self.renormalise.follow(self.net.pretrained_cfg)

    def fit_to(self, tensors: MutableMapping[str, Tensor], prefix: str) -> None:
        self.renormalise.fit_to(tensors, f"{prefix}renormalise.")

    def prepared(self, images: Tensor) -> Tensor:
        if self.sizes != SizeRule():
            images = resize(images, self.sizes.nearest(images.shape[2:]))
        return self.renormalise(images)
