"""The multi-view backbone as a Detectron2 backbone, and a Detectron2 backbone as its trunk."""

from typing import Any

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor

from ..modeling.backbone import MultiViewBackbone
from ..modeling.build import backbone_arguments
from ..modeling.layers import run_block
from ..modeling.trunks import Features, Trunk


class Detectron2Trunk(Trunk):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.net = backbone
        shapes = dict(sorted(backbone.output_shape().items(), key=lambda item: item[1].stride))
        self.names = list(shapes)
        self.channels = [shape.channels for shape in shapes.values()]
        self.strides = [shape.stride for shape in shapes.values()]
        # The 0.5x view must meet the backbone's own demand too.
        self.size_divisibility = max(Trunk.size_divisibility, 2 * backbone.size_divisibility)

    def level_names(self) -> list[str]:
        return self.names

    def frozen_names(self) -> list[str]:
        return self.names

    def frozen_features(self, images: Tensor) -> Features:
        return run_block(self, self.net, images)


class FAMBackbone(MultiViewBackbone, Backbone):
    size_divisibility = 0  # Replaces Backbone's read-only property.

    def output_shape(self) -> dict[str, Any]:
        return shape_specs(super().output_shape())

    def forward(self, images: Tensor) -> Any:
        return dict(zip(self.level_names, super().forward(images), strict=True))


def shape_specs(levels: dict[str, Any]) -> dict[str, ShapeSpec]:
    return {name: ShapeSpec(channels=x.channels, stride=x.stride) for name, x in levels.items()}


@BACKBONE_REGISTRY.register()
def build_fam_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    return FAMBackbone(**backbone_arguments(cfg))
