"""A job that several processes share gives what one process gives."""

import copy
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier, get_ident

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import StandIn, column, run_job, run_python, save, snapshot, staged, write_clip

from mask2camouflage import InputError
from mask2camouflage.commands.terminal import predict_files
from mask2camouflage.survey import team as teams
from mask2camouflage.survey.folder import open_results
from mask2camouflage.survey.inputs import collect
from mask2camouflage.survey.plan import Step, share

# `predict` with a stand-in network. The second process may be told to die at its third photo.
SCRIPT = """
import os, signal, sys
from support import StandIn
from mask2camouflage import cli
from mask2camouflage.commands import predict
from mask2camouflage.survey.job import Job

class Logged(StandIn):
    def predict(self, batch):
        with open(f"{os.environ['LOG']}-{os.environ['RANK']}", "a") as log:
            log.write("x" * len(batch))
        return super().predict(batch)

def dying(job, *arguments, count=Job._count):
    count(job, *arguments)
    if os.environ["RANK"] == os.environ.get("VICTIM") and len(job.progress.entries) == 2:
        os.kill(os.getpid(), signal.SIGKILL)

Job._count, predict.predictor_from = dying, lambda *_: Logged()
cli.main()
"""


class Threads(teams.Team):
    """Stands for torch.distributed, which takes seconds to start."""

    def __init__(self, rank, values, barrier):
        self.rank, self.size, self._values, self._barrier = rank, len(values), values, barrier

    def gather(self, value):
        self._values[self.rank] = value
        self._barrier.wait()
        every = copy.deepcopy(self._values)
        self._barrier.wait()
        return every


def together(size, work):
    """The message that each one ends with, if any."""
    values, barrier = [None] * size, Barrier(size, timeout=60)

    def run(rank):
        try:
            work(Threads(rank, values, barrier))
        except InputError as error:
            return str(error)

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, range(size)))


def shoot(path, seed):
    save(path, staged((2, 2, seed + 4, 0.9), (40, 30, 6, 0.3), seed=seed))


def cards(root):
    """Namesakes, copies, a folder under two paths, a bad file and clips."""
    for site, seeds in (("pond", (0, 1, 2, 2)), ("wood", (3, 0, 4))):
        for number, seed in enumerate(seeds):
            shoot(root / site / f"IMG_{number}.png", seed)
    shoot(root / "wood/IMG_0_png_2.png", 5)
    shoot(root / "wood/deep/a.png", 6)
    (root / "wood/link").symlink_to(root / "wood/deep")
    (root / "wood/cut.jpg").write_text("no photo")
    for site in ("pond", "wood"):
        write_clip(root / site / "clip.mp4", [staged((2, 2, len(site) + 6, 0.9))] * 2)
    return [root / "pond", root / "wood"]


def shown(out):
    """All that a person sees, and the ids."""
    files = {path.relative_to(out).as_posix(): data for path, data in snapshot(out).items()}
    visible = {name: data for name, data in files.items() if not name.startswith(".")}
    return visible, [(entry.id, entry.name) for entry in open_results(out).entries()]


@pytest.mark.parametrize("size", [2, 5])
def test_a_team_gives_the_result_of_one_process(tmp_path, capsys, size):
    inputs, said = cards(tmp_path), {}
    for turn in range(2):
        for count, out in ((1, tmp_path / "one"), (size, tmp_path / "all")):
            errors = together(
                count,
                lambda team, out=out: predict_files(StandIn(), collect(inputs), out, team=team),
            )
            printed = capsys.readouterr()
            lines = re.findall("(?:error|note): .*", printed.err)
            said[count] = str([errors[0], printed.out, lines]).replace(str(out), "OUT")
        assert said[1] == said[size] and f"1 of {12 + turn} files could not" in said[1]
        assert shown(tmp_path / "one") == shown(tmp_path / "all")
        # Then a card is renamed, a photo is copied, and another takes a photo's place.
        inputs[0] = inputs[0].rename(tmp_path / f"lake {turn}")
        shutil.copy(inputs[0] / "IMG_1.png", inputs[1] / "again.png")
        shoot(inputs[1] / "IMG_2.png", 9)


def test_a_rerun_shares_out_only_what_is_missing(tmp_path):
    for number in range(12):
        shoot(tmp_path / f"in/{number:02}.png", number)
    run_job(tmp_path / "out", *sorted((tmp_path / "in").iterdir())[::2])  # One of two was lost.
    predictors, inputs = [StandIn(), StandIn()], collect([tmp_path / "in"])
    together(2, lambda t: predict_files(predictors[t.rank], inputs, tmp_path / "out", team=t))
    assert [len(predictor.seen) for predictor in predictors] == [3, 3]
    assert column(tmp_path / "out", "width", name="objects") == [str(n) for n in range(4, 16)]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 0, 3, 10, 99]))), st.integers(1, 6))
def test_shares_are_even_and_leave_nothing_out(files, size):
    steps = [Step(n, "id" * done, "", length) for n, (done, length) in enumerate(files)]
    shares = [share(steps, rank, size) for rank in range(size)]
    assert sorted(step for own in shares for step in own) == steps
    missing = [[step.length for step in own if not step.done] for own in shares]
    assert np.ptp([lengths.count(0) for lengths in missing]) <= 1
    assert np.ptp([sum(lengths) for lengths in missing]) <= max([0, *(n for _, n in files)])


