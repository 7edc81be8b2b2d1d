"""Reading photos."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import LABELS, PHOTO, WIDE, assert_same, save, turned

from mask2camouflage import InputError
from mask2camouflage.io.capture import read_capture
from mask2camouflage.io.photos import PHOTO_SUFFIXES, photo_from_tensor, read_header, read_photo

GREY = np.asarray(Image.fromarray(WIDE).convert("L"))
SEE_THROUGH = np.dstack([WIDE, np.where(LABELS[:40] > 0, 0, 255).astype(np.uint8)])
PALETTE = Image.fromarray(WIDE).quantize()


@pytest.mark.parametrize(
    ("name", "stored", "options", "shown"),
    [
        ("grey.png", GREY, {}, np.dstack([GREY] * 3)),
        ("deep.png", GREY.astype(np.uint16) * 257, {}, np.dstack([GREY] * 3)),
        ("deep.tif", GREY.astype(np.uint16) * 257, {}, np.dstack([GREY] * 3)),
        ("palette.png", PALETTE, {}, np.asarray(PALETTE.convert("RGB"))),
        ("alpha.png", SEE_THROUGH, {}, np.where(LABELS[:40, :, None] > 0, 255, WIDE)),
        ("print.jpg", Image.fromarray(WIDE).convert("CMYK"), {"quality": 100}, WIDE),
        (
            "inks.jpg",
            Image.fromarray(WIDE).convert("CMYK"),
            {"quality": 100, "icc_profile": b"?"},
            WIDE,
        ),
        ("web.webp", WIDE, {"lossless": True}, WIDE),
        ("CAMERA.JPG", WIDE, {"quality": 100, "subsampling": 0}, WIDE),
        ("turned.jpg", np.rot90(WIDE), {"quality": 100, "subsampling": 0, **turned(6)}, WIDE),
        ("turned.png", np.rot90(WIDE), turned(6), WIDE),
        ("turned.tiff", np.rot90(WIDE), turned(6), WIDE),
        ("dot.png", WIDE[:1, :1], {}, WIDE[:1, :1]),
        ("strip.png", np.zeros((30, 4000, 3), np.uint8), {}, np.zeros((30, 4000, 3))),
    ],
)
def test_photos_are_read_as_a_viewer_shows_them(name, stored, options, shown, predictor, tmp_path):
    save(tmp_path / name, stored, **options)
    result = predictor(tmp_path / name)
    assert np.abs(np.asarray(result.photo, int) - shown).max() <= 4
    assert (
        result.foreground.shape
        == result.masks.shape[1:]
        == read_header(tmp_path / name)[:2]
        == shown.shape[:2]
    )
    assert_same(result, predictor(Image.open(tmp_path / name)))
    assert result.draw().size == result.photo.size


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_photo_past_the_limit_is_refused_before_decoding(side, tmp_path):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    with pytest.raises(InputError, match=r"huge\.png: larger than the limit of 160 megapixels"):
        read_photo(tmp_path / "huge.png")


@pytest.mark.parametrize(
    "bad",
    [PHOTO.transpose(2, 0, 1), PHOTO.astype(float), PHOTO[:0], b"bytes", None, [3], "gone.jpg"],
)
def test_what_is_no_photo_is_refused(bad, predictor):
    with pytest.raises(InputError):
        predictor(bad)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_a_models_input_becomes_its_photo_again(dtype):
    image = torch.tensor(WIDE).permute(2, 0, 1).to(dtype)
    assert np.array_equal(photo_from_tensor(image), WIDE)


FULL = np.asarray(ImageOps.autocontrast(Image.fromarray(GREY))) / 255


def assert_shows(photo, levels, within=1):
    shown = np.asarray(read_photo(photo), int)
    assert np.abs(shown - np.atleast_3d(levels)).max() <= within


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        (GREY.astype(np.float32), GREY),
        (GREY.astype(np.float32) / 255, GREY),
        (GREY.astype(np.uint16), GREY),
        (GREY.astype(np.uint16) * 16, GREY),
        (GREY.astype(np.int32) * 65793, GREY),
        ((GREY // 16).astype(np.uint16) * 257, GREY // 16),
        ((29300 + FULL * 400).astype(np.uint16), FULL * 255),  # Hundredths of a kelvin.
        ((18 + FULL * 9).astype(np.float32), FULL * 255),
        ((-20 + FULL * 90).astype(np.float32), FULL * 255),
        (np.full((4, 4), np.nan, np.float32), 0),
        (np.full((4, 4), 65535, np.uint16), 255),
    ],
)
def test_deep_values_are_shown_by_their_depth_and_readings_are_stretched(stored, shown, tmp_path):
    save(tmp_path / "a.tif", stored)
    assert_shows(tmp_path / "a.tif", shown)
    assert_shows(stored, shown)


@pytest.mark.parametrize("odd", [0, 65535, np.nan, np.inf, -9999, -3.4e38])
def test_a_dead_pixel_does_not_flatten_a_thermal_picture(odd):
    readings = (29300 + FULL * 400).astype(np.float32)
    readings[0, 0] = odd
    assert np.abs(np.asarray(read_photo(readings))[1:, :, 0] - FULL[1:] * 255).max() <= 1


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_12_bit_colour_in_a_16_bit_file(suffix, tmp_path):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), WIDE[..., ::-1].astype(np.uint16) * 16)
    assert_shows(tmp_path / f"a{suffix}", WIDE)


def test_a_turned_16_bit_colour_tiff(tmp_path):
    tifffile = pytest.importorskip("tifffile")
    stored = np.rot90(WIDE).astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "a.tif", stored, extratags=[(274, "H", 1, 6)])
    assert_shows(tmp_path / "a.tif", WIDE)


def test_heic_from_a_turned_phone():
    file = Path(__file__).with_name("turned.heic")  # Red at top left, blue at bottom right.
    photo = np.asarray(read_photo(file), int)
    assert photo.shape[:2] == read_header(file)[:2] == (64, 96)
    assert np.abs(photo[[16, 48], [24, 72]] - [(200, 30, 30), (30, 30, 200)]).max() < 8
    assert read_capture(file).taken == "2024-05-06T07:08:09"


@pytest.mark.parametrize("suffix", sorted(PHOTO_SUFFIXES - {".heic", ".heif", ".hif"}))
def test_every_listed_suffix_is_read(suffix, tmp_path):
    save(tmp_path / f"a{suffix}", WIDE)
    assert np.abs(np.asarray(read_photo(tmp_path / f"a{suffix}"), int) - WIDE).mean() < 8


@pytest.mark.parametrize("suffix", [".jpg", ".avif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_pillow_would_and_only_once(suffix, orientation, tmp_path):
    save(file := tmp_path / f"a{suffix}", WIDE, **turned(orientation))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert np.array_equal(read_photo(read_photo(file)), expected)
    assert read_header(file)[:2] == expected.shape[:2]


def test_a_mistyped_tag_does_not_stop_a_turn(tmp_path):
    tags = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    save(tmp_path / "a.png", np.rot90(WIDE), exif=exif)
    assert_shows(tmp_path / "a.png", WIDE)
    save(tmp_path / "b.png", WIDE, exif=b"Exif\0\0no TIFF header")
    assert_shows(tmp_path / "b.png", WIDE)


@settings(max_examples=100)
@given(
    st.sampled_from([".jpg", ".png", ".tif", ".webp", ".gif", ".avif"]),
    st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=3),
    st.sampled_from([None, 100, -20]),
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_file_is_read_or_named(tmp_path, suffix, damage, end):
    save(file := tmp_path / f"a{suffix}", WIDE, **turned(6))
    file.write_bytes(bytes(damage.get(n, byte) for n, byte in enumerate(file.read_bytes()[:end])))
    try:
        assert read_photo(file).mode == "RGB"
    except InputError as error:
        assert str(error).startswith(f"{file}: ")
