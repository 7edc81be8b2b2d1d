"""From a photo to the network's input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from .boxes import Box

# Pillow first averages whole blocks of pixels, down to this many times the size, which is quicker.
REDUCING_GAP = 2.0


@dataclass(frozen=True)
class Resizer:
    """Stretches to `square`, or, if that is 0, follows Detectron2's `ResizeShortestEdge`."""

    square: int
    shortest: int
    longest: int
    most_stretch: float = math.inf  # A longer photo fills only part of the square.

    def shape(self, height: int, width: int) -> tuple[int, int]:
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
        height, width = self.shape(round(window.height), round(window.width))
        gap = REDUCING_GAP if self.square else None
        resized = photo.resize((width, height), Image.Resampling.BILINEAR, window, gap)
        return torch.from_numpy(np.array(resized)).permute(2, 0, 1)


def padded_shape(shapes: Sequence[Sequence[int]], multiple: int) -> tuple[int, int]:
    height, width = (-(-max(sides) // multiple) * multiple for sides in zip(*shapes, strict=True))
    return height, width


def pad_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    return F.pad(x, (0, shape[1] - x.shape[-1], 0, shape[0] - x.shape[-2]))


def make_batch(
    images: Sequence[Tensor], mean: Sequence[float], std: Sequence[float], shape: Sequence[int]
) -> Tensor:
    """Normalise RGB images in [0, 255] and zero-pad them, right and bottom, to `shape`."""
    centre, spread = torch.tensor([mean, std], device=images[0].device)[:, :, None, None]
    batch = torch.stack([pad_to((image.float() - centre) / spread, shape) for image in images])
    return batch.contiguous(memory_format=torch.channels_last)
