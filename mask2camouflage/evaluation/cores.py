"""Work on all cores.

Threads do it, since decoding, OpenCV, SciPy and NumPy leave Python's lock while they work. Unlike
processes they start at once, and in the same way on every system and from any script.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2
from tqdm import tqdm

Item = TypeVar("Item")
Done = TypeVar("Done")


def on_all_cores(work: Callable[[Item], Done], items: Sequence[Item], title: str) -> list[Done]:
    """In order. An error or Ctrl-C drops the items that have not begun."""
    pool = ThreadPoolExecutor(cv2.getNumberOfCPUs())  # That heeds a container's limit.
    try:
        return list(tqdm(pool.map(work, items), title, len(items), leave=False, disable=None))
    finally:
        pool.shutdown(cancel_futures=True)
