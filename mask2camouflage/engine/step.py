"""One training step on any device, with accumulation and mixed precision."""

import contextlib
import math
import time
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import TrainerBase
from detectron2.utils import comm
from detectron2.utils.events import get_event_storage
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ..aliases import Record
from ..errors import InputError
from ..meta_arch.truth import objects_per_photo
from ..ops.dense import computes_bfloat16


def half_precision(cfg: CfgNode, device: torch.device) -> torch.dtype | None:
    """SOLVER.AMP.ENABLED means float16 on CUDA, and bfloat16 on CPUs that compute in it."""
    if not cfg.SOLVER.AMP.ENABLED:
        return None
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if computes_bfloat16(device) else None


def _batches_of(loader: Iterable[list[Record]]) -> Generator[list[Record], None, None]:
    yield from loader  # Starts no worker before the first step, and passes `close` on.


class AccumulatingTrainer(TrainerBase):
    """Stands where `DefaultTrainer` has an `AMPTrainer`, which needs CUDA and takes one pass."""

    def __init__(self, cfg: CfgNode, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        super().__init__()
        self.model, self.optimizer = model, optimizer
        self.device = next(model.parameters()).device
        self.photos_per_pass = cfg.SOLVER.PHOTOS_PER_PASS
        self.max_gradient_norm = cfg.SOLVER.MAX_GRADIENT_NORM or math.inf
        self.freeze_norms_after = cfg.SOLVER.FREEZE_NORMS_AFTER
        self.half = half_precision(cfg, self.device)
        self.grad_scaler = torch.amp.GradScaler(
            self.device.type, enabled=self.half == torch.float16
        )
        self.seed = 0
        self.data_loader = ()
        self.last_batch: list[Record] = []
        self.mid_step = False  # The model's statistics may then be ahead of its weights.
        self.overflowed = False  # Float16 does now and then by design, and the step is skipped.

    @property
    def data_loader(self) -> Iterable[list[Record]]:
        return self._data_loader

    @data_loader.setter
    def data_loader(self, loader: Iterable[list[Record]]) -> None:
        self._data_loader = loader
        self._data_loader_iter = _batches_of(loader)

    def close(self) -> None:
        """Stop the loader's workers."""
        self._data_loader_iter.close()

    def run_step(self) -> None:
        started = time.perf_counter()
        self.last_batch = batch = self._next_batch()
        waited = time.perf_counter() - started
        self.mid_step = True
        if self.freeze_norms_after:
            self._freeze_settled_norms()
        losses = self.accumulate_gradients(batch)
        self.grad_scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), self.max_gradient_norm)
        self.overflowed = not norm.isfinite()
        healthy = math.isfinite(sum(losses.values())) and (
            self.grad_scaler.is_enabled() or not self.overflowed
        )
        photos = [] if healthy else [record.get("file_name", "a photo") for record in batch]
        reports = comm.all_gather((losses, photos))
        if suspects := [name for _, names in reports for name in names]:
            raise InputError(
                f"the loss or its gradient is not finite at step {self.iter}, on "
                f"{', '.join(suspects)}. The step was not taken, and the last checkpoint is good. "
                "Try a lower SOLVER.BASE_LR"
            )
        self.grad_scaler.step(self.optimizer)
        self.grad_scaler.update()
        self.mid_step = False
        means = {name: float(np.mean([report[name] for report, _ in reports])) for name in losses}
        get_event_storage().put_scalars(total_loss=sum(means.values()), data_time=waited, **means)

    def _freeze_settled_norms(self) -> None:
        for norm in self.model.modules():
            if isinstance(norm, nn.BatchNorm2d) and norm.num_batches_tracked is not None:
                norm.training &= int(norm.num_batches_tracked) < self.freeze_norms_after

    def _next_batch(self) -> list[Record]:
        """One process's unreadable photo stops them all, before the step."""
        batch, fault = [], ""
        try:
            batch = next(self._data_loader_iter)
        except InputError as error:
            fault = str(error)
        if fault := max(comm.all_gather(fault)):
            raise InputError(fault)
        return batch

    def accumulate_gradients(self, batch: list[Record]) -> dict[str, float]:
        """Leave the whole batch's gradients in the model, and return its losses."""
        # So that dropout is the same after resuming.
        torch.manual_seed(batch[0].get("seed", hash((self.seed, self.iter, comm.get_rank()))))
        shared = {"objects_per_photo": objects_per_photo(batch)}
        size = self.photos_per_pass or len(batch)
        self.optimizer.zero_grad()
        shares = []
        for start in range(0, len(batch), size):
            part = [record | shared for record in batch[start : start + size]]
            with self._synchronised(last=start + size >= len(batch)):
                with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
                    losses = self.model(part)
                share = torch.stack(list(losses.values())) * (len(part) / len(batch))
                self.grad_scaler.scale(share.sum()).backward()
            shares.append(share.detach())
        return dict(zip(losses, torch.stack(shares).sum(0).tolist(), strict=True))

    def _synchronised(self, last: bool) -> Any:
        """Processes need only average their gradients after the last pass."""
        if isinstance(self.model, DistributedDataParallel) and not last:
            return self.model.no_sync()
        return contextlib.nullcontext()
