"""The training data as an endless, seeded sequence that can be entered at any place."""

import itertools
import signal
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.data import build_detection_train_loader
from detectron2.utils import comm
from torch.utils.data import Sampler, get_worker_info

from ..aliases import Record
from ..errors import InputError
from .mappers import TrainingMapper


class _Steps(Sampler[int]):
    def __iter__(self) -> Iterator[int]:
        return itertools.count()


class TrainingStream:
    """Item n is this process's share of the n-th batch after `start` photos.

    An item is a whole batch, so the order does not depend on the number of workers.
    """

    def __init__(
        self,
        records: list[Record],
        mapper: Callable[[Record], Record],
        cfg: CfgNode,
        seed: int,
        start: int,
    ) -> None:
        self.records, self.mapper, self.seed, self.start = records, mapper, seed, start
        self.batch, self.variants = cfg.SOLVER.IMS_PER_BATCH, cfg.INPUT.VARIANTS
        self.rank, self.processes = comm.get_rank(), comm.get_world_size()
        if self.batch < 1 or self.batch % self.processes:
            raise InputError(
                f"SOLVER.IMS_PER_BATCH {self.batch} cannot be shared by {self.processes} processes"
            )

    def __len__(self) -> int:
        return 2**62

    def draw(self, place: int) -> Record:
        epoch, slot = divmod(place, len(self.records))
        index = int(np.random.default_rng([self.seed, epoch]).permutation(len(self.records))[slot])
        seed = int(np.random.default_rng([self.seed, epoch, slot]).integers(2**62))
        variant = (epoch + index) % self.variants if self.variants else seed
        return self.mapper(self.records[index] | {"variant": variant, "seed": seed})

    def __getitem__(self, step: int) -> list[Record] | InputError:
        if get_worker_info():  # Ctrl-C and schedulers signal workers too; the trainer stops them.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
        first = self.start + step * self.batch
        try:
            return [
                self.draw(place)
                for place in range(first + self.rank, first + self.batch, self.processes)
            ]
        except InputError as error:  # Raised in a worker, it would come wrapped in a traceback.
            return error


def training_batches(
    cfg: CfgNode, records: list[Record], seed: int, start: int = 0
) -> Generator[list[Record], None, None]:
    """Lists of mapped records from Detectron2's loader. Close it to stop the workers."""
    loader = build_detection_train_loader(
        TrainingStream(records, TrainingMapper(cfg), cfg, seed, start),
        mapper=None,
        sampler=_Steps(),
        total_batch_size=comm.get_world_size(),
        aspect_ratio_grouping=False,
        num_workers=cfg.DATALOADER.NUM_WORKERS,
    )
    batches: Any = iter(loader)
    try:
        for (batch,) in batches:
            if isinstance(batch, InputError):
                raise batch
            yield batch
    finally:
        if cfg.DATALOADER.NUM_WORKERS:  # They ignore the SIGTERM that Python sends them at exit.
            batches._shutdown_workers()
