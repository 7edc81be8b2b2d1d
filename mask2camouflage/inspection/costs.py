"""A network's parameters and multiply-adds, part by part."""

import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn
from yacs.config import CfgNode

from ..config.keys import NETWORK_KEYS
from ..inference.facts import added_parts
from ..modeling.fast.adapters import merge_adapters
from ..modeling.fast.forms import plain_form
from .counting import counting

# Each part by the start of its modules' names, in the order of a table. The longest match counts.
_PARTS = {
    "trunk": r"backbone\.trunk",
    "pyramid": r"backbone\.pyramid",
    "transitions": r"backbone\.fusions\.\d+\.transition",
    "fusion": r"backbone\.fusions",
    "backbone": r"backbone",
    "pixel decoder": r"head\.pixel_decoder",
    "query decoder": r"head\.query_decoder",
    "TFA": r"head\.attend",
    "decoder": r"head\.(decode|narrow)",
    "head": r"head",
    "class reader": r"class_reader",
    "other": r"",
}
# What the authors' code creates and never uses: a layer beside each decoder layer, and an MLP.
_UNUSED_A_LAYER, _UNUSED_ONCE = 100 * 200 + 100, 2 * (256 * 256 + 256)
_RELEASED_KEYS = ("PIXEL_DECODER", "WIDTH", "QUERIES", "GCA", "SHARED_PROJECTIONS")


@dataclass
class Costs:
    parameters: Counter[str]
    multiply_adds: Counter[str]
    missed: set[str]  # Heavy operators that could not be counted.

    @property
    def parts(self) -> list[str]:
        return [part for part in _PARTS if self.parameters[part] or self.multiply_adds[part]]


def part_of(name: str) -> str:
    """The part that holds the module or parameter of that name."""
    matches = {part: re.match(rf"{start}\b|$", name) for part, start in _PARTS.items()}
    lengths = {part: match.end() for part, match in matches.items() if match and match.end()}
    return max(lengths, key=lengths.__getitem__, default="other")


def count_costs(network: nn.Module, images: Tensor) -> Costs:
    """Of one pass as the papers' equations have it. This merges `network`'s adapters for good."""
    parameters: Counter[str] = Counter()
    for name, parameter in network.named_parameters():
        parameters[part_of(name)] += parameter.numel()
    merge_adapters(plain_form(network.eval()), None)
    network.requires_grad_(False)
    work: Counter[str] = Counter()
    running = ["other"]

    def settle() -> None:
        work[running[-1]] += count.multiply_adds - work.total()

    def enter(part: str, *_: Any) -> None:
        settle()
        running.append(part)

    def leave(*_: Any) -> None:
        settle()
        running.pop()

    with counting() as count, ExitStack() as hooks:
        for name, module in network.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(partial(enter, part_of(name))))
            hooks.enter_context(module.register_forward_hook(leave))
        network(images)
    return Costs(parameters, work, count.missed)


def unused_in_the_authors_code(cfg: CfgNode) -> int:
    """The parameters that the paper counts and we leave out; 0 unless this is their network."""
    keys, released = cfg.MODEL.MASK2CAMOUFLAGE, NETWORK_KEYS["MODEL"]["MASK2CAMOUFLAGE"]
    theirs = (cfg.MODEL.META_ARCHITECTURE, cfg.MODEL.VIEWS.FUSION) == ("Mask2Camouflage", "fam")
    if not theirs or added_parts(cfg) or any(keys[key] != released[key] for key in _RELEASED_KEYS):
        return 0
    return int(keys.DECODER_LAYERS * _UNUSED_A_LAYER + _UNUSED_ONCE)
