"""Time each command and the app's server on small inputs and on very large ones.

Every row is a process of its own, start-up included. `predict` has a stand-in for its network,
unless a row says otherwise. By default the record and the clip are a tenth of their full size,
which takes under three minutes. The last column then scales what a row takes beyond its start-up.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
COMMAND, STAND_IN = ("-m", "mask2camouflage"), (HERE / "stand_in.py",)
RESULTS, CLIP_SECONDS, MEGAPIXELS = 100_000, 3600, 100
SMALL = 500  # Results. Exports that write a file for each photo run on these alone.
DENSE_SHARE = 0.2  # Of the clip's length, where every frame is looked at and sizes are not full.
DECISIONS = 10
NOISE_SECONDS = 0.1  # Less work than this is lost in the start-up, and is not scaled.


def show(label: str, seconds: float, rest: str = "") -> None:
    print(f"| {label} | {seconds:.3g} | {rest or '| |'} |", flush=True)


def run(label: str, *line: object, start_up: float = 0, factor: float = 1) -> float:
    """`factor` times the work beyond `start_up` is that of the full size."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, *map(str, line)], stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{label} failed:\n{log.read()}")
    seconds = time.perf_counter() - start
    work = seconds - start_up
    peak = usage.ru_maxrss / (10**9 if sys.platform == "darwin" else 10**9 / 1024)
    full = f"{start_up + work * factor:.0f}" if factor != 1 and work > NOISE_SECONDS else ""
    if label:
        show(label, seconds, f"{usage.ru_utime + usage.ru_stime:.2f} | {peak:.2f} | {full}")
    return seconds


def make(folder: Path, **sizes: int) -> Path:
    if not folder.exists():
        folder.mkdir(parents=True)
        run("", HERE / "large_inputs.py", folder, *(f"--{key}={n}" for key, n in sizes.items()))
    return folder


def app(label: str, out: Path) -> None:
    """Over HTTP. `app.py` times the page in a browser."""
    line = [sys.executable, *COMMAND, "app", str(out), "--no-browser", "--port", "0"]
    start = time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            (url,) = re.findall(r"http://\S+", server.stdout.readline())
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def call(route: str, **fields: Any) -> Any:
                return json.load(direct.open(f"{url}api/{route}", json.dumps(fields).encode()))

            state, times = call("state"), []
            show(f"{label}: from the command to all rows", time.perf_counter() - start)
            for row in [row for row in state["rows"] if not row.get("checked")][:DECISIONS]:
                start = time.perf_counter()
                result = call("photo", id=row["id"])["result"]
                call("decide", id=row["id"], result=result, action="confirm")
                state = call("state", since=state["revision"])
                times.append(time.perf_counter() - start)
            show(f"{label}: a photo, a decision and the changed rows", statistics.median(times))
        finally:
            server.terminate()


def small(folder: Path) -> tuple[float, float]:
    """Returns the start-up of `predict` and of `results`."""
    make(folder, results=SMALL)
    out, name = folder / "out", f"{SMALL} results"
    run("`--help`", *COMMAND, "--help")
    predict = run("`predict`, one photo", *STAND_IN, "predict", folder / "one more.jpg", "-o", out)
    results = run(f"`results`, {name}", *COMMAND, "results", out)
    for flags in (
        *(f"--format={form} -o" for form in ("yolo", "labelme", "label-studio")),
        "--cutouts",
        "--copy-photos",
    ):
        target = tempfile.mkdtemp(dir=folder)
        line = (*COMMAND, "results", out, *flags.split(), target)
        label = f"`results {flags.removesuffix(' -o')}`, {name}"
        run(label, *line, start_up=results, factor=RESULTS / SMALL)
    app(f"`app`, {name}", out)
    return predict, results


def stored(folder: Path, share: float, starts: Sequence[float]) -> None:
    make(folder, results=(count := round(RESULTS * share)))
    out, name = folder / "out", f"{count:,} results"
    run("", *COMMAND, "results", out)  # They have no tables yet.
    for label, photos in (("one more photo", "one more.jpg"), ("nothing to do", "card")):
        line = (*STAND_IN, "predict", folder / photos, "-o", out)
        run(f"`predict`, {name}, {label}", *line, start_up=starts[0], factor=1 / share)
    for flags in ("", "--format=coco", "--format=megadetector"):
        target = ("-o", tempfile.mkdtemp(dir=folder)) if flags else ()
        export = (*COMMAND, "results", out, *flags.split(), *target)
        run(
            f"`{f'results {flags}'.strip()}`, {name}", *export, start_up=starts[1], factor=1 / share
        )
    app(f"`app`, {name}", out)


def clips(folder: Path, share: float, starts: Sequence[float]) -> None:
    for every, part in (
        (("--every", 1), share),
        ((), share if share == 1 else DENSE_SHARE * share),
    ):
        seconds = 10 * max(1, round(CLIP_SECONDS * part / 10))
        clip = make(folder / str(seconds), video=seconds) / "clip.mp4"
        out, factor = tempfile.mkdtemp(dir=folder), CLIP_SECONDS / seconds
        name = f"{seconds} s of video, {'a frame a second' if every else 'every frame'}"
        line = (*STAND_IN, "predict", clip, "-o", out, *every)
        run(f"`predict`, {name}", *line, start_up=starts[0], factor=factor)
    run(f"`results`, {name}", *COMMAND, "results", out, start_up=starts[1], factor=factor)


def photo(folder: Path, share: float, starts: Sequence[float]) -> None:
    large, name = make(folder, photo=MEGAPIXELS) / "large.jpg", f"{MEGAPIXELS} megapixels"
    for label, program in (("", STAND_IN), (", the default model", COMMAND)):
        out = tempfile.mkdtemp(dir=folder)
        run(f"`predict`, {name}{label}", *program, "predict", large, "-o", out)


def data(folder: Path, share: float, starts: Sequence[float]) -> None:
    folder.mkdir(exist_ok=True)
    scenes, name = Path(tempfile.mkdtemp(dir=folder)) / "scenes", "32 scenes"
    run(f"`data synthetic`, {name}", *COMMAND, "data", "synthetic", scenes, "--count", 32)
    run(f"`data check`, {name}", *COMMAND, "data", "check", scenes)
    for action, file in (("convert", "all.json"), ("show", "samples.jpg")):
        run(
            f"`data {action}`, {name}", *COMMAND, "data", action, scenes, "-o", scenes.parent / file
        )


def main() -> None:
    parts = {part.__name__: part for part in (stored, clips, photo, data)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument(
        "--share", type=float, default=0.1, help="of 100,000 results and of an hour of video"
    )
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the inputs")
    args = parser.parse_args()
    print(
        "| work | seconds | CPU seconds | peak GB | seconds at full size |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch)) / f"{args.share:g}"
        starts = small(folder / "small")
        for name in args.parts or parts:
            parts[name](folder / name, args.share, starts)


if __name__ == "__main__":
    main()
