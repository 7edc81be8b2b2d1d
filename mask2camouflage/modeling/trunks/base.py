"""What every trunk is: an image in, one feature map a level out."""

from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, Self

from torch import Tensor

from ..layers import Recomputable

Features = dict[str, Tensor]


def names_by_stride(strides: Sequence[int]) -> list[str]:
    """As Detectron2 names a ResNet's levels: "res2" has stride 4."""
    return [f"res{stride.bit_length() - 1}" for stride in strides]


class Trunk(Recomputable):
    """A subclass sets `channels` and `strides`, finest level first, and writes `frozen_features`.

    A trainer may keep the result of that method in `cache`, if the trunk is frozen. A trunk that
    learns in part does that part in `levels_from`.
    """

    net: Any
    channels: list[int]
    strides: list[int]
    size_divisibility = 32
    frozen = False
    traces_at_free_size = True  # Whether one ONNX graph can serve all sizes.

    def __init__(self) -> None:
        super().__init__()
        self.cache: Callable[[Tensor], Features] | None = None

    def level_names(self) -> list[str]:
        return names_by_stride(self.strides)

    def frozen_names(self) -> list[str]:
        """The keys of `frozen_features`."""
        return [str(level) for level in range(len(self.channels))]

    def structure(self) -> str:
        """What shapes `frozen_features`, besides the weights and the names of its keys."""
        return repr((self, self.strides))

    def frozen_features(self, images: Tensor) -> Features:
        raise NotImplementedError

    def levels_from(self, features: Features, images: Tensor) -> list[Tensor]:
        return [features[name] for name in self.frozen_names()]

    def fit_to(self, tensors: MutableMapping[str, Tensor], prefix: str) -> None:
        """Before `tensors` are loaded, take on the optional parts that they hold."""

    def freeze(self) -> None:
        self.frozen = True
        self.requires_grad_(False)
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode and not self.frozen)
        self.training = mode
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        if self.cache and self.training and self.frozen_names():
            return self.levels_from(self.cache(images), images)
        return self.levels_from(self.frozen_features(images), images)
