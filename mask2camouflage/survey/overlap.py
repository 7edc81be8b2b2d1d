"""Decoding and writing while the network runs."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

_Item = TypeVar("_Item")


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
def in_background(backlog: int) -> Iterator[Callable[..., None]]:
    """Yields `submit(function, *arguments)`, which returns at once unless `backlog` calls wait."""
    waiting: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(1) as writer:

        def submit(*call: Any) -> None:
            if len(waiting) >= backlog:
                waiting.popleft().result()
            waiting.append(writer.submit(*call))

        yield submit
        for future in waiting:
            future.result()
