"""Arrays and JPEG, against Pillow's own."""

import io
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import staged

from mask2camouflage.io import pixels


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 2000))
def test_an_array_holds_the_pictures_pixels_in_any_bands(height, width, band):
    values = np.random.default_rng(band).integers(0, 256, (height, width, 3), np.uint8)
    with mock.patch.object(pixels, "BAND_PIXELS", band):
        assert np.array_equal(pixels.as_array(Image.fromarray(values)), values)


@pytest.mark.parametrize("side, size", [(900, (640, 480)), (400, (400, 300)), (100, (100, 75))])
def test_a_shrunk_jpeg_looks_as_pillows_and_spares_the_photo(side, size):
    photo = staged((100, 60, 200, 0.2), size=(480, 640))
    before = photo.copy()
    ours = Image.open(io.BytesIO(pixels.into_jpeg(pixels.shrunk(photo, side), 90)))
    theirs = Image.fromarray(photo).resize(size, Image.Resampling.BOX)
    assert np.abs(np.asarray(ours, int) - theirs).mean() < 3 and np.array_equal(photo, before)


def test_fine_stripes_shrink_to_grey():
    stripes = np.zeros((600, 600, 3), np.uint8)
    stripes[:, ::2] = 200
    assert np.abs(pixels.shrunk(stripes, 140).astype(int) - 100).max() <= 1
