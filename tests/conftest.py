import json
import os
import shutil

import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck, settings
from PIL import Image
from support import PHOTO, TINY, train_net

from mask2camouflage import Predictor
from mask2camouflage.data.synthetic import write_scenes
from mask2camouflage.io.video import video_writer

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=15,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    from huggingface_hub import constants

    os.environ["HF_HOME"] = constants.HF_HOME  # Downloaded trunks stay where they are.
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    """One folder for all of pytest-xdist's workers, whose own lie inside it."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def scenes(run_folder):
    folder = run_folder / "scenes"
    with FileLock(run_folder / "scenes.lock"):
        if not folder.exists():
            write_scenes(folder, 4, size=64)
    return folder


@pytest.fixture(scope="session")
def finished_run(scenes, run_folder):
    """The output folder and the scores of a small model that has learned `scenes` by heart."""
    folder, saved = run_folder / "overfitted", run_folder / "overfitted.json"
    with FileLock(run_folder / "overfitted.lock"):
        if not saved.exists():
            data = ("--train-data", scenes, "--test-data", scenes)
            scores = train_net(
                "--config-file", TINY, *data, "OUTPUT_DIR", folder, "SOLVER.MAX_ITER", 250
            )
            saved.write_text(json.dumps(scores[str(scenes)]))
    return folder, json.loads(saved.read_text())


@pytest.fixture
def overfitted(finished_run, tmp_path_factory):
    """A copy for each test: some write into it, while other workers check that nothing has."""
    folder, scores = finished_run
    return shutil.copytree(folder, tmp_path_factory.mktemp("run") / folder.name), scores


@pytest.fixture(scope="session")
def tiny_weights(finished_run):
    return finished_run[0] / "model_final.safetensors"


@pytest.fixture(scope="module")
def predictor(tiny_weights):
    return Predictor(tiny_weights)


@pytest.fixture
def clip(tmp_path):
    with video_writer(tmp_path / "in" / "clip é.mp4", 10) as append:
        for _ in range(5):
            append(Image.fromarray(PHOTO).resize((256, 256)))
    return tmp_path / "in" / "clip é.mp4"
