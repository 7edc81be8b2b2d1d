"""Replaying a network's recurring shapes as CUDA graphs, which spares the host its launches."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..modeling.network import Outputs
from ..ops.round_trips import RoundTrips

logger = logging.getLogger(__name__)

PLAIN_CALLS = 2  # A capture costs about four calls, so a shape must first show that it recurs.
MOST_CAPTURES = 24  # Each keeps its input and outputs on the device.

# Torch allows a process one capture at a time, and no replay during it.
_ONE_AT_A_TIME = threading.Lock()


class CudaGraphs:
    """Graphs on one stream and in one pool, so their working memory is that of the largest.

    They may overwrite each other's outputs, and share cuBLAS's workspace, so they die together.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream = device, torch.cuda.Stream(device)
        self.pool, self.finished = torch.cuda.graph_pool_handle(), torch.cuda.Event()

    def capture(self, work: Callable[[], Outputs]) -> tuple[Callable[[], None], Outputs]:
        """What repeats `work`, and where that leaves its outputs."""
        graph = torch.cuda.CUDAGraph()
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        # This also restores the caller's stream, which `torch.cuda.graph` does not if it fails.
        with torch.cuda.device(self.device), torch.cuda.stream(self.stream):
            try:
                work()  # Libraries set themselves up for each stream.
            finally:
                self.stream.synchronize()
            # In the default mode, another thread's allocation or transfer would spoil it.
            with torch.cuda.graph(graph, self.pool, self.stream, "thread_local"):
                return graph.replay, work()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Puts the device's work in order, as each thread may have a stream of its own."""
        stream = torch.cuda.current_stream(self.device)
        self.finished.wait(stream)
        try:
            yield
        finally:
            self.finished.record(stream)

    def finish(self) -> None:
        self.finished.synchronize()


class _Recording(NamedTuple):
    replay: Callable[[], None]
    images: Tensor
    outputs: Outputs
    constants: list[Tensor]  # A graph knows only their addresses, so no cache may free them.


def padded_count(count: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, so that few graphs serve all batches."""
    step = 1 << max(0, count.bit_length() - 2)
    return count + -count % step


class Replayed:
    """Gives what `network` gives, which must be fixed and treat each picture on its own.

    Threads may share it. During a capture, other threads may use the device, but may not
    synchronise all of it or draw random numbers on it. `graphs` makes a `CudaGraphs`.
    """

    def __init__(
        self,
        network: Callable[[Tensor], Outputs],
        graphs: Callable[[torch.device], Any] = CudaGraphs,
    ) -> None:
        self.network, self._new_graphs = network, graphs
        self.recordings: dict[Any, _Recording] = {}
        self._graphs: Any = None
        self._calls: Counter[Any] = Counter()
        self._captures_left = MOST_CAPTURES

    def __call__(self, images: Tensor) -> Outputs:
        try:
            if not torch.is_grad_enabled() and (outputs := self._replayed(images)):
                return outputs
            return self.network(images)
        except torch.OutOfMemoryError:
            if not self.recordings:
                raise
        # Only now has the error let go of the failed call's tensors.
        with _ONE_AT_A_TIME:
            self._forget()
        return self.network(images)

    def _replayed(self, images: Tensor) -> Outputs | None:
        count, kind = len(images), images.device.type
        half = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
        key = (padded_count(count), images.shape[1:], images.dtype, half)
        with _ONE_AT_A_TIME:
            self._calls[key] += 1
            if self._calls[key] == PLAIN_CALLS + 1 and self._captures_left:
                self._record(key, images, half)
            if (recording := self.recordings.get(key)) is None:
                return None
            with self._graphs.turn():
                recording.images[:count].copy_(images)
                recording.replay()
                return {name: x[:count].clone() for name, x in recording.outputs.items()}

    def _record(self, key: Any, images: Tensor, half: torch.dtype | None) -> None:
        self._captures_left -= 1
        # Autocast frees its cached weights on leaving, and a graph would go on reading there.
        uncached = torch.autocast(images.device.type, half, half is not None, cache_enabled=False)
        try:
            with torch.inference_mode(False), torch.no_grad(), uncached:
                self.recordings[key] = self._captured(images)
        except RuntimeError as error:
            logger.info("No CUDA graph for a batch of %s: %s", list(images.shape), error)
            if not isinstance(error, torch.OutOfMemoryError):
                self._captures_left = 0
            self._forget()

    def _captured(self, images: Tensor) -> _Recording:
        fixed = images.new_zeros(padded_count(len(images)), *images.shape[1:])
        fixed = fixed.contiguous(memory_format=torch.channels_last)  # As the pipeline's batches.
        # A capture that CUDA itself refuses leaves torch's allocator unsound, so look first.
        with RoundTrips() as watch:
            self.network(fixed)
        if watch.trips:
            raise RuntimeError(f"the network waits for the host in {', '.join(watch.trips)}")
        constants = list(watch.read.values())
        self._graphs = self._graphs or self._new_graphs(images.device)
        replay, outputs = self._graphs.capture(lambda: self.network(fixed))
        return _Recording(replay, fixed, outputs, constants)

    def _forget(self) -> None:
        """Free all graphs. Their shapes may earn new ones, in a new pool: torch reuses none."""
        if self._graphs:
            self._graphs.finish()
        for key in self.recordings:
            del self._calls[key]
        self.recordings, self._graphs = {}, None
