import os

import pytest
import torch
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


@pytest.fixture(scope="module")
def predictor(tiny_weights):
    return Predictor(tiny_weights)


@pytest.fixture
def clip(tmp_path):
    with video_writer(tmp_path / "in" / "clip é.mp4", 10) as append:
        for _ in range(5):
            append(Image.fromarray(PHOTO).resize((256, 256)))
    return tmp_path / "in" / "clip é.mp4"
