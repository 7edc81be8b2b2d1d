"""The trained models that come with the package."""

import numpy as np
import pytest
from detectron2.engine import DefaultPredictor
from PIL import Image
from safetensors import safe_open
from support import (
    shared,
    train_net,
)

from mask2camouflage import Predictor, model_zoo
from mask2camouflage.config import describe, prediction_config, zoo
from mask2camouflage.data.synthetic import SAMPLE_SEED, make_scene
from mask2camouflage.io.weights import read_weights

PHOTO, LABELS = make_scene(SAMPLE_SEED)
NAMES = ["dinov2_small", "dinov2_base"]


@pytest.fixture(scope="module")
def default():
    return Predictor()


@pytest.mark.parametrize("name", [*NAMES, "dinov2_large"])
def test_the_file_is_small_and_describes_its_config(name):
    path = zoo.WEIGHTS / f"{name}.safetensors"
    assert path.stat().st_size <= 12e6
    with safe_open(path, "pt") as file:
        assert (
            file.metadata()["format_version"] == "1"
            and "non-commercial" in file.metadata()["terms"]
        )
    described, configured = read_weights(path).config, model_zoo.get_config(name)
    assert describe(prediction_config(described)) == describe(configured)


@pytest.mark.parametrize("name", NAMES)
def test_two_animals_are_two_instances_and_bare_ground_is_none(name):
    predictor = Predictor(name)
    result = predictor(PHOTO)
    assert len(result) == 2
    for animal in (LABELS == 1, LABELS == 2):
        assert max((mask & animal).sum() / (mask | animal).sum() for mask in result.masks) > 0.7
    assert len(predictor(make_scene(SAMPLE_SEED, objects=0)[0])) == 0


def test_detectron2s_stock_tools_give_the_same_result():
    ours = Predictor(threshold=0)(PHOTO)
    theirs = DefaultPredictor(model_zoo.get_config("mask2camouflage/dinov2_small.yaml"))(
        PHOTO[:, :, ::-1]
    )
    np.testing.assert_allclose(theirs["instances"].scores.cpu(), ours.scores, atol=1e-3)
    np.testing.assert_allclose(theirs["foreground"].cpu(), ours.foreground, atol=1e-2)
    assert not model_zoo.get("mask2camouflage/dinov2_small.yaml").unloaded_keys


def test_fine_tuning_keeps_the_terms_and_leaves_the_trunk_out(scenes, tmp_path):
    options = ["SOLVER.MAX_ITER", 1, "SOLVER.IMS_PER_BATCH", 1, "OUTPUT_DIR", tmp_path]
    train_net("--config-file", "dinov2_small_finetune", "--train-data", scenes, *options)
    tuned = tmp_path / "model_final.safetensors"
    assert tuned.stat().st_size < 15e6 and "non-commercial" in read_weights(tuned).terms
    assert len(Predictor(tuned)(PHOTO)) == 2


def test_the_default_model_outlines_real_animals_and_passes_over_empty_scenes(default):
    photos = sorted(shared("data/TestDataset/NC4K/Imgs").iterdir())[1::21]
    overlaps = []
    for photo in photos:
        truth = np.asarray(Image.open(photo.parents[1] / "GT" / f"{photo.stem}.png").convert("L"))
        found = default(photo).masks.any(0)
        overlaps.append((found & (truth > 127)).sum() / (found | (truth > 127)).sum())
    assert np.median(overlaps) > 0.75
    assert not any(map(len, default(sorted(shared("data/Empty/test/Imgs").iterdir())[::50])))


def test_a_small_animal_is_found_in_a_large_photo(default):
    ground = make_scene(SAMPLE_SEED, 1500, 2000, objects=0)[0].copy()
    inset, labels = make_scene(SAMPLE_SEED, 300, 400, objects=1)
    ground[600:900, 1100:1500], truth = inset, np.pad(labels > 0, ((600, 600), (1100, 500)))
    (mask,) = default(ground).masks
    assert (mask & truth).sum() / (mask | truth).sum() > 0.7
