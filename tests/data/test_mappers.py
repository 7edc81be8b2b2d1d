"""From records to training samples."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, save

from mask2camouflage import model_zoo
from mask2camouflage.config import detectron2_config
from mask2camouflage.data import composed_scenes
from mask2camouflage.data.mappers import TrainingMapper
from mask2camouflage.data.synthetic import make_scene
from mask2camouflage.io import rle


@pytest.mark.parametrize("config", ["R50", "ablations/dinov2_small_short", "stanet/R18_reduced"])
@given(variant=st.integers(0, 10**6))
def test_augmentation_moves_masks_with_the_photo(config, variant, tmp_path_factory):
    photo = tmp_path_factory.getbasetemp() / "white_on_black.png"
    mask = make_scene(1, 200, 300, objects=1)[1] > 0
    save(photo, mask)
    record = {
        "file_name": str(photo),
        "annotations": [{"category_id": 0, "segmentation": rle.encode(mask)}],
    }
    mapper = TrainingMapper(model_zoo.get_config(config))
    sample = mapper(record | {"variant": variant})
    assert (
        (sample["image"][0] > 140) == sample["instances"].gt_masks.tensor.any(0)
    ).float().mean() > 0.99
    assert sample["image"].equal(mapper(record | {"variant": variant})["image"])


def mapper_for(records, *options):
    options = ["INPUT.TRAIN_SIZE", 64, *options]
    cfg = detectron2_config(model_zoo.get_config_file("dinov2_small"), options)
    return TrainingMapper(cfg, records)


def painted(path, size, *squares):
    """Squares of (class, left, top, side, extra keys) on black, in a colour for each class."""
    photo, annotations = np.zeros((*size, 3), np.uint8), []
    for label, left, top, side, extra in squares:
        mask = np.zeros(size, bool)
        mask[top : top + side, left : left + side] = True
        photo[mask, label] = 255
        annotations.append({"category_id": label, "segmentation": rle.encode(mask)} | extra)
    save(path, photo)
    return {"file_name": str(path), "annotations": annotations}


def test_composed_scenes_keep_each_objects_class_and_hold_groups_and_empty_ground(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(composed_scenes, "_recoloured", lambda photo, _: photo)
    records = [painted(tmp_path / f"{n}.png", (96, 128), (n, 20, 30, 30, {})) for n in (0, 1)]
    mapper, counts, mixed = mapper_for([*records, painted(tmp_path / "e.png", (90, 90))]), [], 0
    for variant in range(150):
        sample = mapper(records[0] | {"variant": variant})
        instances, image = sample["instances"], sample["image"].float()
        assert not (image.amax(0) > 200)[~sample["foreground"]].any()
        counts.append(len(instances))
        mixed += len(instances.gt_classes.unique()) == 2
        if len(instances):
            masks = instances.gt_masks.tensor
            assert (masks.sum(0) > 1).sum() < 0.05 * masks.sum()  # An edge may round both ways.
            # A pasted animal takes on the ground's colour, and may be left with none of its own.
            for mask, label in zip(masks, instances.gt_classes, strict=True):
                assert image[label][mask].mean() + 130 > image[1 - label][mask].mean()
    assert 5 < counts.count(0) < 30 and 25 < sum(n > 1 for n in counts) < 75 and mixed > 3


@pytest.mark.parametrize("kind", ["scale_jitter", "rotation", "scenes", "composed"])
def test_a_box_without_a_mask_is_neither_object_nor_background(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(composed_scenes, "_recoloured", lambda photo, _: photo)
    boxed = (2, 70, 40, 30, {"iscrowd": 1, "box_only": True})
    record = painted(tmp_path / "a.png", (96, 128), (0, 20, 30, 30, {}), boxed)
    mapper, seen = mapper_for([record], "INPUT.AUGMENTATION", kind), 0
    for variant in range(30):
        sample = mapper(record | {"variant": variant})
        blue = (sample["image"][2] > 220) & (sample["image"][0] < 30) & ~sample["foreground"]
        seen += bool(blue.any())
        assert not blue.any() or sample["ignored"][blue].float().mean() > 0.9
        assert not sample["instances"].gt_classes.any()
    assert seen > 10


@pytest.mark.parametrize("kind", ["scale_jitter", "rotation"])
@pytest.mark.parametrize(
    ("flip", "sides"), [("none", [1, 1]), ("horizontal", [1, 2]), ("vertical", [2, 1])]
)
def test_flips(kind, flip, sides, tmp_path):
    record = painted(tmp_path / "a.png", (64, 64), (0, 8, 8, 14, {}))
    options = ["INPUT.AUGMENTATION", kind, "INPUT.RANDOM_FLIP", flip, "INPUT.SCALE_RANGE", [1, 1]]
    mapper = mapper_for([], *options)
    places = [mapper(record | {"variant": n})["foreground"].nonzero()[0] // 32 for n in range(12)]
    assert [len(axis.unique()) for axis in torch.stack(places).T] == sides


def test_a_small_animal_in_a_large_photo_is_mostly_seen_from_close_by(tmp_path):
    record = painted(tmp_path / "a.png", (600, 800), (0, 700, 20, 12, {}))
    for close_ups, (fewest, most) in {True: (10, 19), False: (0, 0)}.items():
        mapper = mapper_for([], "INPUT.AUGMENTATION", "rotation", "INPUT.CLOSE_UPS", close_ups)
        areas = [mapper(record | {"variant": n})["foreground"].sum() for n in range(20)]
        assert fewest <= sum(area > 80 for area in areas) <= most


def test_the_augmentation_in_the_docs_is_registered_and_used(tmp_path):
    exec((ROOT / "docs/training.md").read_text().split("```python")[1].split("```")[0], {})
    record = painted(tmp_path / "a.png", (128, 128), (0, 0, 0, 20, {}))
    sample = mapper_for([], "INPUT.AUGMENTATION", "dusk")(record | {"variant": 0})
    assert sample["instances"].gt_boxes.tensor.tolist() == [[0, 0, 10, 10]]
    assert 0.3 * 255 <= sample["image"].max() < 255
