"""Runs and models that a user saved keep their settings when the shipped recipes change."""

import shutil

import pytest
import torch
import yaml
from engine.runs import SMALL_VIT, final, line, make_config, rewind
from support import train_net
from torch.testing import assert_close

from mask2camouflage import model_zoo
from mask2camouflage.engine.command import argument_parser
from mask2camouflage.engine.run_config import scoring_config, training_config
from mask2camouflage.engine.trainer import Trainer

SHORT = [*SMALL_VIT, "SOLVER.CHECKPOINT_PERIOD", 2, "DATALOADER.FEATURE_CACHE", ""]
SHORT += ["DATASETS.HOLDOUT", 0]
HALVED = {"flags": ["--batch-size", 2]}  # So 2 steps become 4.
NEWER_KEYS = {
    "SOLVER": ["RECIPE", "FREEZE_NORMS_AFTER"],
    "DATALOADER": ["EMPTY_SHARE", "FEATURE_CACHE_GB", "PHOTOS_SEEN"],
    "INPUT": ["CLOSE_UPS"],
    "TEST": ["CLOSER_LOOKS"],
}


def as_release_01_wrote_it(folder):
    """It listed no names, and had one group of parameters that decay and one that do not."""
    config = yaml.safe_load((folder / "config.yaml").read_text())
    for section, keys in NEWER_KEYS.items():
        config[section] = {k: value for k, value in config[section].items() if k not in keys}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    for path in folder.glob("*.pth"):
        saved = torch.load(path)
        torch.save(
            {k: x for k, x in saved.items() if k not in ("settings", "parameter_names")}, path
        )


@pytest.fixture(scope="module")
def old_run(scenes, tmp_path_factory):
    """Half a run under the recipe of release 0.1, which the ablations keep; and its true end."""
    folder = tmp_path_factory.mktemp("old")
    recipe = "ablations/dinov2_small_short"
    train_net(*line(scenes, folder, *SHORT, "SOLVER.MAX_ITER", 2, config=recipe, **HALVED))
    end = final(folder).tensors
    rewind(folder, 2)
    as_release_01_wrote_it(folder)
    return folder, end


@pytest.mark.parametrize("config", ["dinov2_small", "dinov2_small_finetune", "own", "Trainer"])
def test_an_old_run_ends_as_it_would_have(config, old_run, scenes, tmp_path):
    shutil.copytree(old_run[0], tmp_path, dirs_exist_ok=True)
    options = [*SHORT, "SOLVER.MAX_ITER", 2]
    if config == "own":
        config = tmp_path / "own.yaml"
        config.write_text("_BASE_: mask2camouflage://dinov2_base.yaml\nSOLVER: {MAX_ITER: 2}")
        options = SHORT
    if config == "Trainer":
        file = model_zoo.get_config_file("dinov2_small")
        Trainer(make_config(scenes, tmp_path, *SHORT, config=file), resume=True).train()
    else:
        flags = [*HALVED["flags"], "--resume"]
        train_net(*line(scenes, tmp_path, *options, config=config, flags=flags))
    assert_close(final(tmp_path).tensors, old_run[1], atol=0, rtol=0)
    assert (tmp_path / "config.yaml").read_text() == (old_run[0] / "config.yaml").read_text()


def parsed(*arguments, **named):
    return argument_parser().parse_args(line(*arguments, config="dinov2_small", **named))


def test_what_the_user_gives_outranks_the_run(old_run, scenes):
    cfg = training_config(parsed(scenes, old_run[0], "SOLVER.MAX_ITER", 4090, flags=["--resume"]))
    assert (cfg.SOLVER.MAX_ITER, cfg.SOLVER.IMS_PER_BATCH) == (4090, 2)
    assert cfg.INPUT.AUGMENTATION == "scenes" and not cfg.INPUT.CLOSE_UPS


def test_a_saved_model_keeps_its_looks_in_scoring_and_in_a_new_run(old_run, scenes, tmp_path):
    weights = ["MODEL.WEIGHTS", str(old_run[0] / "model_0000001.pth")]
    scoring, _ = scoring_config(parsed(scenes, tmp_path, *weights))
    assert scoring.MODEL.TRUNK.TUNED_BLOCKS == 0 and scoring.INPUT.SQUARE_SIZE == 64
    file = model_zoo.get_config_file("dinov2_small")
    started = [
        training_config(parsed(scenes, tmp_path, *weights)),
        Trainer(make_config(scenes, tmp_path, *SMALL_VIT, *weights, config=file)).cfg,
    ]
    for cfg in (scoring, *started):
        assert not cfg.TEST.CLOSER_LOOKS and cfg.TEST.SECOND_LOOK == 0
    assert all(cfg.MODEL.TRUNK.TUNED_BLOCKS == 12 for cfg in started)
    assert training_config(parsed(scenes, tmp_path)).TEST.CLOSER_LOOKS


def test_the_fine_tune_follows_another_shipped_model(scenes, tmp_path):
    words = ["MODEL.WEIGHTS", "mask2camouflage://dinov2_large"]
    arguments = line(scenes, tmp_path, *words, config="dinov2_small_finetune")
    cfg = training_config(argument_parser().parse_args(arguments))
    trunk = cfg.MODEL.TRUNK
    assert "large" in trunk.NAME and trunk.BLOCKS == [12, 18, 24] and trunk.TUNED_BLOCKS == 0
    assert cfg.MODEL.MASK2CAMOUFLAGE.CLASS_READER and cfg.INPUT.VARIANTS == 4
