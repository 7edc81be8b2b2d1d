"""Starting a run from weights that need not fit: other classes, more queries, a swapped part."""

import logging
import math
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import BACKBONE_REGISTRY
from torch import Tensor, nn

from ..aliases import Classes
from ..errors import InputError
from ..io.weights import CLASSIFIER, Weights, fitted, load_whole, required_keys
from .checkpoint import downloaded_keys_of

logger = logging.getLogger(__name__)

TRUNK = "backbone.trunk."
READER = "class_reader.weight"
QUERY_TABLES = [f"head.query_decoder.query_{kind}.weight" for kind in ("content", "position")]
QUERY_JITTER = 0.3  # Of a table's spread: enough to tell a copy from its original.


def is_for_another_trunk(weights: Weights, cfg: CfgNode) -> bool:
    """Then the trunk comes by name, and even adapters that fit it would mean nothing."""
    if not weights.config:
        return False
    names = weights.config["MODEL"]["TRUNK"]["NAME"], cfg.MODEL.TRUNK.NAME
    # Detectron2's ResNets and timm's share weights under different names.
    return len({name.partition(".")[0] for name in names}) > 1 and not any(
        name in BACKBONE_REGISTRY for name in names
    )


def carried_classifier(
    weight: Tensor, bias: Tensor, old: Classes, new: Classes
) -> tuple[Tensor, Tensor]:
    """A classifier for the `new` classes that tells objects from nothing as the old one does.

    A class keeps its row if it keeps its name. Otherwise it takes an equal share of the mean one.
    """
    rows = torch.cat([weight, bias[:, None]], 1).float()
    any_object = rows[:-1].mean(0)
    any_object[-1] += math.log(len(old) / len(new))
    # A model's only class stands for every object, whatever its name.
    named = {name: row for (_, name), row in zip(old, rows, strict=False) if len(old) > 1}
    rows = torch.stack([*(named.get(name, any_object) for _, name in new), rows[-1]])
    return rows[:, :-1], rows[:, -1]


def with_queries(table: Tensor, count: int) -> Tensor:
    """Further queries start as near copies, so they can draw masks from the first step."""
    rows = table.float()[torch.arange(count) % len(table)]
    added = rows[len(table) :]
    added += QUERY_JITTER * rows.std() * torch.randn(added.shape, generator=torch.Generator())
    return rows


def _carry_over(
    tensors: dict[str, Tensor], state: dict[str, Tensor], old: Classes, new: Classes
) -> None:
    weight, bias = f"{CLASSIFIER}.weight", f"{CLASSIFIER}.bias"
    if weight in tensors and bias in tensors and old != new:
        logger.info("The classifier goes from %s to %s, and keeps what is an object.", old, new)
        tensors[weight], tensors[bias] = carried_classifier(
            tensors[weight], tensors[bias], old, new
        )
    if READER in tensors and old != new:
        rows = dict(zip((name for _, name in old), tensors[READER], strict=True))
        nothing = torch.zeros_like(tensors[READER][0])
        tensors[READER] = torch.stack([rows.get(name, nothing) for _, name in new])
    for key in QUERY_TABLES:
        if key in tensors and key in state and len(tensors[key]) != len(state[key]):
            tensors[key] = with_queries(tensors[key], len(state[key]))


def _in_brief(keys: Collection[str], among: Collection[str]) -> str:
    """The keys, with a module's name for them where they are all that it holds."""

    def prefixes(key: str) -> Iterator[str]:
        return accumulate(key.split("."), lambda start, part: f"{start}.{part}")

    others = (key for key in among if key not in keys and "num_batches" not in key)
    shared = {prefix for key in others for prefix in prefixes(key)}
    names = (next((p for p in prefixes(key) if p not in shared), key) for key in sorted(keys))
    return ", ".join(dict.fromkeys(names))


def load_starting_weights(model: nn.Module, weights: Weights, cfg: CfgNode) -> None:
    """Load all that fits, and say what starts anew. A trunk must come whole, or by name."""
    swapped = is_for_another_trunk(weights, cfg)
    given = {k: x for k, x in weights.tensors.items() if not (swapped and k.startswith(TRUNK))}
    if swapped:
        given |= {k: x for k, x in model.state_dict().items() if k.startswith(TRUNK)}
    tensors = fitted(model, given)
    state: dict[str, Any] = model.state_dict()
    if weights.extras.get("caffe2") and not any(key.endswith("stem.conv1.weight") for key in state):
        raise InputError(
            f'{weights.path}: a Caffe2 ResNet needs MODEL.TRUNK.NAME "build_resnet_backbone"'
        )
    _carry_over(tensors, state, weights.classes(cfg.MODEL.CLASSES), cfg.MODEL.CLASSES)
    fitting = {k: x for k, x in tensors.items() if k in state and x.shape == state[k].shape}
    new_adapters = {key for key in tensors.keys() - given.keys() if ".adapter_" in key}
    if not fitting.keys() - new_adapters:
        raise InputError(f"{weights.path}: holds nothing that fits this network or its trunk")

    anew = required_keys(model, downloaded_keys_of(model)) - fitting.keys()
    # Caffe2's norms come with their statistics already folded in.
    unset_trunk = {k for k in anew if k.startswith(f"{TRUNK}net.") and ".running_" not in k}
    load_whole(model, Weights(weights.path, fitting), state.keys() - unset_trunk)
    logger.info("Starting from the weights in %s.", weights.path)
    if swapped:
        logger.warning("The file is for another trunk, so %s starts anew.", cfg.MODEL.TRUNK.NAME)
    if new_adapters:
        logger.warning("%d tensors of adapters start anew, with no effect yet.", len(new_adapters))
    if anew:
        logger.warning("These tensors start anew: %s.", _in_brief(anew, state))
    if unused := {key for key in tensors.keys() - state.keys() if "num_batches" not in key}:
        logger.warning("These tensors of the file are not used: %s.", _in_brief(unused, tensors))
