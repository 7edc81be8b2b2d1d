"""From a config to the networks' plain arguments. Detectron2's adapters build through here too."""

from collections.abc import Callable, Sequence
from typing import Any

import timm
from torch import nn
from yacs.config import CfgNode

from ..errors import InputError
from .adapters import ADAPTER_NAMES
from .backbone import MultiViewBackbone
from .fast.fam import ComposedFAM
from .fast.sfa import ComposedSFA
from .mask2camouflage.fam import ConcatFAM, NoFusion
from .mask2camouflage.head import Mask2CamouflageHead
from .mask2camouflage.light_decoder import LightPixelDecoder
from .mask2camouflage.pixel_decoder import DeformablePixelDecoder
from .mask2camouflage.query_decoder import DecoderSettings, QueryDecoder
from .network import Network
from .stanet.capsules import RoutingSettings
from .stanet.head import STANetHead
from .trunks import PatchTrunk, PyramidTrunk, Trunk


def check_choice(key: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{key} is {value!r}; choose from {', '.join(choices)}")


def build_trunk(cfg: CfgNode, weights_follow: bool) -> Trunk:
    """A timm trunk. It is downloaded unless weights follow that must hold it anyway."""
    keys = cfg.MODEL.TRUNK
    if not timm.is_model(keys.NAME):
        raise InputError(
            f"MODEL.TRUNK.NAME {keys.NAME!r} is no timm model. A Detectron2 backbone must be "
            "registered, and runs through train_net.py and DefaultPredictor only"
        )
    pretrained = keys.PRETRAINED and (keys.FROZEN or bool(keys.BLOCKS) or not weights_follow)
    try:
        if keys.BLOCKS:
            return PatchTrunk(
                keys.NAME,
                pretrained,
                keys.BLOCKS,
                keys.TUNED_BLOCKS,
                keys.ADAPTER_RANK,
                keys.DROP_PATH,
            )
        trunk = PyramidTrunk(
            keys.NAME, pretrained, keys.FIRST_STRIDE, keys.FROZEN_NORMS, keys.DROP_PATH
        )
    except OSError as error:
        raise InputError(
            f"the trunk timm/{keys.NAME} could not be downloaded from huggingface.co ({error})"
        ) from error
    if keys.FROZEN_STEM:
        trunk.freeze_stem()
    if keys.FROZEN:
        trunk.freeze()
    return trunk


def backbone_arguments(cfg: CfgNode, trunk: Trunk) -> dict[str, Any]:
    keys = cfg.MODEL.VIEWS
    views = ["large"] * keys.LARGE + ["middle"] + ["small"] * keys.SMALL
    fusions: dict[str, Callable[[int, int], nn.Module]] = {
        "fam": lambda channels, _: (
            ComposedFAM(channels, keys.WIDTH, views) if len(views) > 1 else NoFusion(channels)
        ),
        "fam_paper": lambda channels, _: ConcatFAM(channels, keys.WIDTH, views),
        "sfa": lambda channels, stride: ComposedSFA(
            channels, keys.WIDTH, views, coarsest=stride == trunk.strides[-1]
        ),
    }
    check_choice("MODEL.VIEWS.FUSION", keys.FUSION, list(fusions))
    return {
        "trunk": trunk,
        "views": views,
        "fusion": fusions[keys.FUSION],
        "feed_large": keys.FEED_LARGE,
        "dropout": keys.DROPOUT,
    }


def build_mask2camouflage_head(cfg: CfgNode, channels: list[int], strides: list[int]) -> nn.Module:
    keys = cfg.MODEL.MASK2CAMOUFLAGE
    check_choice("MODEL.MASK2CAMOUFLAGE.PIXEL_DECODER", keys.PIXEL_DECODER, ["deformable", "light"])
    check_choice("MODEL.MASK2CAMOUFLAGE.GSA", keys.GSA, ["cross", "self", "none"])
    pixel_decoder = (
        LightPixelDecoder(channels, keys.WIDTH)
        if keys.PIXEL_DECODER == "light"
        else DeformablePixelDecoder(
            channels,
            keys.WIDTH,
            keys.HEADS,
            keys.ENCODER_LAYERS,
            keys.ENCODER_DROPOUT,
            keys.DEFORMABLE_OP,
        )
    )
    settings = DecoderSettings(
        width=keys.WIDTH,
        heads=keys.HEADS,
        hidden=keys.DECODER_MLP_WIDTH,
        background=keys.GCA,
        shared_projections=keys.SHARED_PROJECTIONS,
        cross_gsa=keys.GSA == "cross",
        self_gsa=keys.GSA == "self",
    )
    query_decoder = QueryDecoder(
        len(cfg.MODEL.CLASSES),
        keys.QUERIES,
        keys.DECODER_LAYERS,
        pixel_decoder.level_count,
        settings,
    )
    return Mask2CamouflageHead(pixel_decoder, query_decoder)


def build_stanet_head(cfg: CfgNode, channels: list[int], strides: list[int]) -> nn.Module:
    keys = cfg.MODEL.STANET
    if cfg.INPUT.SQUARE_SIZE % 64 or cfg.INPUT.TRAIN_SIZE % 64:
        raise InputError("STANet needs INPUT.SQUARE_SIZE and INPUT.TRAIN_SIZE in multiples of 64")
    routing = RoutingSettings(
        keys.CAPSULE_TYPES,
        keys.CAPSULE_NEIGHBOURHOOD,
        keys.ROUTING_ITERATIONS,
        keys.ROUTING_INVERSE_TEMPERATURE,
    )
    return STANetHead(channels[0], strides, routing if keys.TFA else None, keys.CFIU)


HEADS = {"Mask2Camouflage": build_mask2camouflage_head, "STANet": build_stanet_head}


def build_network(cfg: CfgNode, weights_follow: bool = True) -> Network:
    check_choice("MODEL.META_ARCHITECTURE", cfg.MODEL.META_ARCHITECTURE, list(HEADS))
    backbone = MultiViewBackbone(**backbone_arguments(cfg, build_trunk(cfg, weights_follow)))
    head = HEADS[cfg.MODEL.META_ARCHITECTURE](cfg, backbone.channels, backbone.strides)
    return Network(backbone, head)


def downloaded_keys(cfg: CfgNode, network: Network) -> set[str]:
    """The frozen trunk's tensors, which come by name and so need not be in a weight file."""
    trunk = getattr(network.backbone, "trunk", None)
    if not (
        cfg.MODEL.TRUNK.PRETRAINED and isinstance(trunk, PatchTrunk | PyramidTrunk) and trunk.frozen
    ):
        return set()
    state = trunk.state_dict(prefix="backbone.trunk.", keep_vars=True)
    return {
        key
        for key, tensor in state.items()
        if not (tensor.requires_grad or key.endswith(ADAPTER_NAMES))
    }
