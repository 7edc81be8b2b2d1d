"""A run's folder or a hub address, wherever a model is named."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hub import local_hub
from safetensors.torch import load_file
from support import PHOTO, TINY, assert_same, column, command, save, train_net

from mask2camouflage import InputError, Predictor, model_zoo
from mask2camouflage.config.zoo import WEIGHTS
from mask2camouflage.inference.loading import resolve_model
from mask2camouflage.io.weights import read_weights


@pytest.fixture(params=["folder", "hub"])
def name(request, overfitted, monkeypatch, tmp_path):
    with local_hub(monkeypatch, tmp_path / "cache") as hub:
        hub.publish("ann/moths", overfitted[0])
        yield str(overfitted[0]) if request.param == "folder" else "hf://ann/moths"


def test_predicting(name, predictor, tmp_path):
    for named in (
        Predictor(Path(name)),
        Predictor(TINY, weights=name),
        Predictor(options=["MODEL.WEIGHTS", name]),
    ):
        assert_same(named(PHOTO), predictor(PHOTO))
    save(tmp_path / "a.png", PHOTO)
    command("predict", tmp_path / "a.png", "--model", name, "-o", tmp_path / "out")
    assert column(tmp_path / "out", "status") == ["found"]
    with pytest.raises(InputError, match="holds its own weights"):
        Predictor(name, weights=name)


def test_the_model_zoo_and_detectron2s_own_predictor(name, predictor):
    from detectron2.engine import DefaultPredictor

    cfg = model_zoo.get_config(name)
    plain = cfg.clone()
    plain.MODEL.WEIGHTS = name if name.startswith("hf:") else f"mask2camouflage://{name}"
    for config in (cfg, plain):
        found = DefaultPredictor(config)(PHOTO[:, :, ::-1])["instances"]
        assert np.array_equal(found.pred_masks[:2].cpu(), predictor(PHOTO).masks)
    state = model_zoo.get(name, device="cpu").state_dict()
    assert all(state[key].equal(x) for key, x in load_file(predictor.source).items())


def test_scoring_needs_no_config(name, overfitted, scenes, tmp_path):
    data = ("--eval-only", "--test-data", scenes)
    named = ("MODEL.WEIGHTS", name) if name.startswith("hf:") else ("--config-file", name)
    scores = train_net(*data, *named, "OUTPUT_DIR", tmp_path / "out", "DATALOADER.NUM_WORKERS", 0)
    assert scores[str(scenes)]["binary"] == pytest.approx(overfitted[1]["binary"], abs=1e-4)
    with pytest.raises(InputError, match="is a trained model"):
        train_net("--config-file", name, "OUTPUT_DIR", tmp_path / "other")


def test_training_starts_from_it(name, tiny_weights, scenes, tmp_path):
    options = ("MODEL.WEIGHTS", name, "SOLVER.BASE_LR", 0, "SOLVER.MAX_ITER", 1)
    options += ("INPUT.TRAIN_SIZE", 32, "SOLVER.PICTURE_PERIOD", 0, "OUTPUT_DIR", tmp_path / "out")
    train_net("--config-file", TINY, "--train-data", scenes, *options)
    key = "head.query_decoder.classifier.weight"
    assert resolve_model(tmp_path / "out", None)[1].tensors[key].equal(load_file(tiny_weights)[key])


def test_a_run_of_detectron2s_own_trainer_is_described_by_its_config(predictor, tmp_path):
    torch.save({"model": read_weights(predictor.source).tensors}, tmp_path / "model_final.pth")
    with pytest.raises(InputError, match="does not describe its network"):
        Predictor(tmp_path)
    shutil.copy(predictor.source.with_name("config.yaml"), tmp_path)
    assert_same(Predictor(tmp_path)(PHOTO), predictor(PHOTO))


def test_a_folder_with_the_name_of_one_of_our_models(tiny_weights, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    for folder in ("R50", "dinov2_small"):
        Path(folder).mkdir()
        shutil.copy(tiny_weights, folder)
    assert resolve_model("dinov2_small", None)[1].path.parent == WEIGHTS
    for name in ("./dinov2_small", "R50"):
        assert resolve_model(name, None)[0].MODEL.TRUNK.NAME == "test_resnet"
    assert resolve_model("R50", tiny_weights)[0].MODEL.TRUNK.NAME == "resnet50.tv_in1k"
