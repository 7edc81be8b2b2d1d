"""What every trunk is: an image in, one feature map a level out."""

from collections.abc import Callable
from typing import Any

import timm
from torch import Tensor, nn

Features = dict[str, Tensor]

create_model: Callable[..., Any] = timm.create_model  # Each model has attributes of its own.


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
