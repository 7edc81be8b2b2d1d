"""How many photos a second `predict` can feed a network, and write its results, on this machine.

A stand-in does the device's part in no time. Threads share the stages that name none, as far as the
GIL lets them. With py-spy installed, a second run measures for how long they hold it.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
from stand_in import StandIn

from mask2camouflage.survey import identity, job, overlap
from mask2camouflage.survey.folder import open_results
from mask2camouflage.survey.inputs import collect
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


class InThisThread(Executor):
    def __init__(self, _: int) -> None:
        pass

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        (future := Future[Any]()).set_result(work(*arguments))
        return future


def run_job(photos: Path, count: int) -> tuple[float, float]:
    """Seconds by the clock, and of CPU."""
    cv2.setNumThreads(1)  # Or its own threads' time would belong to no stage.
    with tempfile.TemporaryDirectory() as scratch:
        fill(card := Path(scratch, "card"), photos, count)
        work = job.Job(StandIn(), open_results(Path(scratch, "out"), create=True))
        inputs, start, used = collect([card]), time.perf_counter(), time.process_time()
        work.run(inputs)
        return time.perf_counter() - start, time.process_time() - used


def measure(photos: Path, count: int) -> None:
    times = defaultdict[str, list[float]](list)
    with ExitStack() as patches:
        for stage, (owner, name) in STAGES.items():
            watched = timed(getattr(owner, name), times[stage])
            patches.enter_context(mock.patch.object(owner, name, watched))
        seconds, used = run_job(photos, count)
    rows = {stage: sum(calls) for stage, calls in times.items()}
    rows |= {"the plan, and handing work to threads": used - sum(rows.values()), "all": used}
    print(f"{count / seconds:.0f} photos a second on {overlap.usable_cores()} cores\n")
    print("| stage | CPU ms a photo |\n|---|---|")
    for stage, spent in rows.items():
        print(f"| {stage} | {1000 * spent / count:.2f} |", flush=True)


def held_seconds(spy: str, photos: Path, count: int) -> float:
    """Of CPU. py-spy samples by the clock, so the job gets one thread, which waits for no other."""
    with tempfile.TemporaryDirectory() as scratch:
        options = f"record --gil --nonblocking --format raw --rate {SAMPLES_A_SECOND} -o".split()
        again = [sys.executable, __file__, str(photos), f"--count={count}", f"--alone={scratch}"]
        subprocess.run([spy, *options, f"{scratch}/stacks", "--", *again], capture_output=True)
        stacks = Path(scratch, "stacks").read_text().splitlines()
        seconds, used = json.loads(Path(scratch, "times").read_text())
    samples = sum(int(stack.rpartition(" ")[2]) for stack in stacks if "Job.run (" in stack)
    return samples / SAMPLES_A_SECOND * used / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder, such as TestDataset/NC4K/Imgs")
    parser.add_argument("--count", type=int, default=1000, help="of photos, repeated if need be")
    parser.add_argument("--alone", type=Path, help=argparse.SUPPRESS)  # The run under py-spy.
    args = parser.parse_args()
    if args.alone:
        with mock.patch.object(overlap, "ThreadPoolExecutor", InThisThread):
            (args.alone / "times").write_text(json.dumps(run_job(args.photos, args.count)))
        return
    measure(args.photos, args.count)
    if spy := shutil.which("py-spy"):
        held = held_seconds(spy, args.photos, args.count) / args.count
        print(f"| of which with the GIL held | {1000 * held:.2f} |")
        print(f"\nOn any number of cores, one process stays below {1 / held:.0f} photos a second.")


if __name__ == "__main__":
    main()
