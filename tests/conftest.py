import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from mask2camouflage.data.synthetic import write_scenes

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
TINY = str(ROOT / "tests" / "tiny.yaml")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=15,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def shared(part):
    if not (SHARED / part).exists():
        pytest.skip(f"the reference files ../shared/{part} are not beside this clone")
    return SHARED / part


def run_python(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def train_net(*arguments):
    """train_net.py, in this process."""
    from mask2camouflage.engine.command import main

    return main([str(argument) for argument in arguments])


def command(*arguments):
    """The mask2camouflage command, in this process."""
    from mask2camouflage.cli import main

    main([str(argument) for argument in arguments])


def randomise(module, scale=0.1):
    """Move every weight and statistic off its initial value, which is often zero or one."""
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                noise = (
                    torch.randn_like(tensor)
                    * scale
                    / max(1, tensor[0].numel() if tensor.ndim > 1 else 1) ** 0.5
                )
                tensor += noise.abs() if "running_var" in name else noise
    return module


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    from huggingface_hub import constants

    os.environ["HF_HOME"] = constants.HF_HOME  # Downloaded trunks stay where they are.
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, 4, size=64)
    return folder


@pytest.fixture(scope="session")
def overfitted(scenes, tmp_path_factory):
    """The output folder and the scores of a small model that has learned `scenes` by heart."""
    folder = tmp_path_factory.mktemp("overfitted")
    data = ("--train-data", scenes, "--test-data", scenes)
    scores = train_net("--config-file", TINY, *data, "OUTPUT_DIR", folder, "SOLVER.MAX_ITER", 250)
    return folder, scores[str(scenes)]


@pytest.fixture(scope="session")
def tiny_weights(overfitted):
    return overfitted[0] / "model_final.safetensors"
