"""Decoding and writing in threads while the network runs, in bounded memory.

Each of these holds a limited number of items, and no more than `ROOM` pixels of them. A photo
that is larger than that passes through alone.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Made = TypeVar("_Made")

ROOM = 64_000_000  # A photo in hand takes up to about 15 bytes a pixel.
MOST_THREADS = 16  # The GIL keeps more from helping.


def usable_cores() -> int:
    """This process's share, where torchrun has started several on the machine."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(MOST_THREADS, (cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


class _Queue(deque[tuple[Future[Any], int]]):
    """Calls under way, oldest first, with the pixels that each holds."""

    pixels = 0

    def add(self, future: Future[Any], pixels: int) -> None:
        self.append((future, pixels))
        self.pixels += pixels

    def oldest(self) -> Any:
        future, pixels = self.popleft()
        self.pixels -= pixels
        return future.result()


def ahead(
    work: Callable[[_Item], _Made],
    items: Iterable[_Item],
    lead: int = 0,
    weigh: Callable[[_Item], int] = lambda _: 0,
) -> Generator[_Made]:
    """As `map`, while threads work on the next items: one each, and `lead` more."""
    threads, coming = usable_cores(), _Queue()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pixels = weigh(item)
            while coming and (len(coming) > threads + lead or coming.pixels + pixels > ROOM):
                yield coming.oldest()
            coming.add(pool.submit(work, item), pixels)
        while coming:
            yield coming.oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def batches(
    items: Iterable[_Item], size: int, weigh: Callable[[_Item], int]
) -> Iterator[list[_Item]]:
    """Of `size` items, or fewer once they fill the room."""
    batch, pixels = list[_Item](), 0
    for item in items:
        batch.append(item)
        pixels += weigh(item)
        del item  # So that its pixels go with the batch.
        if len(batch) == size or pixels >= ROOM:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch


def batches_ahead(items: Iterator[_Item], size: int) -> Generator[list[_Item]]:
    """A thread draws the next batch from `items` while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:

        def read_ahead() -> Future[list[_Item]]:
            return reader.submit(lambda: list(islice(items, size)))

        coming = read_ahead()
        while batch := coming.result():
            coming = read_ahead()
            yield batch


@contextmanager
def in_background(backlog: int, threads: int = 1) -> Iterator[Callable[..., None]]:
    """Yields `submit(function, *arguments, pixels=0)`, which waits only if too many calls do.

    One thread makes the calls in order. A call's error is raised by `submit`, or at the end.
    """
    waiting = _Queue()
    with ThreadPoolExecutor(threads) as pool:

        def submit(*call: Any, pixels: int = 0) -> None:
            waiting.add(pool.submit(*call), pixels)
            while waiting and (
                len(waiting) >= backlog + threads or waiting.pixels > ROOM or waiting[0][0].done()
            ):
                waiting.oldest()

        yield submit
        while waiting:
            waiting.oldest()
