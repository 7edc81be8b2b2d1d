"""What a network computes on its way: each view's features, and each query's attention."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..modeling.fast.forms import plain_form
from ..modeling.mask2camouflage.query_decoder import CONCENTRATION, Attention, QueryDecoder
from ..modeling.network import Network, Outputs, Views


class FusedLevel(NamedTuple):
    stride: int
    views: Views  # C x H x W each, as the fusion is given them.
    fused: Tensor


@dataclass
class Recording:
    levels: list[FusedLevel] = field(default_factory=list)
    # For each decoder layer, heads x Q x H x W weights: the foreground's, then any background's.
    attention: list[list[Tensor]] = field(default_factory=list)
    outputs: Outputs = field(default_factory=dict)


def attention_weights(layer: Attention, queries: Tensor, keys: Tensor, visible: Tensor) -> Tensor:
    """B x heads x Q x T: the softmax of Eq. 4 or 10, which torch's fused kernel never shows."""
    inputs = zip((queries, keys), layer.qkv_weight.chunk(3), layer.qkv_bias.chunk(3), strict=False)
    q, k = (F.linear(*parts).unflatten(-1, (layer.heads, -1)).transpose(1, 2) for parts in inputs)
    if layer.global_shift:
        logits = CONCENTRATION * F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).mT
    else:
        logits = q @ k.mT / math.sqrt(q.shape[-1])
    return logits.masked_fill(~visible, -math.inf).softmax(-1)


def _watch_fusions(backbone: Any, recording: Recording, hooks: ExitStack) -> None:
    strides = dict(zip(backbone.fusions, backbone.strides, strict=True))

    def keep(fusion: nn.Module, inputs: tuple[Mapping[str, Tensor]], fused: Tensor) -> None:
        views = {name: x[0].clone() for name, x in inputs[0].items()}
        recording.levels.append(FusedLevel(strides[fusion], views, fused[0].clone()))

    for fusion in strides:
        hooks.enter_context(fusion.register_forward_hook(keep))


def _watch_attention(decoder: QueryDecoder, recording: Recording, hooks: ExitStack) -> None:
    shapes: list[torch.Size] = []

    def note_shapes(_: nn.Module, inputs: Any) -> None:
        shapes.extend(level.shape[2:] for level in inputs[0].levels)

    def keep(layer: Attention, inputs: Any) -> None:
        queries, keys, _, visible = inputs
        shape = shapes[(len(recording.attention) - 1) % decoder.levels_read]
        weights = attention_weights(layer, queries, keys, visible)[0].unflatten(-1, shape)
        # With shared projections, one call holds both branches.
        recording.attention[-1] += weights.split(decoder.query_content.num_embeddings, 1)

    hooks.enter_context(decoder.register_forward_pre_hook(note_shapes))
    for block in decoder.layers:
        both = block.get_submodule("cross_attention")
        hooks.enter_context(
            both.register_forward_pre_hook(lambda *_: recording.attention.append([]))
        )
        for branch in both.children():
            if isinstance(branch, Attention):
                hooks.enter_context(branch.register_forward_pre_hook(keep))


@torch.no_grad()
def record(network: Network, images: Tensor) -> Recording:
    """Of the first of `images`. Users' own backbones and decoders show nothing of their insides."""
    recording = Recording()
    with ExitStack() as hooks:
        if hasattr(network.backbone, "fusions"):
            _watch_fusions(network.backbone, recording, hooks)
        if isinstance(decoder := getattr(network.head, "query_decoder", None), QueryDecoder):
            _watch_attention(decoder, recording, hooks)
        outputs = plain_form(network.eval())(images)
    recording.attention = [branches for branches in recording.attention if branches]
    recording.outputs = {name: x[0] for name, x in outputs.items()}
    return recording
