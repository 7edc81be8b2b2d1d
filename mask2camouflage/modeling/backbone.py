"""One trunk on up to three views of a photo, fused level by level."""

from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

from torch import Tensor, nn

from .layers import Recomputable, resize, run_block
from .network import Level
from .simple_pyramid import SimplePyramid
from .trunks import Trunk
from .trunks.base import names_by_stride

# Each view's scale, in halves so that sizes stay whole numbers.
_HALVES = {"large": 3, "middle": 2, "small": 1}


def _levels(channels: Sequence[int], strides: Sequence[int]) -> list[Level]:
    pairs = zip(channels, strides, strict=True)
    return [Level(width, stride, coarsest=stride == strides[-1]) for width, stride in pairs]


class MultiViewBackbone(Recomputable):
    """`fusion(level)` makes one level's module, which maps `Views` to one map.

    With `feed_large`, the input comes at the large view's size, so that view has real detail.
    A `pyramid`, which the views share, makes the levels from a trunk that has only one.
    """

    def __init__(
        self,
        trunk: Trunk,
        views: Sequence[str],
        fusion: Callable[[Level], Any],
        feed_large: bool = False,
        dropout: float = 0.0,
        pyramid: SimplePyramid | None = None,
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.dropout = nn.Dropout2d(dropout)
        self.halves = {view: _HALVES[view] for view in views}
        self.input_halves = _HALVES["large" if feed_large else "middle"]
        self.pyramid = pyramid
        source = pyramid or trunk
        fusions = [fusion(level) for level in _levels(source.channels, source.strides)]
        self.fusions = nn.ModuleList(fusions)
        self.channels: list[int] = [module.out_channels for module in fusions]
        self.strides = source.strides
        self.level_names = names_by_stride(self.strides) if pyramid else trunk.level_names()
        self.size_divisibility = trunk.size_divisibility * self.input_halves // 2

    def output_shape(self) -> dict[str, Any]:
        """Each level by name, as a Detectron2 backbone tells them."""
        levels = _levels(self.channels, self.strides)
        return dict(zip(self.level_names, levels, strict=True))

    def fit_to_weights(self, tensors: MutableMapping[str, Tensor], prefix: str) -> None:
        """The fusions learned on the trunk that `tensors` imply, so that trunk comes with them."""
        if any(name.startswith(prefix) for name in tensors):
            self.trunk.fit_to(tensors, f"{prefix}trunk.")

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *arguments: Any) -> None:
        self.fit_to_weights(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *arguments)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The fused levels, finest first."""
        return self.levels_and_trunk_map(images)[0]

    def levels_and_trunk_map(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """The fused levels, and the trunk's coarsest map of the 1.0x view."""
        maps, features = {}, {}
        for view, halves in self.halves.items():
            size = [side // self.input_halves * halves for side in images.shape[2:]]
            maps[view] = self.trunk(resize(images, size))
            features[view] = [self.dropout(x) for x in maps[view]]
            if self.pyramid:
                features[view] = self.pyramid(*features[view])
        fused = [
            run_block(self, fusion, {view: levels[index] for view, levels in features.items()})
            for index, fusion in enumerate(self.fusions)
        ]
        return fused, maps["middle"][-1]
