"""From a photo to the network's input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..io.lazy_photo import LazyPhoto
from ..io.photos import PhotoLike
from ..io.pixels import as_array
from .boxes import Box

# Pillow first averages whole blocks of pixels, down to this many times the size, which is quicker.
REDUCING_GAP = 2.0
DECODING_GAP = 1.5  # A JPEG's decoder reduces more cleanly than that, so it may go further.


class Prepared(NamedTuple):
    photo: LazyPhoto
    resized: Tensor

    @property
    def frame(self) -> Box:
        return Box(0, 0, *self.photo.size)


@dataclass(frozen=True)
class Resizer:
    """Stretches to `square`, or, if that is 0, follows Detectron2's `ResizeShortestEdge`."""

    square: int
    shortest: int
    longest: int
    most_stretch: float = math.inf  # A longer photo fills only part of the square.

    def shape(self, height: float, width: float) -> tuple[int, int]:
        height, width = round(height), round(width)
        if self.square:
            rows, columns = (
                max(1, round(self.square * min(1, self.most_stretch * side / other)))
                for side, other in ((height, width), (width, height))
            )
            return rows, columns
        if not self.shortest:
            return height, width
        scale = min(self.shortest / min(height, width), self.longest / max(height, width))
        return max(1, int(height * scale + 0.5)), max(1, int(width * scale + 0.5))

    def __call__(self, photo: Image.Image, window: Box | None = None) -> Tensor:
        """3 x H x W uint8, of the whole photo or a window in it."""
        window = window or Box(0, 0, *photo.size)
        height, width = self.shape(window.height, window.width)
        gap = REDUCING_GAP if self.square else None
        resized = photo.resize((width, height), Image.Resampling.BILINEAR, window, gap)
        return torch.from_numpy(as_array(resized)).permute(2, 0, 1)

    def prepare(self, photo: PhotoLike) -> Prepared:
        """Without a square, all pixels are decoded, so that the resizing is Detectron2's own."""
        lazy = LazyPhoto.read(photo, DECODING_GAP * self.square or math.inf)
        return Prepared(lazy, self(lazy.reduced))


def padded_shape(shapes: Sequence[Sequence[int]], multiple: int) -> tuple[int, int]:
    height, width = (-(-max(sides) // multiple) * multiple for sides in zip(*shapes, strict=True))
    return height, width


def pad_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    return F.pad(x, (0, shape[1] - x.shape[-1], 0, shape[0] - x.shape[-2]))


@dataclass(frozen=True)
class Normaliser:
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(
        self, images: Sequence[Tensor], shape: Sequence[int], device: torch.device
    ) -> Tensor:
        """A batch of RGB images in [0, 255], zero-padded, right and bottom, to `shape`."""
        if len({(image.shape, image.device) for image in images}) > 1:
            batch = torch.cat([self([image], shape, device) for image in images])
        else:  # They travel at once, and as bytes.
            stacked = torch.stack([image.permute(1, 2, 0) for image in images]).to(device)
            centre, spread = _statistics(self, stacked.device)  # A bare "cuda" may be any GPU.
            batch = pad_to(((stacked.float() - centre) / spread).permute(0, 3, 1, 2), shape)
        return batch.contiguous(memory_format=torch.channels_last)


@cache
def _statistics(normaliser: Normaliser, device: torch.device) -> Tensor:
    """Uploaded once, as each upload waits for the device."""
    return torch.tensor([normaliser.mean, normaliser.std], device=device)
