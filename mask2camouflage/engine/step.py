"""One training step on any device, with accumulation and mixed precision."""

import contextlib
import gc
import math
import time
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from detectron2.config import CfgNode
from detectron2.engine import TrainerBase
from detectron2.layers import NaiveSyncBatchNorm
from detectron2.utils import comm
from detectron2.utils.events import get_event_storage
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..aliases import Record
from ..errors import InputError
from ..meta_arch.truth import objects_per_photo
from ..modeling.adapters import learning_adapters, merged_for_a_pass
from ..modeling.fast.precision import native_half
from .memory import MemoryPlan


def half_precision(cfg: CfgNode, device: torch.device) -> torch.dtype | None:
    return native_half(device) if cfg.SOLVER.AMP.ENABLED else None


def _batches_of(loader: Iterable[list[Record]]) -> Generator[list[Record], None, None]:
    yield from loader  # Starts no worker before the first step, and passes `close` on.


class AccumulatingTrainer(TrainerBase):
    """Stands where `DefaultTrainer` has an `AMPTrainer`, which needs CUDA and takes one pass."""

    def __init__(self, cfg: CfgNode, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        super().__init__()
        self.model, self.optimizer = model, optimizer
        self.device = next(model.parameters()).device
        self.memory = MemoryPlan(cfg, model, self.device)
        self._norms: list[Any] = [
            norm
            for norm in model.modules()
            if isinstance(norm, nn.modules.batchnorm._BatchNorm) and norm.track_running_stats
        ]
        self._passes_wait_for_others = comm.get_world_size() > 1 and any(
            isinstance(norm, nn.SyncBatchNorm | NaiveSyncBatchNorm) for norm in model.modules()
        )
        # A CPU is quicker with the adapters apart.
        self._adapters = [] if self.device.type == "cpu" else learning_adapters(model)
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
        terms = self.accumulate_gradients(batch)
        self.grad_scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), self.max_gradient_norm)
        *values, length = torch.stack([*terms.values(), norm]).tolist()  # One wait for all.
        losses, self.overflowed = dict(zip(terms, values, strict=True)), not math.isfinite(length)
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
        if learning := [norm for norm in self._norms if norm.training]:
            seen = torch.stack([norm.num_batches_tracked for norm in learning]).tolist()
            for norm, batches in zip(learning, seen, strict=True):
                norm.training = batches < self.freeze_norms_after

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

    def accumulate_gradients(self, batch: list[Record]) -> dict[str, Tensor]:
        """Leave the gradients of all processes' batches in the model, and return this one's losses.

        If any process runs out of memory, all begin again with less.
        """
        shared = {"objects_per_photo": objects_per_photo(batch)}
        records = [record | shared for record in batch]
        while True:
            restore_statistics = self._statistics_now()
            try:
                losses = self._passes(records)
            except torch.OutOfMemoryError:
                if self._passes_wait_for_others:  # They would never hear of it, and hang.
                    raise
                losses = None
            fitted, sizes = zip(*comm.all_gather((losses is not None, len(batch))), strict=True)
            if losses is not None and all(fitted):
                break
            self.memory.save_more(max(sizes))
            restore_statistics()
            gc.collect()  # The failed pass's tensors may hang in cycles.
        if isinstance(self.model, DistributedDataParallel):
            self._average_gradients()
        return losses

    def _passes(self, batch: list[Record]) -> dict[str, Tensor]:
        # So that dropout is the same after resuming.
        torch.manual_seed(batch[0].get("seed", hash((self.seed, self.iter, comm.get_rank()))))
        size = self.memory.pass_size(len(batch))
        self.optimizer.zero_grad()
        shares = []
        for start in range(0, len(batch), size):
            part = batch[start : start + size]
            with self._unsynchronised(), merged_for_a_pass(self._adapters, self.half):
                with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
                    losses = self.model(part)
                share = torch.stack(list(losses.values())) * (len(part) / len(batch))
                self.grad_scaler.scale(share.sum()).backward()
            shares.append(share.detach())
        return dict(zip(losses, torch.stack(shares).sum(0), strict=True))

    def _statistics_now(self) -> Callable[[], None]:
        """What undoes BatchNorm's counting from now on."""
        learning = [norm for norm in self._norms if norm.training]
        names = ("running_mean", "running_var", "num_batches_tracked") if learning else ()
        kinds = [[getattr(norm, name) for norm in learning] for name in names]
        copies = [torch._foreach_mul(kind, 1) for kind in kinds]  # One launch for each kind.

        def restore() -> None:
            for kind, copy in zip(kinds, copies, strict=True):
                torch._foreach_copy_(kind, copy)

        return restore

    def _unsynchronised(self) -> Any:
        """Torch averages in the backward pass, where a process that fails would hang the rest."""
        if isinstance(self.model, DistributedDataParallel):
            return self.model.no_sync()
        return contextlib.nullcontext()

    def _average_gradients(self) -> None:
        learning = [p for p in self.model.parameters() if p.requires_grad]
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in learning]
        total = torch.cat([gradient.flatten() for gradient in gradients])
        dist.all_reduce(total.div_(comm.get_world_size()))
        means = total.split([p.numel() for p in learning])
        torch._foreach_copy_(
            gradients, [x.view_as(p) for x, p in zip(means, learning, strict=True)]
        )
        for parameter, gradient in zip(learning, gradients, strict=True):
            parameter.grad = gradient
