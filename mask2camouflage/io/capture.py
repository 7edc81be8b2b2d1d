"""When and where a photo was taken, by its EXIF data."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from PIL import ExifTags, Image

from ..aliases import PathLike
from .photos import open_image

_Tag, _GPS = ExifTags.Base, ExifTags.GPS
_Value = TypeVar("_Value")

# Time, fraction and zone, best first. The last is when the file was changed, but many trail
# cameras write no other.
_TIME_TAGS = (
    (_Tag.DateTimeOriginal, _Tag.SubsecTimeOriginal, _Tag.OffsetTimeOriginal),
    (_Tag.DateTimeDigitized, _Tag.SubsecTimeDigitized, _Tag.OffsetTimeDigitized),
    (_Tag.DateTime, _Tag.SubsecTime, _Tag.OffsetTime),
)
_ZONE = r"[+-]([01]\d|2[0-3]):[0-5]\d"


class Capture(NamedTuple):
    taken: str | None = None  # ISO 8601, with the fraction and the offset if the camera gave them.
    latitude: float | None = None  # Degrees north.
    longitude: float | None = None  # Degrees east.


def read_capture(path: PathLike) -> Capture:
    """Decodes no pixel, and never fails: what is absent or makes no sense is None."""
    return glance_at(path)[1]


def glance_at(path: PathLike) -> tuple[int, Capture]:
    """How many pixels it has, 0 if it cannot be opened, and what `read_capture` gives."""
    with suppress(Exception), open_image(path) as image:
        return image.width * image.height, _unless_odd(_capture, image) or Capture()
    return 0, Capture()


def _capture(image: Image.Image) -> Capture:
    if not (exif := Image.Image.getexif(image)):
        return Capture()
    details = _unless_odd(exif.get_ifd, ExifTags.IFD.Exif) or {}
    tags = {tag: _unless_odd(exif.get, tag) for group in _TIME_TAGS for tag in group} | details
    times = (_unless_odd(_time, *map(tags.get, group)) for group in _TIME_TAGS)
    place = _unless_odd(_place, _unless_odd(exif.get_ifd, ExifTags.IFD.GPSInfo))
    return Capture(next(filter(None, times), None), *place or (None, None))


def _unless_odd(read: Callable[..., _Value], *arguments: Any) -> _Value | None:
    """Any tag may hold any type, and one odd tag must not cost the others."""
    with suppress(Exception):
        return read(*arguments)
    return None


def _text(value: object) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    return text.strip("\0 ")


def _time(time: object, fraction: object, zone: object) -> str:
    year, month, day, hour, minute, second = map(int, re.findall(r"\d+", _text(time))[:6])
    if year < 1000:
        raise ValueError("the order of day and year is not known")
    digits, offset = re.fullmatch("[0-9]+", _text(fraction)), re.fullmatch(_ZONE, _text(zone))
    return (
        datetime(year, month, day, hour, minute, second).isoformat()
        + (f".{digits[0][:6]}" if digits else "")
        + (offset[0] if offset else "")
    )


def _degrees(parts: Any, side: object, signs: Mapping[str, int]) -> float:
    parts = parts if isinstance(parts, tuple) else (parts,)
    degrees = sum(float(part) / 60**place for place, part in enumerate(parts))
    return round(signs[_text(side)[:1].upper()] * degrees, 7)


def _place(gps: Mapping[int, Any]) -> tuple[float, float] | None:
    north = _degrees(gps[_GPS.GPSLatitude], gps[_GPS.GPSLatitudeRef], {"N": 1, "S": -1})
    east = _degrees(gps[_GPS.GPSLongitude], gps[_GPS.GPSLongitudeRef], {"E": 1, "W": -1})
    # A camera with no fix writes zeros, or calls the measurement void.
    fixed = (north or east) and _text(gps.get(_GPS.GPSStatus)) != "V"
    return (north, east) if fixed and abs(north) <= 90 and abs(east) <= 180 else None
