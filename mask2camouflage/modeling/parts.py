"""Our own parts in the registries: from a config to their plain arguments."""

from collections.abc import Mapping, Sequence

from torch import nn
from yacs.config import CfgNode

from ..errors import InputError, check_choice
from .fast.fam import ComposedFAM
from .fast.sfa import ComposedSFA
from .mask2camouflage.fam import ConcatFAM, NoFusion
from .mask2camouflage.head import Mask2CamouflageHead
from .mask2camouflage.light_decoder import LightPixelDecoder
from .mask2camouflage.pixel_decoder import DeformablePixelDecoder, PixelDecoder
from .mask2camouflage.query_decoder import DecoderSettings, QueryDecoder
from .network import Level
from .registries import FUSIONS, HEADS, PIXEL_DECODERS, QUERY_DECODERS
from .stanet.capsules import RoutingSettings
from .stanet.head import TOKEN_STRIDE, STANetHead

Levels = Mapping[str, Level]


@FUSIONS.register(name="fam")
def _released_fam(cfg: CfgNode, level: Level, views: Sequence[str]) -> nn.Module:
    if len(views) == 1:
        return NoFusion(level.channels)
    return ComposedFAM(level.channels, cfg.MODEL.VIEWS.WIDTH, views)


@FUSIONS.register(name="fam_paper")
def _papers_fam(cfg: CfgNode, level: Level, views: Sequence[str]) -> nn.Module:
    return ConcatFAM(level.channels, cfg.MODEL.VIEWS.WIDTH, views)


@FUSIONS.register(name="sfa")
def _sfa(cfg: CfgNode, level: Level, views: Sequence[str]) -> nn.Module:
    width = cfg.MODEL.VIEWS.WIDTH
    if cfg.MODEL.PYRAMID.CHANNELS:
        width = min(width, level.channels)
    return ComposedSFA(level.channels, width, views, level.coarsest)


@PIXEL_DECODERS.register(name="deformable")
def _deformable_decoder(cfg: CfgNode, levels: Levels) -> PixelDecoder:
    keys = cfg.MODEL.MASK2CAMOUFLAGE
    if len(levels) == 1:
        raise InputError(
            'MODEL.MASK2CAMOUFLAGE.PIXEL_DECODER "deformable" needs several levels, and this trunk '
            'gives one. Use "light", or for a ViT set MODEL.TRUNK.BLOCKS to []'
        )
    return DeformablePixelDecoder(
        [level.channels for level in levels.values()],
        keys.WIDTH,
        keys.HEADS,
        keys.ENCODER_LAYERS,
        keys.ENCODER_DROPOUT,
        keys.DEFORMABLE_OP,
    )


@PIXEL_DECODERS.register(name="light")
def _light_decoder(cfg: CfgNode, levels: Levels) -> PixelDecoder:
    channels = [level.channels for level in levels.values()]
    return LightPixelDecoder(channels, cfg.MODEL.MASK2CAMOUFLAGE.WIDTH)


@QUERY_DECODERS.register(name="gca_gsa")
def _papers_query_decoder(cfg: CfgNode, level_count: int) -> nn.Module:
    keys = cfg.MODEL.MASK2CAMOUFLAGE
    check_choice("MODEL.MASK2CAMOUFLAGE.GSA", keys.GSA, ["cross", "self", "none"])
    settings = DecoderSettings(
        width=keys.WIDTH,
        heads=keys.HEADS,
        hidden=keys.DECODER_MLP_WIDTH,
        background=keys.GCA,
        shared_projections=keys.SHARED_PROJECTIONS,
        cross_gsa=keys.GSA == "cross",
        self_gsa=keys.GSA == "self",
    )
    classes = len(cfg.MODEL.CLASSES)
    return QueryDecoder(classes, keys.QUERIES, keys.DECODER_LAYERS, level_count, settings)


@HEADS.register(name="Mask2CamouflageHead")
def _mask2camouflage_head(cfg: CfgNode, levels: Levels) -> nn.Module:
    keys = cfg.MODEL.MASK2CAMOUFLAGE
    pixel_decoder = PIXEL_DECODERS.get(keys.PIXEL_DECODER)(cfg, levels)
    query_decoder = QUERY_DECODERS.get(keys.QUERY_DECODER)(cfg, pixel_decoder.level_count)
    return Mask2CamouflageHead(pixel_decoder, query_decoder)


@HEADS.register(name="STANetHead")
def _stanet_head(cfg: CfgNode, levels: Levels) -> nn.Module:
    keys = cfg.MODEL.STANET
    multiple = 2 * TOKEN_STRIDE  # The 0.5x view needs whole tokens too.
    uneven = cfg.INPUT.SQUARE_SIZE % multiple or cfg.INPUT.TRAIN_SIZE % multiple
    if uneven and not cfg.MODEL.PYRAMID.CHANNELS:  # A pyramid's tokens follow the trunk's patches.
        raise InputError(
            f"STANet needs INPUT.SQUARE_SIZE and INPUT.TRAIN_SIZE in multiples of {multiple}"
        )
    routing = RoutingSettings(
        keys.CAPSULE_TYPES,
        keys.CAPSULE_NEIGHBOURHOOD,
        keys.ROUTING_ITERATIONS,
        keys.ROUTING_INVERSE_TEMPERATURE,
    )
    return STANetHead(list(levels.values()), routing if keys.TFA else None, keys.CFIU, keys.PIXELS)
