"""From a photo to the network's input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor


@dataclass(frozen=True)
class Resizer:
    """Stretches to `square`, or, if that is 0, follows Detectron2's `ResizeShortestEdge`."""

    square: int
    shortest: int
    longest: int

    def shape(self, height: int, width: int) -> tuple[int, int]:
        if self.square:
            return self.square, self.square
        if not self.shortest:
            return height, width
        scale = min(self.shortest / min(height, width), self.longest / max(height, width))
        return max(1, int(height * scale + 0.5)), max(1, int(width * scale + 0.5))

    def __call__(self, photo: Image.Image) -> Tensor:
        """3 x H x W uint8."""
        height, width = self.shape(photo.height, photo.width)
        resized = photo.resize((width, height), Image.Resampling.BILINEAR)
        return torch.from_numpy(np.array(resized)).permute(2, 0, 1)


def padded_shape(shapes: Sequence[Sequence[int]], multiple: int) -> tuple[int, int]:
    height, width = (-(-max(sides) // multiple) * multiple for sides in zip(*shapes, strict=True))
    return height, width


def pad_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    return F.pad(x, (0, shape[1] - x.shape[-1], 0, shape[0] - x.shape[-2]))


def make_batch(
    images: Sequence[Tensor], mean: Sequence[float], std: Sequence[float], multiple: int
) -> Tensor:
    """Normalise RGB images in [0, 255] and zero-pad them, right and bottom, to one size."""
    shape = padded_shape([image.shape[1:] for image in images], multiple)
    centre, spread = torch.tensor([mean, std], device=images[0].device)[:, :, None, None]
    batch = torch.stack([pad_to((image.float() - centre) / spread, shape) for image in images])
    return batch.contiguous(memory_format=torch.channels_last)
