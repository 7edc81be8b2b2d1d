"""A photo's time and place."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from PIL.TiffImagePlugin import IFDRational
from support import WIDE, save

from mask2camouflage.io.capture import Capture, read_capture

TIME, FRACTION, ZONE = 0x9003, 0x9291, 0x9011
LIMA = {1: "S", 2: (12, 3, 0), 3: "W", 4: (77, 2, 24)}


def photo(path, details=None, gps=None, changed=None):
    exif = Image.Exif()
    exif.update({0x8769: details or {}, 0x8825: gps or {}} | ({0x0132: changed} if changed else {}))
    save(path, WIDE, exif=exif.tobytes())
    return path


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".avif", ".tif"])
def test_time_and_place(suffix, tmp_path):
    details = {TIME: "2024:05:06 07:08:09", FRACTION: "025", ZONE: "-05:00"}
    capture = read_capture(photo(tmp_path / f"a{suffix}", details, LIMA, "2025:01:01 00:00:00"))
    assert capture == ("2024-05-06T07:08:09.025-05:00", -12.05, -77.04)


@pytest.mark.parametrize(
    ("details", "taken"),
    [
        ({TIME: "2024-05-06 07:08:09\0", ZONE: "   :  ", FRACTION: " "}, "2024-05-06T07:08:09"),
        ({TIME: "0000:00:00 00:00:00"}, "2025-01-01T00:00:00"),
        ({TIME: "05/06/24 07:08:09"}, "2025-01-01T00:00:00"),
        ({}, "2025-01-01T00:00:00"),
    ],
)
def test_odd_times(details, taken, tmp_path):
    assert read_capture(photo(tmp_path / "a.jpg", details, None, "2025:01:01 00:00:00")) == (
        Capture(taken)
    )


@pytest.mark.parametrize(
    "change",
    [
        {2: (0, 0, 0), 4: (0, 0, 0)},
        {2: (IFDRational(0, 0),) * 3},
        {2: (95, 0, 0)},
        {9: "V"},
        {1: ""},
    ],
)
def test_no_fix_is_no_place(change, tmp_path):
    file = photo(tmp_path / "a.jpg", {TIME: "2024:05:06 07:08:09"}, LIMA | change)
    assert read_capture(file) == Capture("2024-05-06T07:08:09")


@settings(max_examples=150)
@given(st.dictionaries(st.integers(30, 220), st.integers(0, 255), max_size=6))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_metadata_never_fails(tmp_path, damage):
    file = photo(tmp_path / "a.jpg", {TIME: "2024:05:06 07:08:09", ZONE: "+01:00"}, LIMA)
    file.write_bytes(bytes(damage.get(n, byte) for n, byte in enumerate(file.read_bytes())))
    taken, latitude, _ = read_capture(file)
    assert taken is None or datetime.fromisoformat(taken)
    assert latitude is None or abs(latitude) <= 90


def test_no_file_has_no_capture(tmp_path):
    assert read_capture(tmp_path / "gone.jpg") == Capture()
