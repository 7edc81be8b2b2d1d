"""Reading photos."""

import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from support import LABELS, PHOTO, WIDE, assert_same, save, turned

from mask2camouflage import InputError
from mask2camouflage.io.photos import photo_from_tensor, read_header, read_photo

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
