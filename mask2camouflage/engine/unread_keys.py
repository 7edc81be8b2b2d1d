"""Refusing the keys of Detectron2's that a user has changed and that nothing reads.

The trainer hands out a config that notes each read, so the rule needs no list of supported keys,
and holds for a user's own subclass or part as for ours.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from types import CodeType
from typing import Any, Self

from detectron2.config import CfgNode, get_cfg

from ..config import read_config
from ..config.zoo import get_config_file, names
from ..errors import InputError
from .settings import flattened

logger = logging.getLogger(__name__)

_LIBRARIES = ("mask2camouflage", "detectron2", "fvcore", "torch", "timm", "builtins")

# By the start or the end of a key's name. The first that fits is given.
_ADVICE = {
    "NUM_CLASSES": "the classes come from the data",
    "SCORE_THRESH_TEST": "use MODEL.ROI_HEADS.SCORE_THRESH_TEST",
    "NMS_THRESH_TEST": "use TEST.DROP_DUPLICATES",
    "_SIZE_TEST": "use INPUT.SQUARE_SIZE, or set that to 0",
    "MODEL.MASK_ON": "these networks always predict masks; set it to true",
    "MODEL.BACKBONE.FREEZE_AT": "use MODEL.TRUNK.FROZEN_STEM or MODEL.TRUNK.FROZEN",
    "MODEL.RESNETS": "choose a trunk with MODEL.TRUNK.NAME; build_resnet_backbone reads this key",
    "MODEL.FPN": "choose a trunk with MODEL.TRUNK.NAME; build_resnet_fpn_backbone reads this key",
    "MODEL": "it belongs to another model; ours are in MODEL.MASK2CAMOUFLAGE and MODEL.STANET",
    "INPUT.MASK_FORMAT": 'any form of truth is read; set it to "bitmask"',
    "INPUT.CROP": "set INPUT.CROP.ENABLED too",
    "INPUT.MIN_SIZE_TRAIN_SAMPLING": "set INPUT.MIN_SIZE_TRAIN too",
    "DATASETS": "these networks take no proposals; remove it",
    "DATALOADER.ASPECT_RATIO_GROUPING": "samples are squares of INPUT.TRAIN_SIZE; remove it",
    "DATALOADER.REPEAT": "set DATALOADER.SAMPLER_TRAIN RepeatFactorTrainingSampler too",
    "SOLVER.CLIP_GRADIENTS": 'set SOLVER.CLIP_GRADIENTS.ENABLED, and CLIP_TYPE "norm" for a norm',
    "SOLVER.STEPS": "set SOLVER.LR_SCHEDULER_NAME WarmupMultiStepLR too",
    "SOLVER.GAMMA": "set SOLVER.LR_SCHEDULER_NAME WarmupMultiStepLR too, with SOLVER.STEPS",
    "SOLVER.WARMUP": "set SOLVER.WARMUP_ITERS above 0 too",
    "TEST.AUG": "use TEST.CLOSER_LOOKS or a larger INPUT.SQUARE_SIZE",
    "TEST.PRECISE_BN": "it cannot serve norms that see several views; use MODEL.TRUNK.FROZEN_NORMS",
    "TEST.EXPECTED_RESULTS": "give --test-data too",
    "VIS_PERIOD": "use SOLVER.PICTURE_PERIOD",
    "": "remove it, or read it in a subclass of Trainer",
}


class _Reads(set[str]):
    def __deepcopy__(self, _: object) -> Self:
        return self  # A clone's reads count too.


class WatchedConfig(CfgNode):
    """A config that notes the names of the keys that are read."""

    reads: _Reads | None = None
    prefix = ""

    @classmethod
    def of(cls, cfg: CfgNode, reads: _Reads, prefix: str = "") -> Self:
        node = cls(new_allowed=cfg.is_new_allowed())
        for key, value in cfg.items():
            node[key] = (
                cls.of(value, reads, f"{prefix}{key}.") if isinstance(value, CfgNode) else value
            )
        # yacs would take a plain assignment for a new key.
        object.__setattr__(node, "reads", reads)
        object.__setattr__(node, "prefix", prefix)
        return node

    def __getitem__(self, key: str) -> Any:
        if self.reads is not None:
            self.reads.add(self.prefix + key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


@cache
def _zoo_values() -> dict[str, list[Any]]:
    """What each key of Detectron2's holds in our configs, and so not by the user's doing."""
    stock = flattened(get_cfg())
    configs = [stock | flattened(read_config(get_config_file(name))) for name in names()]
    return {key: [config[key] for config in configs] for key in stock}


def _words_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words_in(constant)


def _words_used_by(parts: Iterable[object]) -> set[str]:
    """The names in the methods of a user's own classes, which may read a key only much later."""
    classes = {cls for part in parts for cls in type(part).__mro__}
    own = (cls for cls in classes if cls.__module__.partition(".")[0] not in _LIBRARIES)
    methods = (getattr(cls, name, None) for cls in own for name in cls.__dict__)
    return {word for m in methods if hasattr(m, "__code__") for word in _words_in(m.__code__)}  # type: ignore[union-attr]


class KeyWatch:
    """Hand `cfg` to everything that may read it, then `refuse_unread`.

    A value that the `earlier` settings of the same run had is only warned of, so that it goes on.
    """

    def __init__(self, cfg: CfgNode, earlier: Mapping[str, Any] | None = None) -> None:
        self.reads = _Reads({"MODEL.WEIGHTS"})  # It has chosen these settings by now.
        self.cfg = WatchedConfig.of(cfg.clone(), self.reads)
        self.earlier = flattened(earlier or {})
        self.milestones = cfg.SOLVER.STEPS
        usual = _zoo_values()
        self.changed = {
            key: value
            for key, value in flattened(cfg).items()
            if key in usual and value not in usual[key]
        }

    def unread(self, parts: Iterable[object] = ()) -> list[str]:
        reads = set(self.reads)
        if self.cfg.INPUT.SQUARE_SIZE:  # The resizer takes all three, and obeys this one.
            reads -= {"INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST"}
        if all(step >= self.cfg.SOLVER.MAX_ITER for step in self.milestones):
            reads.add("SOLVER.STEPS")  # No drop is asked for, and none is made.
        words = _words_used_by(parts)
        return [key for key in self.changed if key not in reads and not words >= {*key.split(".")}]

    def refuse_unread(self, parts: Iterable[object] = (), among: tuple[str, ...] = ("",)) -> None:
        """`parts` are the objects whose code may read keys; `among` are starts of keys' names."""
        refused = []
        for key in (key for key in self.unread(parts) if key.startswith(among)):
            advice = next(
                text for part, text in _ADVICE.items() if key.startswith(part) or key.endswith(part)
            )
            line = f"{key} {self.changed[key]} has no effect here: {advice}"
            if key in self.earlier and self.earlier[key] == self.changed[key]:
                logger.warning(line)
            else:
                refused.append(line)
        if refused:
            raise InputError("\n".join(refused))
