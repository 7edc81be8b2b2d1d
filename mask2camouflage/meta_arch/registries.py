"""Detectron2's registries and ours, each serving the other's parts."""

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, SEM_SEG_HEADS_REGISTRY

from ..config.reading import completed
from ..errors import InputError
from ..modeling.network import Network
from ..modeling.registries import BACKBONES, HEADS, NETWORKS, TRUNKS, Builder
from .backbone import Detectron2Trunk, shape_specs
from .models import Segmenter


def _backbone(name: str) -> Builder | None:
    if name not in BACKBONE_REGISTRY:
        return None
    return lambda cfg: BACKBONE_REGISTRY.get(name)(completed(cfg), ShapeSpec(channels=3))


def _trunk(name: str) -> Builder | None:
    build = _backbone(name)
    return None if build is None else lambda cfg: Detectron2Trunk(build(cfg))


def _head(name: str) -> Builder | None:
    if name not in SEM_SEG_HEADS_REGISTRY:
        return None
    return lambda cfg, levels: SEM_SEG_HEADS_REGISTRY.get(name)(completed(cfg), shape_specs(levels))


def _network(name: str) -> Builder | None:
    """A subclass of ours with other losses or parts. Prediction runs its backbone and its head."""
    if name not in META_ARCH_REGISTRY:
        return None
    architecture = META_ARCH_REGISTRY.get(name)

    def build(cfg: CfgNode) -> Network:
        for method in ("forward", "outputs"):
            if getattr(architecture, method, None) is not getattr(Segmenter, method):
                raise InputError(
                    f"MODEL.META_ARCHITECTURE {name} has a `{method}` of its own, so it runs only "
                    "through train_net.py and Detectron2's DefaultPredictor"
                )
        model = architecture(completed(cfg))
        return Network(model.backbone, model.head, model.class_reader)

    return build


BACKBONES.also_search(_backbone)
TRUNKS.also_search(_trunk)
HEADS.also_search(_head)
NETWORKS.also_search(_network)
for _name in ("Mask2CamouflageHead", "STANetHead"):
    SEM_SEG_HEADS_REGISTRY._do_register(_name, HEADS.get(_name))
