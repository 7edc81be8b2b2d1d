"""Renaming the tensors of the authors' checkpoints, and of Detectron2's ResNets, to ours."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

Value = TypeVar("Value")
Rule = tuple[str, str | Callable[[re.Match[str]], str]]

_FAM = r"^PCD\.cam_extractor\."
_VIEW = {"1": "small", "2": "middle", "3": "large", "s": "small", "m": "middle", "l": "large"}
_PIXELS, _QUERIES = "head.pixel_decoder.", "head.query_decoder."
_UNUSED = re.compile(r"criterion\.|MSFA\.adapt_pos2d\.|MSFA\..*\.fusion_layer\.")

# Every rule that matches is applied, in order.
_AUTHORS: list[Rule] = [
    (
        _FAM + r"input_proj(\d)\.(\d)",
        lambda m: f"backbone.fusions.{m[2]}.align.project.{_VIEW[m[1]]}",
    ),
    (_FAM + "merge_layers", "backbone.fusions"),
    (r"conv_([ls])_pre_\w+", lambda m: f"align.before.{_VIEW[m[1]]}"),
    (r"conv_([lms])(_post_\w+)?\.", lambda m: f"align.after.{_VIEW[m[1]]}."),
    (r"\.trans\.", ".blend."),
    (r"\.out\.", ".gate."),
    (r"^PCD\.fusion_layer\.(transformer\.(encoder\.)?)?", _PIXELS),
    ("input_proj", "project"),
    ("pos_linear", "position"),
    (r"level_embed(\.weight)?$", "level_embedding"),
    (r"self_attn\.sampling_offsets", "attention.offsets"),
    (r"self_attn\.attention_weights", "attention.weights"),
    (r"self_attn\.(value|output)_proj", r"attention.\1"),
    ("norm1", "attention_norm"),
    ("norm2", "mlp_norm"),
    ("linear1", "mlp.0"),
    ("linear2", "mlp.3"),
    ("mask_features", "embed"),
    (r"adapter_1(\.norm)?", lambda m: f"lateral.{int(bool(m[1]))}"),
    (r"layer_1(\.norm)?", lambda m: f"smooth.{int(bool(m[1]))}"),
    (r"^MSFA\.", _QUERIES),
    (r"transformer_(self|cross)_attention_layers\.(\d+)\.norm", r"layers.\2.\1_norm"),
    (r"transformer_ffn_layers\.(\d+)\.norm", r"layers.\1.mlp_norm"),
    (r"transformer_\w+_layers", "layers"),
    (r"\.self_attn\.", ".self_attention."),
    ("multihead_attn_", "cross_attention."),
    ("in_proj_", "qkv_"),
    ("out_proj", "output"),
    (r"\.decoder_norm", ".norm"),
    ("query_feat", "query_content"),
    ("query_embed", "query_position"),
    ("class_embed", "classifier"),
    (r"mask_embed\.layers\.(\d)", lambda m: f"mask_mlp.{2 * int(m[1])}"),
]

_RESNET_TO_TIMM: list[Rule] = [
    (r"^stem\.", ""),
    (r"^res(\d)", lambda m: f"layer{int(m[1]) - 1}"),
    (r"conv(\d)\.norm", r"bn\1"),
    (r"shortcut(\.norm)?", lambda m: f"downsample.{int(bool(m[1]))}"),
]


def _renamed(name: str, rules: list[Rule]) -> str:
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def to_our_layout(tensors: Mapping[str, Value], expected: Collection[str]) -> dict[str, Value]:
    """Tensors under our names. `expected` tells a timm trunk from a Detectron2 one."""
    converted = {}
    for name, tensor in tensors.items():
        name = name.removeprefix("module.")
        if _UNUSED.match(name):
            continue
        if name in expected:
            pass
        elif name.startswith(("PCD.", "MSFA.")):
            name = _renamed(name, _AUTHORS)
        elif resnet := re.fullmatch(r"(?:backbone\.)?((?:stem|res\d)\..*)", name):
            places = (f"backbone.{resnet[1]}", f"backbone.trunk.net.{resnet[1]}")
            in_timm = f"backbone.trunk.net.{_renamed(resnet[1], _RESNET_TO_TIMM)}"
            name = next((place for place in places if place in expected), in_timm)
        converted[name] = tensor
    return converted
