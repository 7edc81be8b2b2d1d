"""The wheel as a user without Detectron2 gets it."""

import importlib.metadata
import os
import shutil
import subprocess
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image
from pycocotools.coco import COCO
from support import (
    ROOT,
    run_python,
)

from mask2camouflage import model_zoo
from mask2camouflage.data.synthetic import SAMPLE_SEED, make_scene


def needed_distributions(requirements):
    """Those that pip would install for `requirements`, as this environment holds them."""
    found, queue = {}, [Requirement(line) for line in requirements]
    while queue:
        wanted = queue.pop()
        name = canonicalize_name(wanted.name)
        if name not in found and (not wanted.marker or wanted.marker.evaluate({"extra": ""})):
            found[name] = next(iter(importlib.metadata.distributions(name=name)), None)
            queue += map(Requirement, (found[name] and found[name].requires) or [])
    return found


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new environment with the wheel and only its declared dependencies.

    Those are linked from this environment, as downloading torch again would take gigabytes.
    """
    home = tmp_path_factory.mktemp("wheel")
    shutil.copytree(
        ROOT,
        home / "source",
        ignore=shutil.ignore_patterns(".*", "output", "datasets", "build", "*.egg-info"),
    )
    run_python("-m", "build", "--no-isolation", "--outdir", home, home / "source")
    shutil.rmtree(home / "source")
    venv.create(home / "env", symlinks=True)
    (wheel,) = home.glob("*.whl")
    run_python(
        "-m",
        "pip",
        "--python",
        home / "env/bin/python",
        "install",
        "--no-deps",
        "--no-index",
        wheel,
    )
    (packages,) = home.glob("env/lib/python*/site-packages")
    needed = needed_distributions(
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    )
    for distribution in filter(None, needed.values()):
        for top in {file.parts[0] for file in distribution.files or []} - {"..", "__pycache__"}:
            if not (packages / top).exists() and Path(distribution.locate_file(top)).exists():
                (packages / top).symlink_to(distribution.locate_file(top))
    return home


def run_installed(home, program, *arguments):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.run(
        [home / "env/bin" / program, *arguments],
        cwd=home,
        env=environment,
        capture_output=True,
        text=True,
    )


def test_the_wheel_predicts_without_detectron2(installed):
    (installed / "photos").mkdir()
    Image.fromarray(make_scene(SAMPLE_SEED)[0]).save(installed / "photos/a.png")
    done = run_installed(installed, "mask2camouflage", "predict", "photos/", "--output", "out/")
    assert done.returncode == 0, done.stderr
    assert len(COCO(installed / "out/predictions.json").anns) == 2


def test_the_wheel_holds_every_config_and_model(installed):
    code = (
        "from mask2camouflage.config import zoo as z; "
        "print(z.CONFIGS, len(z.names()), len(list(z.WEIGHTS.glob('*.safetensors'))))"
    )
    folder, configs, models = run_installed(installed, "python", "-c", code).stdout.split()
    assert folder.startswith(str(installed)) and (int(configs), models) == (
        len(model_zoo.names()),
        "4",
    )


def test_what_needs_detectron2_says_so_in_one_line(installed):
    for line in (("mask2camouflage", "data", "show", "photos"), ("python", ROOT / "train_net.py")):
        done = run_installed(installed, *line)
        assert (
            done.returncode == 1
            and done.stderr.count("\n") == 1
            and "needs detectron2: " in done.stderr
        )


def test_help_loads_nothing_heavy():
    done = run_python("-X", "importtime", "-m", "mask2camouflage", "predict", "--help")
    assert (
        "--threshold" in done.stdout and "numpy" not in done.stderr and "torch" not in done.stderr
    )
