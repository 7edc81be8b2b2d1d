"""From records to training samples."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import save

from mask2camouflage import model_zoo
from mask2camouflage.data.mappers import TrainingMapper
from mask2camouflage.data.synthetic import make_scene
from mask2camouflage.io import rle


@pytest.mark.parametrize("config", ["R50", "dinov2_small", "stanet/R18_reduced"])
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
