"""The trained models that come with the package."""

from itertools import pairwise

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
from mask2camouflage.config.sections import dotted
from mask2camouflage.data.synthetic import SAMPLE_SEED, make_scene
from mask2camouflage.io.weights import read_weights

PHOTO, LABELS = make_scene(SAMPLE_SEED)
NAMES = ["dinov2_small", "dinov2_base"]
STANET = "stanet/dinov2_small"


@pytest.fixture(scope="module")
def default():
    return Predictor()


def median_overlap(predictor, photos):
    overlaps = []
    for photo in photos:
        truth = np.asarray(Image.open(photo.parents[1] / "GT" / f"{photo.stem}.png").convert("L"))
        found = predictor(photo).masks.any(0)
        overlaps.append((found & (truth > 127)).sum() / (found | (truth > 127)).sum())
    return np.median(overlaps)


def test_each_weight_file_is_a_named_model():
    assert zoo.trained_names() == [*NAMES, "dinov2_large", STANET]
    files = {zoo.weights_file(model_zoo.get_config(x).MODEL.WEIGHTS) for x in zoo.trained_names()}
    assert files == set(zoo.WEIGHTS.glob("*.safetensors")) and len(files) == 4


@pytest.mark.parametrize("name", zoo.trained_names())
def test_the_file_is_small_and_describes_its_config(name):
    path = zoo.weights_file(zoo.SCHEME + name)
    assert path.stat().st_size <= 12e6
    with safe_open(path, "pt") as file:
        assert (
            file.metadata()["format_version"] == "1"
            and "non-commercial" in file.metadata()["terms"]
        )
    described, configured = read_weights(path).config, model_zoo.get_config(name)
    assert describe(prediction_config(described)) == describe(configured)


@pytest.mark.parametrize("name", [*NAMES, STANET])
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


@pytest.mark.parametrize("config", ["dinov2_small_finetune", STANET])
def test_stanet_is_fine_tuned_as_itself(config, scenes, tmp_path):
    options = ["SOLVER.MAX_ITER", 1, "SOLVER.IMS_PER_BATCH", 1, "INPUT.TRAIN_SIZE", 112]
    options += ["MODEL.WEIGHTS", zoo.SCHEME + STANET, "OUTPUT_DIR", tmp_path]
    train_net("--config-file", config, "--train-data", scenes, *options)
    tuned = read_weights(tmp_path / "model_final.safetensors")
    shipped = read_weights(zoo.weights_file(zoo.SCHEME + STANET))
    assert tuned.terms == shipped.terms and tuned.tensors.keys() == shipped.tensors.keys()
    kept = ("INPUT.SQUARE_SIZE", "TEST.SECOND_LOOK", "TEST.CLOSER_LOOKS", "MODEL.META_ARCHITECTURE")
    assert all(dotted(tuned.config)[key] == dotted(shipped.config)[key] for key in kept)
    moves = [(tuned.tensors[k] - x).abs().max() for k, x in shipped.tensors.items() if x.ndim > 1]
    assert 0 < max(moves) < 0.01


def test_stanet_has_the_default_models_adapters():
    theirs, ours = (read_weights(zoo.weights_file(zoo.SCHEME + x)) for x in (NAMES[0], STANET))
    adapters = [key for key in theirs.tensors if ".adapter_" in key]
    assert len(adapters) == 12 * 4 * 2
    assert all(ours.tensors[key].float().equal(theirs.tensors[key].float()) for key in adapters)


def test_stanets_ablation_rows_differ_only_in_their_parts():
    def changes(before, after):
        return {key: x for key, x in dotted(after).items() if x != dotted(before)[key]}

    names = ("1_baseline", "2_sfa", "3_sfa_tfa", "4_all")
    rows = [model_zoo.get_config(f"stanet/ablations/dinov2_small_{name}") for name in names]
    assert [changes(*pair) for pair in pairwise([*rows, model_zoo.get_config(STANET)])] == [
        {"MODEL.VIEWS.SMALL": True, "MODEL.VIEWS.LARGE": True},
        {"MODEL.STANET.TFA": True},
        {"MODEL.STANET.CFIU": True},
        {"MODEL.WEIGHTS": zoo.SCHEME + STANET, "TEST.SECOND_LOOK": 0.4},
    ]


def test_stanet_outlines_real_animals():
    photos = sorted(shared("data/TestDataset/NC4K/Imgs").iterdir())[1::42]
    assert median_overlap(Predictor(STANET), photos) > 0.75


def test_the_default_model_outlines_real_animals_and_passes_over_empty_scenes(default):
    photos = sorted(shared("data/TestDataset/NC4K/Imgs").iterdir())[1::21]
    assert median_overlap(default, photos) > 0.75
    assert not any(map(len, default(sorted(shared("data/Empty/test/Imgs").iterdir())[::50])))


def test_a_small_animal_is_found_in_a_large_photo(default):
    ground = make_scene(SAMPLE_SEED, 1500, 2000, objects=0)[0].copy()
    inset, labels = make_scene(SAMPLE_SEED, 300, 400, objects=1)
    ground[600:900, 1100:1500], truth = inset, np.pad(labels > 0, ((600, 600), (1100, 500)))
    (mask,) = default(ground).masks
    assert (mask & truth).sum() / (mask | truth).sum() > 0.7
