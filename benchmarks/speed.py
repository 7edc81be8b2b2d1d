"""Time the peer and our networks, each in a process of its own; print ratios and peak memory.

The peer is transformers' Mask2Former with ResNet-50, 10 queries and 1 label, in eager float32.
Rows that are compared take turns, so that a machine's slow minute falls on them alike.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import torch
import workloads as w

from mask2camouflage.io.files import visible_files
from mask2camouflage.io.photos import PHOTO_SUFFIXES

SMALL = "dinov2_small"
# A row's name, its set-up, and the row that it is measured against.
ROWS: dict[str, tuple[Callable[[w.Setting], w.Work], str]] = {
    "peer": (w.peer_predict, "peer"),
    "peer_half": (partial(w.peer_predict, half=True), "peer"),
    "R50": (partial(w.predict, "R50"), "peer"),
    "dinov2_small": (partial(w.predict, SMALL), "peer"),
    "dinov2_base": (partial(w.predict, "dinov2_base"), "peer"),
    "dinov2_large": (partial(w.predict, "dinov2_large"), "peer"),
    "stanet_dinov2": (partial(w.predict, "stanet/dinov2_small"), "peer"),
    "dinov2_small_photos": (partial(w.real_photos, SMALL), "peer"),
    "auto_photos": (partial(w.real_photos, SMALL, options=("TEST.PRECISION", "auto")), "peer"),
    "float32_photos": (
        partial(w.real_photos, SMALL, options=("TEST.PRECISION", "float32")),
        "peer",
    ),
    "dinov2_base_photos": (partial(w.real_photos, "dinov2_base"), "peer"),
    "peer_step": (w.peer_train, "peer_step"),
    "R50_step": (partial(w.train, "R50"), "peer_step"),
    "dinov2_small_step": (partial(w.train, SMALL), "peer_step"),
    "stanet_plain": (partial(w.stanet, False), "stanet_plain"),
    "stanet": (partial(w.stanet, True), "stanet_plain"),
    "jpeg_550": (partial(w.jpeg, 550, 367), "jpeg_550"),
    "jpeg_24mp": (partial(w.jpeg, 6000, 4000), "jpeg_550"),
}


@cache
def _work(name: str, setting: w.Setting) -> w.Work:
    torch.manual_seed(0)
    return ROWS[name][0](setting)


def take_turn(name: str, setting: w.Setting, calls: int) -> tuple[list[float], float]:
    """Seconds of each call, and the process's peak gigabytes so far."""
    work, cuda, seconds = _work(name, setting), setting.device != "cpu", []
    for _ in range(calls):
        start = time.perf_counter()
        work()
        if cuda:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return seconds, (torch.cuda.max_memory_allocated() if cuda else resident) / 1e9


def compare(names: Sequence[str], setting: w.Setting, turns: int) -> None:
    """Prints a line for each of `names`, against the first."""
    with ExitStack() as stack:
        rows = {}
        for name in names:
            own = replace(setting, scratch=Path(stack.enter_context(tempfile.TemporaryDirectory())))
            pool = stack.enter_context(multiprocessing.get_context("spawn").Pool(1))
            rows[name] = pool, own
        times: dict[str, list[float]] = {name: [] for name in names}
        peaks = {}
        for turn in range(-1, turns):  # The first is a warm-up.
            for name, (pool, own) in rows.items():
                through_photos = name.endswith("_photos") and turn >= 0
                calls = len(setting.photos[turn::turns]) if through_photos else 1
                seconds, peaks[name] = pool.apply(take_turn, (name, own, calls))
                times[name] += seconds
    means = {name: statistics.mean(seconds[1:]) for name, seconds in times.items()}
    for name in names:
        figures = f"{times[name][0]:.2f} | {means[name]:.3f} | {means[name] / means[names[0]]:.2f}"
        print(f"| {name} | {figures} | {names[0]} | {peaks[name]:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument(
        "--size", type=int, nargs=2, default=(413, 550), metavar=("HEIGHT", "WIDTH")
    )
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--op", default="auto", help="MODEL.MASK2CAMOUFLAGE.DEFORMABLE_OP")
    parser.add_argument("--photos", type=Path, help="a folder; every fourth photo is timed")
    args = parser.parse_args()
    photos = tuple(visible_files(args.photos, PHOTO_SUFFIXES)[::4]) if args.photos else ()
    wanted = [row for row in args.rows or ROWS if photos or not row.endswith("_photos")]
    height, width = args.size
    setting = w.Setting(args.device, height, width, args.batch, args.op, Path(), photos)

    print("| work | first call, s | mean, s | ratio | to | peak GB |\n|---|---|---|---|---|---|")
    for against in dict.fromkeys(ROWS[row][1] for row in wanted):
        others = [row for row in wanted if row != against == ROWS[row][1]]
        compare([against, *others], setting, args.repeats)


if __name__ == "__main__":
    main()
