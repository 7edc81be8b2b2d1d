"""Opening photos as a viewer shows them."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from ..aliases import PathLike
from ..errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

MAX_PIXELS = 160_000_000
PHOTO_SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".avif", ".ppm"]
)

PhotoLike = PathLike | Image.Image | np.ndarray

# MAX_PIXELS is the limit here; Pillow would warn from 89 megapixels on.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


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
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as an image ({error})") from error


def read_header(path: Path) -> tuple[int, int, int]:
    """Upright height and width, and the EXIF orientation (1 to 8)."""
    with open_image(path) as image:
        # The base method: PNG's own decodes all pixels to look for EXIF data behind them.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        width, height = image.size
        if orientation in (5, 6, 7, 8) and image.format != "TIFF":  # TIFF sizes come upright.
            width, height = height, width
    return height, width, orientation if orientation in range(1, 9) else 1


def read_photo(photo: PhotoLike) -> Image.Image:
    """An upright 8-bit RGB picture, from a path, a PIL image or an RGB array."""
    if isinstance(photo, np.ndarray):
        photo = _from_array(photo)
    if isinstance(photo, Image.Image):
        if photo.width * photo.height > MAX_PIXELS:
            raise _too_large("the image")
        if not photo.width * photo.height:
            raise InputError("the image has no pixels")
        return _to_rgb(ImageOps.exif_transpose(photo))
    if not isinstance(photo, str | os.PathLike):
        raise InputError(f"expected a path, PIL image or RGB array, not {type(photo).__name__}")
    with open_image(photo) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)


def photo_from_tensor(image: "Tensor") -> Image.Image:
    """A model's input, 3 x H x W from 0 to 255 in any type and on any device, as a photo."""
    return read_photo(image.detach().byte().permute(1, 2, 0).cpu().numpy())


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"an image array must be H x W x 3 (RGB) or H x W, not {array.shape}")
    if array.dtype == np.uint16:
        array = (array >> 8).astype(np.uint8)
    elif array.dtype.kind == "f" and array.size and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * 255).astype(np.uint8)
    elif array.dtype != np.uint8:
        raise InputError(
            f"an image array must be uint8, uint16, or float in [0, 1]; this one is {array.dtype}"
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow's own conversion would clip 16-bit grey to white.
        image = _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16))
    elif image.mode == "F":
        image = _from_array(np.asarray(image).clip(0, 1))
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        inks, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        with suppress(
            ImageCms.PyCMSError, OSError
        ):  # A viewer ignores a profile that does not fit.
            image = ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
