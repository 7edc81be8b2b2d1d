"""Opening photos as a viewer shows them."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import pi_heif
import pillow_avif  # noqa: F401  Registers itself. conda-forge's Pillow is built without AVIF.
from PIL import ExifTags, Image, ImageCms, JpegImagePlugin

from ..aliases import PathLike
from ..errors import InputError
from .levels import viewable

if TYPE_CHECKING:
    from torch import Tensor

MAX_PIXELS = 160_000_000
JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"})
PHOTO_SUFFIXES = JPEG_SUFFIXES | {
    *(".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".j2k", ".jpf", ".jpx"),
}
# Photos that must be developed first. They are named, not passed over as if they were no photos.
RAW_SUFFIXES = frozenset(
    {".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".dng", ".orf", ".raf", ".rw2", ".pef", ".gpr"}
)

PhotoLike = PathLike | Image.Image | np.ndarray

# What sets a picture upright, for each EXIF orientation but 1.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# The markers of a JPEG's frame: baseline, extended and progressive, in either coding; and lossless.
_COSINE_FRAMES, _LOSSLESS_FRAME = b"\xc0\xc1\xc2\xc9\xca", b"\xc3"

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# MAX_PIXELS is the limit here; Pillow would warn from 89 megapixels on.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Its remarks on odd metadata name no file, and a viewer makes none.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")


def _too_large(name: object) -> InputError:
    return InputError(f"{name}: larger than the limit of {MAX_PIXELS // 10**6} megapixels")


@contextmanager
def open_image(path: PathLike) -> Iterator[Image.Image]:
    """Open without decoding. A failure, inside the block too, names the file."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise _too_large(path)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except Exception as error:  # Decoders raise all kinds on a damaged file.
        raise InputError(f"{path}: cannot be read as an image ({error})") from error


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # A viewer shows a photo with broken metadata as it is stored.
        # The base method: PNG's own decodes all pixels to look for EXIF data behind them.
        if (orientation := Image.Image.getexif(image)[ExifTags.Base.Orientation]) in TURNS:
            return int(orientation)
    return 1


def upright(image: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also writes the metadata again, and fails on any odd tag."""
    image.load()
    if (orientation := _orientation(image)) == 1:
        return image
    turned = image.transpose(TURNS[orientation])
    # With its metadata, it would be turned again when next read.
    turned.info = {k: v for k, v in image.info.items() if k in ("icc_profile", "transparency")}
    return turned


def read_header(path: Path) -> tuple[int, int, int]:
    """Upright height and width, and the EXIF orientation (1 to 8)."""
    with open_image(path) as image:
        orientation, (width, height) = _orientation(image), image.size
        if orientation >= 5 and image.format != "TIFF":  # TIFF sizes come upright.
            width, height = height, width
    return height, width, orientation


def read_photo(photo: PhotoLike) -> Image.Image:
    """An upright 8-bit RGB picture, from a path, a PIL image or an RGB array."""
    if isinstance(photo, np.ndarray):
        photo = _from_array(photo)
    if isinstance(photo, Image.Image):
        if photo.width * photo.height > MAX_PIXELS:
            raise _too_large("the image")
        if not photo.width * photo.height:
            raise InputError("the image has no pixels")
        shown = as_shown(photo)
        return shown.copy() if shown is photo else shown
    if not isinstance(photo, str | os.PathLike):
        raise InputError(f"expected a path, PIL image or RGB array, not {type(photo).__name__}")
    with open_image(photo) as image:
        return as_shown(image)


def decodes_smaller(image: Image.Image) -> bool:
    """Whether an image that was just opened may be given to `draft`.

    A lossless JPEG comes at full size regardless, and Pillow then writes past its buffer's end.
    """
    if not isinstance(image, JpegImagePlugin.JpegImageFile) or (file := image.fp) is None:
        return False
    file.seek(2)
    previous = b""
    while byte := file.read(1):
        if previous == b"\xff" and byte not in b"\x00\xff":
            if byte in _COSINE_FRAMES + _LOSSLESS_FRAME:
                return byte in _COSINE_FRAMES
            file.seek(max(0, int.from_bytes(file.read(2)) - 2), os.SEEK_CUR)
        previous = byte
    return False


def read_small(path: PathLike, side: int) -> Image.Image:
    """The photo at no less than `side` pixels each way. A large JPEG is read many times faster."""
    with open_image(path) as image:
        if decodes_smaller(image):
            image.draft(None, (side, side))
        return as_shown(image)


def photo_from_tensor(image: "Tensor") -> Image.Image:
    """A model's input, 3 x H x W from 0 to 255 in any type and on any device, as a photo."""
    return read_photo(image.detach().byte().permute(1, 2, 0).cpu().numpy())


def is_deep(image: Image.Image) -> bool:
    """One channel of more than 8 bits, which Pillow's own conversions would clip."""
    return image.mode.startswith(("I", "F"))


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"an image array must be H x W x 3 (RGB) or H x W, not {array.shape}")
    if not array.size:
        raise InputError("the image has no pixels")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        return Image.fromarray(np.rint(array * 255).astype(np.uint8))
    if array.dtype == np.uint16 or (array.ndim == 2 and array.dtype.kind in "iuf"):
        colours = viewable(array if array.ndim == 2 else array[..., :3])
        has_alpha = array.shape[2:] == (4,)
        layers = np.dstack([colours, array[..., 3] >> 8]) if has_alpha else colours
        return Image.fromarray(layers.astype(np.uint8))
    raise InputError(
        f"an RGB array must be uint8, uint16, or float in [0, 1]; this one is {array.dtype}"
    )


def _deep_colours(image: Image.Image) -> np.ndarray | None:
    """All 16 bits of a colour file. Pillow keeps the top 8, which of 12-bit data is near black."""
    name, tiles = getattr(image, "filename", ""), getattr(image, "tile", ())
    if not (name and tiles and image.mode in ("RGB", "RGBA") and ";16" in str(tiles[0][3])):
        return None
    # OpenCV turns a TIFF upright, and no other file.
    values = cv2.imdecode(np.fromfile(name, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.dtype != np.uint16:
        return None
    return np.asarray(values[..., [2, 1, 0, 3][: values.shape[2]]])


def as_shown(image: Image.Image) -> Image.Image:
    if (values := _deep_colours(image)) is not None:
        shallow = _from_array(values)
        shallow.info = {} if image.format == "TIFF" else image.info
        image = shallow
    image = upright(image)
    if is_deep(image):
        image = Image.fromarray(viewable(np.asarray(image)))
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        inks, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        with suppress(ImageCms.PyCMSError, OSError):  # A viewer ignores a profile that is unfit.
            image = ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
