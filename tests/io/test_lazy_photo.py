import pickle
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps, features

from mask2camouflage import InputError
from mask2camouflage.io.lazy_photo import LazyPhoto
from mask2camouflage.io.photos import read_small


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


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


@pytest.mark.skipif(
    int((features.version("libjpeg_turbo") or "0")[0]) < 3, reason="needs libjpeg-turbo 3"
)
@pytest.mark.parametrize("extra", [b"", segment(0xDB, b"\0" + b"\1" * 64)])
def test_a_lossless_jpeg_is_decoded_whole(tmp_path, extra):
    """By T.81's annex H: one grey component, each pixel a single bit for "as the last one"."""
    side, path = 400, tmp_path / "lossless.jpg"
    parts = [
        segment(0xFE, b"\xff\xc0, as in an embedded thumbnail"),
        segment(0xC3, struct.pack(">BHHB", 8, side, side, 1) + b"\1\x11\0"),
        segment(0xC4, b"\0\1" + bytes(16)),
        segment(0xDA, b"\1\1\0\1\0\0"),
    ]
    path.write_bytes(b"".join([b"\xff\xd8", extra, *parts, bytes(side**2 // 8), b"\xff\xd9"]))
    for photo in (LazyPhoto.read(path, 50).reduced, read_small(path, 50)):
        assert np.array_equal(photo, np.full((side, side, 3), 128))


@pytest.mark.parametrize("between", [b"\xff\xff", b"\0\0\0", segment(0xFE, b"\xff\xc3")])
def test_what_lies_between_a_jpegs_segments_changes_nothing(tmp_path, between):
    smooth(400, 400).save(path := tmp_path / "a.jpg")
    clean = LazyPhoto.read(path, 50)
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", between + b"\xff\xdb", 1))
    assert clean.reduction == 8 and np.array_equal(LazyPhoto.read(path, 50).reduced, clean.reduced)


def test_a_stereo_cameras_first_picture_is_reduced(tmp_path):
    first, path = smooth(400, 400), tmp_path / "a.mpo"
    first.save(path, save_all=True, append_images=[first.rotate(90)], quality=95)
    assert np.abs(np.asarray(LazyPhoto.read(path, 50).reduced, int) - first.reduce(8)).mean() < 2
