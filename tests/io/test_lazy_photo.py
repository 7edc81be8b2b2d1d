import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from mask2camouflage import InputError
from mask2camouflage.io.lazy_photo import LazyPhoto


def smooth(width, height, mode="RGB"):
    coarse = np.random.default_rng(0).integers(0, 255, (4, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.BICUBIC).convert(mode)


@given(
    st.integers(60, 130),
    st.integers(60, 130),
    st.sampled_from([1, 2, 4, 8]),
    st.integers(1, 8),
    st.sampled_from(["RGB", "L", "CMYK"]),
    st.booleans(),
)
def test_a_reduced_jpeg_is_the_upright_photo_in_small(
    tmp_path, width, height, factor, orientation, mode, progressive
):
    exif, path = Image.Exif(), tmp_path / "a.jpg"
    exif[ExifTags.Base.Orientation] = orientation
    stored = smooth(width * factor, height * factor, mode)
    stored.save(path, exif=exif, quality=95, progressive=progressive)
    expected = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    photo = pickle.loads(pickle.dumps(LazyPhoto.read(path, 60)))
    path.unlink()
    assert photo.reduction >= factor and min(photo.reduced.size) >= 60
    assert photo.size == expected.size and np.array_equal(photo.full, expected)
    assert np.abs(np.asarray(photo.reduced, int) - expected.reduce(photo.reduction)).mean() < 2


@pytest.mark.parametrize(("name", "size"), [("a.png", (400, 400)), ("odd.jpg", (401, 400))])
def test_other_files_are_decoded_whole(tmp_path, name, size):
    smooth(*size).save(tmp_path / name)
    photo = LazyPhoto.read(tmp_path / name, 50)
    assert photo.reduced.size == size and photo.full is photo.reduced


def test_a_preview_is_never_too_small(tmp_path):
    smooth(800, 400).save(tmp_path / "a.jpg")
    photo = LazyPhoto.read(tmp_path / "a.jpg", 100)
    assert [photo.preview(side).width for side in (200, 201)] == [200, 800]


def test_a_file_cut_short_fails_when_it_is_first_read(tmp_path):
    smooth(800, 800).save(path := tmp_path / "cut.jpg")
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match=r"cut\.jpg: cannot be read"):
        LazyPhoto.read(path, 50)
