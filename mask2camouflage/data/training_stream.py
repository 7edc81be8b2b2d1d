"""The training data as an endless, seeded sequence that can be entered at any place."""

import itertools
import signal
from collections.abc import Callable, Generator, Iterator
from typing import Any

import cv2
import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data.build import worker_init_reset_seed
from detectron2.data.samplers import RepeatFactorTrainingSampler
from detectron2.utils import comm
from torch.utils.data import DataLoader, Sampler, get_worker_info

from ..aliases import Record
from ..errors import InputError, check_choice
from .mappers import TrainingMapper
from .packing import Packed

# With INPUT.VARIANTS, samples repeat, and decoding a large photo again would be most of a step.
REMEMBERED_SAMPLES = 400  # About 1 MB each at 448 pixels.


class _Steps(Sampler[int]):
    def __iter__(self) -> Iterator[int]:
        return itertools.count()


def _turns_per_epoch(cfg: CfgNode, records: list[Record]) -> np.ndarray:
    """How often each record comes up in an epoch, on average."""
    keys = cfg.DATALOADER
    samplers = ["TrainingSampler", "RepeatFactorTrainingSampler"]
    check_choice("DATALOADER.SAMPLER_TRAIN", keys.SAMPLER_TRAIN, samplers)
    turns = np.ones(len(records))
    if keys.SAMPLER_TRAIN == "RepeatFactorTrainingSampler":
        turns *= RepeatFactorTrainingSampler.repeat_factors_from_category_frequency(
            records, keys.REPEAT_THRESHOLD
        ).numpy()
    if not 0 <= keys.EMPTY_SHARE <= 1:
        raise InputError("DATALOADER.EMPTY_SHARE must be from 0 to 1")
    empty = np.array([not record["annotations"] for record in records])
    if not empty.all() and turns[empty].sum() > keys.EMPTY_SHARE * turns.sum():
        odds = keys.EMPTY_SHARE / (1 - keys.EMPTY_SHARE)
        turns[empty] *= odds * turns[~empty].sum() / turns[empty].sum()
    return turns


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
        self.cumulative_turns = _turns_per_epoch(cfg, records).cumsum()
        self.epoch_length = round(self.cumulative_turns[-1])
        self.remembered: dict[tuple[int, int], Record] = {}

    def __len__(self) -> int:
        return 2**62

    def _index(self, epoch: int, slot: int) -> int:
        """Systematic sampling: epochs are of one length, so any place can be found at once."""
        rng = np.random.default_rng([self.seed, epoch])
        place = (rng.permutation(self.epoch_length)[slot] + rng.random()) / self.epoch_length
        return int(self.cumulative_turns.searchsorted(place * self.cumulative_turns[-1], "right"))

    def draw(self, place: int) -> Record:
        epoch, slot = divmod(place, self.epoch_length)
        index = self._index(epoch, slot)
        seed = int(np.random.default_rng([self.seed, epoch, slot]).integers(2**62))
        variant = (epoch + index) % self.variants if self.variants else seed
        sample = self.remembered.get((index, variant))
        if sample is None:
            sample = self.mapper(self.records[index] | {"variant": variant, "seed": seed})
            if self.variants and len(self.remembered) < REMEMBERED_SAMPLES:
                self.remembered[index, variant] = sample
        return sample | {"seed": seed}

    def __getitem__(self, step: int) -> list[Record] | InputError:
        first = self.start + step * self.batch
        try:
            return [
                self.draw(place)
                for place in range(first + self.rank, first + self.batch, self.processes)
            ]
        except InputError as error:  # Raised in a worker, it would come wrapped in a traceback.
            return error


def training_batches(
    cfg: CfgNode,
    records: list[Record],
    seed: int,
    start: int = 0,
    mapper: Callable[[Record], Record] | None = None,
) -> Generator[list[Record], None, None]:
    """Lists of mapped records. Close it to stop the workers."""
    workers = cfg.DATALOADER.NUM_WORKERS
    device = torch.device(cfg.MODEL.DEVICE)
    stream: Any = TrainingStream(records, mapper or TrainingMapper(cfg, records), cfg, seed, start)
    loader = DataLoader(
        stream,
        batch_size=None,
        sampler=_Steps(),
        num_workers=workers,
        collate_fn=_for_the_way,
        pin_memory=workers > 0 and device.type == "cuda",
        worker_init_fn=_start_worker,
    )
    return _unwrapped(loader, device.index if loader.pin_memory else None)


def _start_worker(number: int) -> None:
    worker_init_reset_seed(number)
    cv2.setNumThreads(0)  # Or each worker starts a thread for every core.
    # Ctrl-C and schedulers signal workers too; the trainer stops them.
    for received in (signal.SIGINT, signal.SIGTERM):
        signal.signal(received, signal.SIG_IGN)


def _for_the_way(batch: Any) -> Any:
    return Packed.of(batch) if get_worker_info() else batch


def _unwrapped(loader: Any, gpu: int | None) -> Generator[list[Record], None, None]:
    # Torch pins through the current GPU, and would take memory on the first under "cuda:1".
    with torch.accelerator.device_index(gpu):
        batches = iter(loader)
    try:
        for item in batches:
            batch = item.unpacked() if isinstance(item, Packed) else item
            if isinstance(batch, InputError):
                raise batch
            yield batch
    finally:
        if loader.num_workers:  # They ignore the SIGTERM that Python sends them at exit.
            batches._shutdown_workers()
