"""How many photos a second `predict` can feed a network, and write its results, on this machine.

A stand-in does the device's part in no time. Threads share the stages that name none, as far as the
GIL lets them. With py-spy installed, a second run measures for how long they hold it.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
from stand_in import StandIn

from mask2camouflage.survey import identity, job
from mask2camouflage.survey.folder import open_results
from mask2camouflage.survey.inputs import collect
from mask2camouflage.survey.overlap import usable_cores
from mask2camouflage.survey.pictures import Pictures

STAGES = {
    "hash and header": (job.Job, "_examined"),
    "decode and resize": (StandIn, "prepare"),
    "finds and masks, in the network's thread": (StandIn, "predict"),
    "RLE, map, preview and bundle": (job, "keep_photo"),
    "name and journal": (identity, "save"),
    "three pictures and their receipts": (Pictures, "update"),
    "tables, in one thread at the end": (job, "update_listings"),
}
SAMPLES_A_SECOND = 200


def fill(card: Path, photos: Path, count: int) -> None:
    """A number after its end makes each copy another file."""
    sources = [item.source for item in collect([photos]).items][:count]
    card.mkdir()
    for number, source in zip(range(count), cycle(sources)):
        (card / f"{number}{source.suffix}").write_bytes(source.read_bytes() + b"%d" % number)


def timed(work: Callable[..., Any], times: list[float]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        start = time.thread_time()
        made = work(*arguments)
        times.append(time.thread_time() - start)
        return made

    return call


def measure(photos: Path, count: int) -> None:
    predictor, times = StandIn(), defaultdict[str, list[float]](list)
    cv2.setNumThreads(1)  # Or its own threads' time would belong to no stage.
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as patches:
        fill(card := Path(scratch, "card"), photos, count)
        for stage, (owner, name) in STAGES.items():
            watched = timed(getattr(owner, name), times[stage])
            patches.enter_context(mock.patch.object(owner, name, watched))
        work = job.Job(predictor, open_results(Path(scratch, "out"), create=True))
        start, used = time.perf_counter(), time.process_time()
        work.run(collect([card]))
        seconds, used = time.perf_counter() - start, time.process_time() - used
    rows = {stage: sum(calls) for stage, calls in times.items()}
    rows |= {"the plan, and handing work to threads": used - sum(rows.values()), "all": used}
    print(f"{count / seconds:.0f} photos a second on {usable_cores()} cores\n")
    print("| stage | CPU ms a photo |\n|---|---|")
    for stage, spent in rows.items():
        print(f"| {stage} | {1000 * spent / count:.2f} |", flush=True)


def held_seconds(spy: str, photos: Path, count: int) -> float:
    """By the clock, so too long where the thread that holds the GIL has to wait for a core."""
    with tempfile.TemporaryDirectory() as scratch:
        options = f"record --gil --nonblocking --format raw --rate {SAMPLES_A_SECOND} -o".split()
        again = [sys.executable, __file__, str(photos), f"--count={count}", "--no-gil"]
        subprocess.run([spy, *options, f"{scratch}/stacks", "--", *again], capture_output=True)
        stacks = Path(scratch, "stacks").read_text().splitlines()
    in_job = (stack for stack in stacks if "/job.py" in stack or "(threading.py" in stack)
    counts = (int(stack.rpartition(" ")[2]) for stack in in_job if "importlib" not in stack)
    return sum(counts) / SAMPLES_A_SECOND


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder, such as TestDataset/NC4K/Imgs")
    parser.add_argument("--count", type=int, default=1000, help="of photos, repeated if need be")
    parser.add_argument("--no-gil", dest="gil", action="store_false", help="skip the second run")
    args = parser.parse_args()
    measure(args.photos, args.count)
    if args.gil and (spy := shutil.which("py-spy")):
        held = held_seconds(spy, args.photos, args.count) / args.count
        print(f"| of which with the GIL held | {1000 * held:.2f} |")
        print(f"\nOn any number of cores, one process stays below {1 / held:.0f} photos a second.")


if __name__ == "__main__":
    main()
