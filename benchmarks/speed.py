"""Time the peer and our networks in turn, each in a fresh process; print ratios and peak memory.

The peer is transformers' Mask2Former with ResNet-50, 10 queries and 1 label, in eager float32.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import workloads as w

from mask2camouflage.io.files import visible_files
from mask2camouflage.io.photos import PHOTO_SUFFIXES

# A row's name, its set-up, and the row that it is measured against.
ROWS: dict[str, tuple[Callable[[w.Setting], w.Work], str]] = {
    "peer": (w.peer_predict, "peer"),
    "peer_our_allocator": (w.peer_with_our_allocator, "peer"),
    "R50": (partial(w.predict, "R50"), "peer"),
    "dinov2_small": (partial(w.predict, "dinov2_small"), "peer"),
    "dinov2_base": (partial(w.predict, "dinov2_base"), "peer"),
    "dinov2_large": (partial(w.predict, "dinov2_large"), "peer"),
    "dinov2_small_photos": (partial(w.real_photos, "dinov2_small"), "peer"),
    "dinov2_base_photos": (partial(w.real_photos, "dinov2_base"), "peer"),
    "peer_step": (w.peer_train, "peer_step"),
    "R50_step": (partial(w.train, "R50"), "peer_step"),
    "dinov2_small_step": (partial(w.train, "dinov2_small"), "peer_step"),
    "stanet_plain": (partial(w.stanet, False), "stanet_plain"),
    "stanet": (partial(w.stanet, True), "stanet_plain"),
    "jpeg_550": (partial(w.jpeg, 550, 367), "jpeg_550"),
    "jpeg_24mp": (partial(w.jpeg, 6000, 4000), "jpeg_550"),
}


def measure(name: str, setting: w.Setting, repeats: int) -> tuple[float, float, float]:
    """Seconds of the first call, the mean of the later ones, and peak gigabytes."""
    torch.manual_seed(0)
    work, cuda, seconds = ROWS[name][0](setting), setting.device != "cpu", []
    for _ in range(1 + (len(setting.photos) if name.endswith("_photos") else repeats)):
        start = time.perf_counter()
        work()
        if cuda:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = torch.cuda.max_memory_allocated() if cuda else resident
    return seconds[0], statistics.mean(seconds[1:]), peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument(
        "--size", type=int, nargs=2, default=(413, 550), metavar=("HEIGHT", "WIDTH")
    )
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--op", default="portable", help="the deformable op: portable, triton or compiled"
    )
    parser.add_argument("--photos", type=Path, help="a folder; every fourth photo is timed")
    args = parser.parse_args()
    photos = tuple(visible_files(args.photos, PHOTO_SUFFIXES)[::4]) if args.photos else ()
    wanted = {name for row in args.rows or ROWS for name in (row, ROWS[row][1])}

    print("| work | first call, s | mean, s | ratio | to | peak GB |\n|---|---|---|---|---|---|")
    means = {}
    for name in (name for name in ROWS if name in wanted and (photos or "_photos" not in name)):
        with (
            tempfile.TemporaryDirectory() as scratch,
            multiprocessing.get_context("spawn").Pool(1) as pool,
        ):
            setting = w.Setting(
                args.device, args.size[0], args.size[1], args.batch, args.op, Path(scratch), photos
            )
            first, means[name], peak = pool.apply(measure, (name, setting, args.repeats))
        against = ROWS[name][1]
        ratio = means[name] / means[against]
        print(
            f"| {name} | {first:.2f} | {means[name]:.3f} | {ratio:.2f} | {against} | {peak:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
