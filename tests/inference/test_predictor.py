"""The Predictor and its Result."""

import io

import numpy as np
import pytest
from PIL import Image
from support import (
    LABELS,
    PHOTO,
    WIDE,
    assert_same,
    command,
)

from mask2camouflage import InputError, Predictor
from mask2camouflage.io import rle


def test_thresholds_change_the_count(tiny_weights, predictor):
    counts = [len(Predictor(tiny_weights, threshold=threshold)(PHOTO)) for threshold in (0, 0.5, 1)]
    assert counts[0] > counts[1] == len(predictor(PHOTO)) == 2 and counts[2] == 0
    many = Predictor(tiny_weights, threshold=0, options=["TEST.DETECTIONS_PER_IMAGE", 100])
    assert len(many(PHOTO)) == counts[0]
    with pytest.raises(InputError, match="between 0 and 1"):
        Predictor(tiny_weights, threshold=50)


def test_a_result(predictor):
    result = predictor(PHOTO)
    assert result.masks.dtype == bool and result.masks.shape == (2, 64, 64)
    assert result.scores[0] >= result.scores[1] and result.classes.tolist() == [0, 0]
    assert ((result.foreground > 0.5) == (LABELS > 0)).mean() > 0.97
    for mask, box, record in zip(result.masks, result.boxes, result.to_coco(7), strict=True):
        rows, columns = np.nonzero(mask)
        assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert np.array_equal(rle.decode(record["segmentation"]), mask) and record["image_id"] == 7
    assert np.array_equal(result.to_instances().pred_masks, result.masks)
    assert np.array_equal(Image.open(io.BytesIO(result._repr_png_())), result.draw())
    assert (np.asarray(result.draw()) != PHOTO).any(2)[LABELS > 0].mean() > 0.9


def test_a_list_gives_the_results_of_one_by_one(tiny_weights):
    predictor = Predictor(tiny_weights, threshold=0.01)
    photos = [PHOTO, WIDE, PHOTO[:, ::-1], PHOTO[:, :20], PHOTO[:60]]
    singly = [predictor(photo) for photo in photos]
    predictor.batch_size = 4  # As on a GPU.
    for together, alone in zip(predictor(photos), singly, strict=True):
        assert_same(together, alone)
    assert predictor([]) == []


def test_the_smallest_length_reaches_the_search_from_python_and_the_command(tiny_weights, tmp_path):
    with pytest.raises(InputError, match="a length in pixels, not 0"):
        Predictor(tiny_weights, smallest=0)
    Image.new("RGB", (900, 900)).save(photo := tmp_path / "a.png")
    with pytest.raises(InputError, match="objects 2 long"):
        Predictor(tiny_weights, smallest=2)(photo)
    with pytest.raises(SystemExit):
        command("predict", photo, "--model", tiny_weights, "--smallest", 2, "-o", tmp_path / "out")
    assert "objects 2 long" in (tmp_path / "out" / "photos.csv").read_text()
