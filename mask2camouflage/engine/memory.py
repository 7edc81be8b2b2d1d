"""Fitting a step into the device's memory, by giving up only as much speed as it takes."""

import logging

import torch
from detectron2.config import CfgNode
from torch import nn

from ..errors import InputError
from ..meta_arch.models import Segmenter, reports_full_memory
from ..ops.memory import reuse_freed_memory

logger = logging.getLogger(__name__)


class MemoryPlan:
    def __init__(self, cfg: CfgNode, network: nn.Module, device: torch.device) -> None:
        solver = cfg.SOLVER
        self.photos_per_pass: int = solver.PHOTOS_PER_PASS
        if not reports_full_memory(device):
            self.photos_per_pass = self.photos_per_pass or solver.PHOTOS_PER_CPU_PASS
        if device.type == "cpu":
            reuse_freed_memory()
        self.recomputes_first = solver.ACTIVATION_CHECKPOINTING == "auto"
        self.segmenter = network if isinstance(network, Segmenter) else None

    def pass_size(self, photos: int) -> int:
        return min(self.photos_per_pass or photos, photos)

    def save_more(self, photos: int) -> None:
        """A step of `photos` did not fit. Recomputing comes first, as it changes no result."""
        size, recomputed = self.pass_size(photos), getattr(self.segmenter, "recomputed", "all")
        if self.segmenter and recomputed == "none" and self.recomputes_first:
            self.segmenter.recompute("layers")
        elif size > 1:
            self.photos_per_pass = -(-size // 2)
        elif self.segmenter and recomputed != "all":
            self.segmenter.recompute("all")
        else:
            raise InputError(
                "the GPU's memory is too small for one photo at a time. Stop other programs on it, "
                "or lower INPUT.TRAIN_SIZE"
            )
        logger.warning(
            "The GPU's memory ran out. From this step on, SOLVER.PHOTOS_PER_PASS is %d%s.",
            self.pass_size(photos),
            f" and ACTIVATION_CHECKPOINTING {self.segmenter.recomputed}" if self.segmenter else "",
        )
