"""The multi-view backbone as a Detectron2 backbone, and a Detectron2 backbone as its trunk."""

from typing import Any

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor

from ..modeling.backbone import MultiViewBackbone
from ..modeling.build import backbone_arguments, build_trunk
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
        self.size_divisibility = max(32, 2 * backbone.size_divisibility)

    def frozen_names(self) -> list[str]:
        return self.names

    def frozen_features(self, images: Tensor) -> Features:
        return run_block(self, self.net, images)


class FAMBackbone(MultiViewBackbone, Backbone):
    """Names its levels as the Detectron2 trunk does, or else "res2" to "res5"."""

    size_divisibility = 0  # Replaces Backbone's read-only property.

    def __init__(self, trunk: Trunk, **arguments: Any) -> None:
        super().__init__(trunk, **arguments)
        by_stride = [f"res{stride.bit_length() - 1}" for stride in self.strides]
        self._out_features = trunk.names if isinstance(trunk, Detectron2Trunk) else by_stride
        self._out_feature_channels = dict(zip(self._out_features, self.channels, strict=True))
        self._out_feature_strides = dict(zip(self._out_features, self.strides, strict=True))

    def forward(self, images: Tensor) -> Any:
        return dict(zip(self._out_features, super().forward(images), strict=True))


@BACKBONE_REGISTRY.register()
def build_fam_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    keys = cfg.MODEL.TRUNK
    if keys.NAME in BACKBONE_REGISTRY:
        trunk: Trunk = Detectron2Trunk(BACKBONE_REGISTRY.get(keys.NAME)(cfg, input_shape))
        if keys.FROZEN:
            trunk.freeze()
    else:
        trunk = build_trunk(cfg, weights_follow=bool(cfg.MODEL.WEIGHTS))
    return FAMBackbone(**backbone_arguments(cfg, trunk))
