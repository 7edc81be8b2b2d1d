"""Running the network on many looks: in batches that fit, with the device kept busy."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import InputError
from ..modeling.network import Outputs
from .boxes import Box
from .postprocess import Postprocessor, Scored
from .preprocess import Normaliser, Prepared, Resizer, padded_shape

Forward = Callable[[Tensor], Outputs]

MOST_LOOKS = 16  # At once. An H100 gains little from more, and the host's work would not overlap.
BYTES_PER_PIXEL = 4000  # Of the input: about twice what R50 needs in float32.
CPU_PIXELS = 330_000  # Four of 256 x 320 save R50 7% a photo, and two of 416 x 576 cost 6%.
UNRESIZED_AT_ONCE = 4  # Photos, on a CPU, where the config does not tell how large they are.
OTHER_PIXELS = 2**20  # On a device that does not tell its memory.


class Request(NamedTuple):
    source: Prepared
    size: Sequence[int]  # Of the whole photo's result.
    window: Box

    @property
    def rendered_size(self) -> tuple[int, int]:
        placed = self.window.mapped(self.source.frame, Box(0, 0, *self.size[::-1]))
        left, top, right, bottom = placed.whole_pixels()
        return max(1, bottom - top), max(1, right - left)

    @property
    def is_whole(self) -> bool:
        return self.window == self.source.frame


def pixels_at_once(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory) // BYTES_PER_PIXEL
    return CPU_PIXELS if device.type == "cpu" else OTHER_PIXELS


class Batcher:
    def __init__(
        self, resize: Resizer, normalise: Normaliser, postprocess: Postprocessor, multiple: int
    ) -> None:
        self.resize, self.normalise, self.postprocess = resize, normalise, postprocess
        self.multiple = multiple
        self.most_pixels: dict[torch.device, int] = {}  # Lowered for good when memory runs out.

    def photos_at_once(self, device: torch.device) -> int:
        """Enough for two batches on a GPU: the host reads one while the device runs the other."""
        if device.type != "cpu":
            return 2 * MOST_LOOKS
        side = self.resize.square or self.resize.shortest
        return min(MOST_LOOKS, max(1, CPU_PIXELS // side**2)) if side else UNRESIZED_AT_ONCE

    def __call__(
        self,
        network: Forward,
        requests: Sequence[Request],
        device: torch.device,
        half: torch.dtype | None,
    ) -> Iterator[tuple[int, Scored]]:
        """Each request's index and its look on the host, while the device works on the next."""
        self.most_pixels.setdefault(device, pixels_at_once(device))
        running: list[tuple[list[int], Scored]] = []
        for padded, waiting in self._by_shape(requests).items():
            while waiting:
                area = padded[0] * padded[1]
                count = min(len(waiting), MOST_LOOKS, max(1, self.most_pixels[device] // area))
                batch = {index: requests[index] for index in _take(waiting, count)}
                images = self._images(list(batch.values()))
                finished, running = _fetched(running), []
                try:
                    running = self._start(network, batch, images, padded, device, half)
                except torch.OutOfMemoryError:
                    if count == 1:
                        raise
                    self.most_pixels[device] = count // 2 * area
                    waiting.extendleft(reversed(batch))
                yield from finished
        yield from _fetched(running)

    def _by_shape(self, requests: Sequence[Request]) -> dict[tuple[int, int], deque[int]]:
        """The networks see their padding, so only pictures that pad alike share a batch."""
        groups: dict[tuple[int, int], deque[int]] = defaultdict(deque)
        for index, request in enumerate(requests):
            whole, window = request.source.resized.shape[1:], request.window
            shape = whole if request.is_whole else self.resize.shape(window.height, window.width)
            groups[padded_shape([(self.resize.square,) * 2, shape], self.multiple)].append(index)
        return groups

    def _images(self, requests: Sequence[Request]) -> list[Tensor]:
        def image(request: Request) -> Tensor:
            source, _, window = request
            return source.resized if request.is_whole else self.resize(source.photo.full, window)

        closer = [request.source.photo for request in requests if not request.is_whole]
        if len(closer) < 2:
            return list(map(image, requests))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(attrgetter("full"), set(closer)))  # Each is decoded once.
            return list(pool.map(image, requests))

    def _start(
        self,
        network: Forward,
        batch: dict[int, Request],
        images: Sequence[Tensor],
        padded: tuple[int, int],
        device: torch.device,
        half: torch.dtype | None,
    ) -> list[tuple[list[int], Scored]]:
        """Gives the device all of a batch's work, and does not wait for it."""
        inputs = self.normalise(images, padded, device)
        with torch.autocast(device.type, half) if half else nullcontext():
            outputs = network(inputs)
        alike = defaultdict(list)
        for row, (request, image) in enumerate(zip(batch.values(), images, strict=True)):
            valid = image.shape[1:]
            grid = self.postprocess.grid(outputs, padded, valid, request.rendered_size)
            alike[valid, grid].append(row)
        indices, started = list(batch), []
        for (valid, grid), rows in alike.items():
            own = {name: _rows(x, rows) for name, x in outputs.items()}
            scored = self.postprocess.score(own, padded, valid, grid)
            started.append(([indices[row] for row in rows], scored))
        return started


def _take(waiting: deque[int], count: int) -> list[int]:
    return [waiting.popleft() for _ in range(count)]


def _rows(x: Tensor, rows: list[int]) -> Tensor:
    """Indexing with the list would upload it, and so wait for the device."""
    return x if len(rows) == len(x) else torch.stack([x[row] for row in rows])


def _fetched(running: list[tuple[list[int], Scored]]) -> list[tuple[int, Scored]]:
    on_host = [(indices, scored.on_host()) for indices, scored in running]
    # No score passes a threshold as NaN, so the photo would be reported as empty.
    if not all(x.is_finite for _, x in on_host):
        raise InputError(
            "the network's outputs are not finite. Half precision may have overflowed, which "
            "TEST.PRECISION float32 prevents; otherwise the weights are damaged"
        )
    return [(index, x.row(row)) for indices, x in on_host for row, index in enumerate(indices)]
