"""From a config to a network. Detectron2's adapters build through here too."""

from importlib import import_module
from typing import Any

import numpy as np
import timm
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn
from yacs.config import CfgNode

from ..errors import InputError, installed
from . import parts
from .adapters import ADAPTER_NAMES
from .backbone import MultiViewBackbone
from .mask2camouflage.class_reader import ClassReader
from .network import Network
from .registries import BACKBONES, FUSIONS, HEADS, NETWORKS, TRUNKS, Builder, Registry
from .simple_pyramid import STRIDES, SimplePyramid
from .trunks import PatchTrunk, PyramidTrunk, TimmTrunk, Trunk


def _find(registry: Registry, name: str) -> Builder | None:
    """Detectron2 is slow to import, so only a name that is nowhere else brings its parts in."""
    if name not in registry and installed("detectron2"):
        import_module("detectron2.modeling")
    return registry.find(name)


def _get(registry: Registry, name: str) -> Builder:
    return _find(registry, name) or registry.get(name)


def is_built_in(registry: Registry, name: str) -> bool:
    if (builder := registry.find(name)) is None:
        return registry is TRUNKS and timm.is_model(name)
    return builder.__module__ in (__name__, parts.__name__)


def _has_imagenets_normalisation(cfg: CfgNode) -> bool:
    statistics = np.array([cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD]) / 255
    return np.allclose(statistics, [IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])


def _timm_trunk(cfg: CfgNode) -> Trunk:
    """It is downloaded, unless MODEL.WEIGHTS names weights that must hold it anyway."""
    keys = cfg.MODEL.TRUNK
    pretrained = keys.PRETRAINED and (keys.FROZEN or bool(keys.BLOCKS) or not cfg.MODEL.WEIGHTS)
    trunk: TimmTrunk
    if keys.BLOCKS:
        trunk = PatchTrunk(
            keys.NAME, pretrained, keys.BLOCKS, keys.TUNED_BLOCKS, keys.ADAPTER_RANK, keys.DROP_PATH
        )
    else:
        trunk = PyramidTrunk(
            keys.NAME, pretrained, keys.FIRST_STRIDE, keys.FROZEN_NORMS, keys.DROP_PATH
        )
        if keys.FROZEN_STEM:
            trunk.freeze_stem()
    if pretrained and _has_imagenets_normalisation(cfg):  # Any other is the user's own choice.
        trunk.use_pretrained_normalisation()
    return trunk


def build_trunk(cfg: CfgNode) -> Trunk:
    name = cfg.MODEL.TRUNK.NAME
    builder = TRUNKS.find(name) or (_timm_trunk if timm.is_model(name) else _find(TRUNKS, name))
    if builder is None:
        raise InputError(
            f"MODEL.TRUNK.NAME is {name!r}, which is no timm model and is not registered. Import "
            "the module that registers it, on a command line with --import MODULE. Detectron2's "
            "own backbones need Detectron2 installed"
        )
    trunk: Trunk = builder(cfg)
    if cfg.MODEL.TRUNK.FROZEN and not trunk.frozen:
        trunk.freeze()
    return trunk


def _pyramid(cfg: CfgNode, trunk: Trunk) -> SimplePyramid | None:
    keys = cfg.MODEL.PYRAMID
    if not keys.CHANNELS:
        return None
    if len(trunk.channels) > 1:
        raise InputError(
            f"MODEL.PYRAMID is for a trunk with one level, and this one has {len(trunk.channels)}. "
            "Set MODEL.PYRAMID.CHANNELS to [], or for a ViT set MODEL.TRUNK.BLOCKS"
        )
    if len(keys.CHANNELS) != len(STRIDES) or min(keys.WIDTH, *keys.CHANNELS) < 1:
        raise InputError(
            f"MODEL.PYRAMID needs a WIDTH and {len(STRIDES)} CHANNELS above 0, "
            f"not {keys.WIDTH} and {keys.CHANNELS}"
        )
    return SimplePyramid(trunk.channels[0], keys.WIDTH, keys.CHANNELS)


def backbone_arguments(cfg: CfgNode) -> dict[str, Any]:
    keys = cfg.MODEL.VIEWS
    views = ["large"] * keys.LARGE + ["middle"] + ["small"] * keys.SMALL
    build_fusion = FUSIONS.get(keys.FUSION)
    trunk = build_trunk(cfg)
    return {
        "trunk": trunk,
        "pyramid": _pyramid(cfg, trunk),
        "views": views,
        "fusion": lambda level: build_fusion(cfg, level, views),
        "feed_large": keys.FEED_LARGE,
        "dropout": keys.DROPOUT,
    }


@BACKBONES.register(name="build_fam_backbone")
def _multi_view_backbone(cfg: CfgNode) -> nn.Module:
    return MultiViewBackbone(**backbone_arguments(cfg))


def build_head(cfg: CfgNode, backbone: Any) -> nn.Module:
    return _get(HEADS, cfg.MODEL.SEM_SEG_HEAD.NAME)(cfg, backbone.output_shape())


def build_class_reader(cfg: CfgNode, backbone: Any) -> nn.Module | None:
    """Only for our own backbone: it reaches the trunk past the `forward` of a user's."""
    keys = cfg.MODEL
    applies = keys.META_ARCHITECTURE != "STANet" and is_built_in(BACKBONES, keys.BACKBONE.NAME)
    if not (keys.MASK2CAMOUFLAGE.CLASS_READER and applies and len(keys.CLASSES) > 1):
        return None
    return ClassReader(backbone.trunk.channels[-1], len(keys.CLASSES))


@NETWORKS.register(name="STANet")
@NETWORKS.register(name="Mask2Camouflage")
def _backbone_and_head(cfg: CfgNode) -> Network:
    backbone = _get(BACKBONES, cfg.MODEL.BACKBONE.NAME)(cfg)
    return Network(backbone, build_head(cfg, backbone), build_class_reader(cfg, backbone))


def build_network(cfg: CfgNode) -> Network:
    return _get(NETWORKS, cfg.MODEL.META_ARCHITECTURE)(cfg)


def downloaded_keys(cfg: CfgNode, network: Network) -> set[str]:
    """The frozen trunk's tensors, which come by name and so need not be in a weight file."""
    keys, trunk = cfg.MODEL.TRUNK, getattr(network.backbone, "trunk", None)
    # What a user's builder has done to a trunk, no download would bring back.
    by_name = isinstance(trunk, TimmTrunk) and keys.NAME not in TRUNKS
    if not (keys.PRETRAINED and trunk and by_name and trunk.frozen):
        return set()
    return {
        key
        for key in trunk.state_dict(prefix="backbone.trunk.")
        if not (key.endswith(ADAPTER_NAMES) or ".renormalise." in key)
    }
