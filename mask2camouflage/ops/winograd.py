"""Winograd's convolution on a CPU: for each pixel 4 products in place of 25, or 2.25 in place of 9.

A tile of 4 x 4 outputs comes from a patch of inputs. Patch and kernel are each transformed to
as many points as the patch has pixels, and multiplied point by point.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .packed import Geometry, PackedKernel

TILE = 4
TILES_A_BLOCK = 256  # Keeps a block's transforms in cache.
REMEMBERED_BAGS = 128  # Enough for one size of photo. Each has at most a megabyte.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # Small ones, which round least.


class _Transform:
    """A small matrix, applied along one axis of a map.

    It runs as an embedding bag, which reads overlapping windows in place and skips the zeros.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        rows, columns = matrix.round(9).nonzero()
        self.entries = torch.from_numpy(matrix[rows, columns]).float()
        self.columns = torch.from_numpy(columns)
        self.row_starts = torch.from_numpy(np.searchsorted(rows, range(len(matrix))))

    def __call__(self, windows: Tensor) -> Tensor:
        """... x columns x C to ... x rows x C. `windows` views whole pixels of a dense map."""
        *shape, length, channels = windows.shape
        strides = tuple(stride // channels for stride in windows.stride()[:-1])
        pixels, indices, offsets, weights = _bags(self, (*shape, length), strides)
        table = windows.as_strided((pixels, channels), (channels, 1))
        sums = F.embedding_bag(indices, table, offsets, mode="sum", per_sample_weights=weights)
        return sums.view(*shape, -1, channels)


@lru_cache(REMEMBERED_BAGS)
def _bags(
    matrix: _Transform, shape: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[int, Tensor, Tensor, Tensor]:
    pixels = 1 + sum((side - 1) * stride for side, stride in zip(shape, strides, strict=True))
    firsts = torch.arange(pixels).as_strided(shape[:-1], strides[:-1]).reshape(-1, 1)
    indices = firsts + matrix.columns * strides[-1]
    offsets = torch.arange(0, indices.numel(), len(matrix.entries))[:, None] + matrix.row_starts
    weights = matrix.entries.repeat(len(firsts))
    return pixels, indices.flatten().int(), offsets.flatten().int(), weights


class _Transforms(NamedTuple):
    """Toom-Cook matrices. The kernel's is for both axes at once."""

    patch: _Transform
    kernel: Tensor
    tile: _Transform
    tile_gradient: _Transform

    @classmethod
    def of(cls, size: int) -> "_Transforms":
        side = TILE + size - 1

        def powers(count: int) -> np.ndarray:  # The last row is the point at infinity.
            return np.vstack([np.vander(_POINTS[: side - 1], count, True), np.eye(count)[-1]])

        return cls(
            _Transform(np.linalg.inv(powers(side)).T),
            torch.from_numpy(np.kron(powers(size), powers(size))).float(),
            _Transform(powers(TILE).T),
            _Transform(powers(TILE)),
        )


_TRANSFORMS = {size: _Transforms.of(size) for size in (3, 5)}
KERNEL_SIZES = tuple(_TRANSFORMS)


def _points(x: Tensor, transform: _Transform, border: int) -> Iterator[Tensor]:
    """Each tile with its `border`, transformed: blocks of rows x columns x side x side x C."""
    right, below = -x.shape[3] % TILE + border, -x.shape[2] % TILE + border
    padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, border, right, border, below)).contiguous()
    side = TILE + 2 * border
    rows, columns = (-(-length // TILE) for length in x.shape[2:])
    for photos in padded.unfold(1, side, TILE).mT.split(max(1, TILES_A_BLOCK // (rows * columns))):
        for band in photos.chunk(-(-rows * columns // TILES_A_BLOCK), 1):
            yield transform(transform(band).flatten(0, 1).unfold(1, side, TILE).mT)


def _convolve(x: Tensor, size: int, products: Callable[[Tensor], Tensor]) -> Tensor:
    transforms, bands = _TRANSFORMS[size], []
    for points in _points(x, transforms.patch, size // 2):
        column = points.view(1, points.shape[:2].numel(), 1, -1).permute(0, 3, 1, 2)
        results = products(column).permute(0, 2, 3, 1).contiguous().view(*points.shape[:-1], -1)
        half = transforms.tile(results.transpose(2, 3))
        bands.append(transforms.tile(half.movedim(3, 1)).flatten(2, 3)[:, :, : x.shape[3]])
    whole = torch.cat(bands) if len(bands) > 1 else bands[0]
    photos = whole.flatten(0, 1).unflatten(0, (len(x), -1))
    return photos[:, : x.shape[2]].contiguous().permute(0, 3, 1, 2)


def _point_weights(weight: Tensor) -> Tensor:
    """The matrix product at each point, as a grouped 1x1 convolution, which runs on oneDNN."""
    taps = weight.permute(2, 3, 0, 1).flatten(0, 1).flatten(1)
    return (_TRANSFORMS[weight.shape[-1]].kernel @ taps).view(-1, weight.shape[1], 1, 1)


def _point_biases(weight: Tensor, bias: Tensor | None) -> Tensor:
    """Points x outputs. Every power of 1 is 1, so that point counts once in each output."""
    side = TILE + weight.shape[-1] - 1
    biases = weight.new_zeros(side, side, len(weight))
    if bias is not None:
        biases[_POINTS.index(1), _POINTS.index(1)] = bias
    return biases.flatten(0, 1)


def packed_winograd(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """`winograd_conv` for fixed weights."""
    biases = _point_biases(weight, bias)
    shape = torch.Size([biases.numel(), weight.shape[1], 1, 1])
    products = PackedKernel(
        partial(_point_weights, weight), shape, biases.flatten(), Geometry(groups=len(biases))
    )
    return partial(_convolve, size=weight.shape[-1], products=products)


def winograd_conv(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.conv2d(x, weight, bias, padding="same")`, in float32."""
    return _Winograd.apply(x, weight, bias)


class _Winograd(torch.autograd.Function):
    """Keeps only its input for backward; autograd would keep a transform four times the size."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        weights, biases = _point_weights(weight), _point_biases(weight, bias)
        products = partial(F.conv2d, weight=weights, bias=biases.flatten(), groups=len(biases))
        return _convolve(x, weight.shape[-1], products)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (grad,) = ctx.saved_tensors, grads
        size = weight.shape[-1]
        transforms = _TRANSFORMS[size]
        by_point = weight.new_zeros(len(transforms.kernel), *weight.shape[:2])
        blocks = _points(grad, transforms.tile_gradient, 0), _points(x, transforms.patch, size // 2)
        for pair in zip(*blocks, strict=True):
            outputs, inputs = (
                points.flatten(2, 3).flatten(0, 1).transpose(0, 1) for points in pair
            )
            by_point.baddbmm_(outputs.mT, inputs)
        return (
            winograd_conv(grad, weight.flip(2, 3).transpose(0, 1), None),
            (by_point.permute(1, 2, 0) @ transforms.kernel).view(weight.shape),
            grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None,
        )
