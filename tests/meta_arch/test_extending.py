"""The examples in docs/extending.md, as they stand there."""

import re
import runpy
import sys

import pytest
from support import PHOTO, ROOT, TINY, command, train_net

from mask2camouflage import InputError, Predictor
from mask2camouflage.config import known_keys
from mask2camouflage.io.weights import read_weights
from mask2camouflage.modeling.registries import FUSIONS


@pytest.fixture
def examples(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "extending.md").read_text()
    for name, code in re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def test_the_new_fusion(examples, scenes, monkeypatch):
    def start_a_new_process():
        monkeypatch.setattr(FUSIONS, "_builders", dict(ours))
        monkeypatch.setattr(known_keys, "_added", {})
        sys.modules.pop("my_parts", None)

    ours, weights = dict(FUSIONS._builders), "run/model_final.safetensors"
    start_a_new_process()
    options = (
        "MODEL.VIEWS.FUSION",
        "MeanFusion",
        "MODEL.MEAN_FUSION.KERNEL",
        5,
        "OUTPUT_DIR",
        "run",
    )
    train_net("--import", "my_parts.py", "--config-file", TINY, "--train-data", scenes, *options)

    start_a_new_process()
    with pytest.raises(InputError, match=r"MeanFusion.*--import"):
        Predictor(weights)
    command("export", weights, "--import", "my_parts", "--output", "a.safetensors")
    predictor = Predictor("a.safetensors", threshold=0)
    assert predictor.network.backbone.fusions[0].mix.kernel_size == (5, 5)
    assert predictor(PHOTO).masks.shape[1:] == PHOTO.shape[:2]


def test_the_trainer_subclass(examples, scenes, monkeypatch):
    options = ["DATASETS.TRAIN", repr([str(scenes)]), "DATASETS.TEST", "[]", "OUTPUT_DIR", "run"]
    monkeypatch.setattr(sys, "argv", ["my_trainer.py", TINY, *options])
    trainer = runpy.run_path("my_trainer.py", run_name="__main__")["trainer"]
    assert type(trainer.optimizer).__name__ == "RAdam"
    moments = read_weights(examples / "run" / "model_final.pth").extras["optimizer"]["state"]
    assert {int(state["step"]) for state in moments.values()} == {2}