@pytest.mark.parametrize(
    "fault, message",
    [
        ("model", "differ in their model"),
        ("threshold", r"differ in their options: .*0\.5.* against .*0\.25"),
        ("missing", r"1\.bmp: is missing for process 1 on "),
        ("size", r"1\.bmp: is not the same file for process 0 on .* and process 1"),
        ("content", r"1\.bmp: is not the same file"),
        ("output", "differ in their output folder"),
        ("disk", "is another folder for process 1 .* must be on a disk that all machines share"),
        ("time", None),
    ],
)
def test_machines_that_see_different_things_are_refused(tmp_path, monkeypatch, fault, message):
    for number in range(2):
        shoot(tmp_path / f"in/{number}.bmp", number)
    size_and_time, exists, calls = teams._size_and_time, Path.exists, iter(range(99))

    def seen_stamp(path):
        size, time = size_and_time(path)
        other = path.name == "1.bmp" and second()
        return size + (other and fault == "size"), time + other

    def second():
        return Threads.ranks[get_ident()] == 1

    monkeypatch.setattr(Threads, "ranks", {}, raising=False)
    if fault in ("size", "content", "time"):
        monkeypatch.setattr(teams, "_size_and_time", seen_stamp)
    if fault == "content":
        monkeypatch.setattr(teams, "content_if_readable", lambda _: next(calls))
    if fault == "disk":
        hidden = lambda path: path.name.startswith(".partial") and second()  # noqa: E731
        monkeypatch.setattr(Path, "exists", lambda path, **_: exists(path) and not hidden(path))
    predictors = [StandIn(), StandIn(0.1 * (fault == "model"))]

    def work(team):
        Threads.ranks[get_ident()], odd = team.rank, fault * team.rank
        inputs = collect([tmp_path / ("in/0.bmp" if odd == "missing" else "in")])
        out, threshold = tmp_path / f"out{odd == 'output'}", 0.25 if odd == "threshold" else 0.5
        predict_files(predictors[team.rank], inputs, out, team=team, threshold=threshold)

    errors = together(2, work)
    assert all(re.search(message, error) if message else error is None for error in errors)
    assert sum(len(predictor.seen) for predictor in predictors) == (0 if message else 2)


def launch_details(tmp_path):
    """A free port on the loopback address, and the environment in which `stand_in` runs."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "stand_in.py").write_text(SCRIPT)
    paths = [tmp_path, Path(__file__).parents[1], Path(__file__).parents[2]]
    return port, os.environ | {
        "LOG": str(tmp_path / "log"),
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
    }


def torchrun(tmp_path, *arguments, status, **variables):
    """Two processes. Returns the output, and each one's count of photos."""
    port, environment = launch_details(tmp_path)
    done = run_python(
        *("-m", "torch.distributed.run", "--nproc-per-node", 2),
        *("--master-addr", "127.0.0.1", "--master-port", port, "-m", "stand_in", "predict"),
        *arguments,
        status=status,
        env=environment | variables,
    )
    counts = [len(log.read_text()) for log in sorted(tmp_path.glob("log-*"))]
    for log in tmp_path.glob("log-*"):
        log.unlink()
    return done, counts


def test_torchrun_goes_on_after_a_killed_worker(tmp_path):
    photos, out = tmp_path / "in", tmp_path / "all"
    for number in range(30):
        shoot(photos / f"{number:02}.png", number)
    (photos / "cut.jpg").write_text("no photo")
    done, _ = torchrun(tmp_path, photos, "-o", out, status=1, VICTIM="1")
    missing = 30 - sum(not entry.failed for entry in open_results(out).entries())
    assert "Results for" not in done.stdout and 0 < missing <= 28
    done, counts = torchrun(tmp_path, photos, "-o", out, status=1)
    assert sum(counts) == missing and max(counts) - min(counts) <= 2
    assert done.stdout.count("Results for 31 files") == 1
    assert done.stderr.count("cut.jpg: cannot be") == done.stderr.count("1 of 31 files could") == 1
    run_job(tmp_path / "one", photos)
    assert shown(out) == shown(tmp_path / "one") and not list(out.rglob(".partial*"))


def test_a_machine_that_outlives_another_finishes_its_share_and_says_so(tmp_path):
    for number in range(20):
        shoot(tmp_path / f"in/{number:02}.png", number)
    port, environment = launch_details(tmp_path)
    environment |= {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": "2", "LOCAL_RANK": "0"}
    environment |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "VICTIM": "1"}
    line = ("-m", "stand_in", "predict", str(tmp_path / "in"), "-o", str(tmp_path / "out"))
    with subprocess.Popen([sys.executable, *line], env=environment | {"RANK": "1"}):
        said = run_python(*line, status=1, env=environment | {"RANK": "0"}).stderr
    assert "error: another process of this job was lost" in said and "Traceback" not in said
    assert {f"{n:02}.png" for n in range(0, 20, 2)} < set(column(tmp_path / "out", "file"))
