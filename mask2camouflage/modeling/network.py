"""A backbone and a head: the shape of both networks."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

# Any of: class_logits B x Q x (K + 1), mask_logits B x Q x H x W, foreground_logits B x 1 x H x W.
Outputs = dict[str, Tensor]
# One level's map in each view: "large", "middle" and "small", as far as the config has them.
Views = dict[str, Tensor]


class Level(NamedTuple):
    """What a part is told of a feature map that it will be given."""

    channels: int
    stride: int
    coarsest: bool = False


class Network(nn.Module):
    def __init__(
        self, backbone: Any, head: nn.Module, class_reader: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head
        self.class_reader = class_reader

    @property
    def size_divisibility(self) -> int:
        """What the images' sides are padded to a multiple of."""
        return max(1, int(self.backbone.size_divisibility))

    def outputs(self, images: Tensor) -> Outputs:
        """`images` is a normalised, padded batch."""
        if self.class_reader is not None:
            levels, trunk_map = self.backbone.levels_and_trunk_map(images)
            return self.class_reader(self.head(levels, images), trunk_map)
        features = self.backbone(images)
        return self.head(
            list(features.values() if isinstance(features, dict) else features), images
        )

    def forward(self, inputs: Any) -> Any:
        return self.outputs(inputs)


@dataclass
class Target:
    classes: Tensor  # N
    masks: Tensor  # N x H x W bool, padded like the images
    foreground: Tensor  # H x W bool: all objects, crowds too
    generator: torch.Generator | None = None  # Makes the points independent of the batch.
    ignored: Tensor | None = None  # H x W bool: taught neither as object nor as background
