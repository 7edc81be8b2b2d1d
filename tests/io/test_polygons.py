"""Polygons from masks, drawn back by pycocotools."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from scipy import ndimage

from mask2camouflage.io.polygons import mask_polygons


def assert_draws_back(mask):
    polygons = mask_polygons(mask)
    drawn = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, *mask.shape)))
    assert (drawn != ndimage.binary_fill_holes(mask)).sum() <= 0.01 * mask.sum()
    points = np.concatenate(polygons).reshape(-1, 2)
    assert points.min() >= 0 and (points <= mask.shape[::-1]).all()
    return len(points)


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(1, 60), st.integers(1, 60), st.sampled_from([0, 1, 3, 8]))
def test_any_mask_draws_back(seed, height, width, smoothness):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random((height, width)), smoothness)
    assert_draws_back(field >= np.quantile(field, 0.7))


@pytest.mark.parametrize(
    "mask", [np.ones((1, 1)), np.eye(40), np.eye(40)[::-1], np.pad(np.ones((1, 300)), 2)]
)
def test_tiny_and_thin_masks_draw_back(mask):
    assert_draws_back(mask > 0)


def test_no_pixel_gives_no_polygon():
    assert mask_polygons(np.zeros((4, 5), bool)) == []


def test_simple_shapes_take_few_points():
    assert assert_draws_back(np.pad(np.ones((20, 30), bool), 5)) == 4
    disc = cv2.circle(np.zeros((900, 900), np.uint8), (450, 450), 400, 1, -1) > 0
    # A polygon with its corners on a circle needs 26 of them to come within 1%.
    assert assert_draws_back(disc) < 26
