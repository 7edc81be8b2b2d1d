"""A 5x5 convolution by Winograd's F(4, 5): 4 products an output pixel in place of 25."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

TILE, KERNEL, PATCH = 4, 5, 8
TILES_A_BLOCK = 224  # Keeps a block's transforms in cache.


def _transforms() -> tuple[Tensor, Tensor, Tensor]:
    """Toom-Cook matrices for the input, kernel and output, as Kronecker squares for 2D."""
    points = np.array([0, 1, -1, 2, -2, 0.5, -0.5])

    def powers(count: int) -> np.ndarray:  # The last row is the point at infinity.
        return np.vstack([points[:, None] ** np.arange(count), np.eye(count)[-1]])

    def square(matrix: np.ndarray) -> Tensor:
        return torch.from_numpy(np.kron(matrix, matrix)).float()

    return square(np.linalg.inv(powers(PATCH)).T), square(powers(KERNEL)), square(powers(TILE).T)


_INPUT, _KERNEL, _OUTPUT = _transforms()


def transform_kernel(weight: Tensor) -> Tensor:
    """Outputs x inputs x 5 x 5 to 64 x outputs x inputs."""
    taps = weight.permute(2, 3, 0, 1).reshape(KERNEL**2, -1)
    return (_KERNEL.to(weight) @ taps).view(PATCH**2, *weight.shape[:2])


def winograd_conv(x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """`F.conv2d(x, weight, bias, padding=2)`, given `transform_kernel(weight)`. Float32 only."""
    return _Winograd.apply(x, kernel, bias)


def _tiled(x: Tensor, border: int) -> Tensor:
    """B x H x W x C, padded to whole tiles plus `border`."""
    right, below = -x.shape[3] % TILE + border, -x.shape[2] % TILE + border
    return F.pad(x.permute(0, 2, 3, 1), (0, 0, border, right, border, below))


def _patches(padded: Tensor, size: int) -> Iterator[Tensor]:
    """Views of rows x columns x size x size x C, a block of tile rows at a time."""
    for photo in padded:
        tiles = photo.unfold(0, size, TILE).unfold(1, size, TILE).permute(0, 1, 3, 4, 2)
        yield from tiles.split(max(1, TILES_A_BLOCK // tiles.shape[1]))


def _mix(matrix: Tensor, patches: Tensor) -> Tensor:
    """Tiles x points x C."""
    flat = patches.reshape(-1, matrix.shape[1], patches.shape[-1])
    return torch.bmm(matrix.to(flat).expand(len(flat), -1, -1), flat)


def _products(points: Tensor, kernel: Tensor) -> Tensor:
    """A matrix product at each of the 64 points: as a grouped convolution, it runs on oneDNN."""
    column = points.view(1, len(points), 1, -1).permute(0, 3, 1, 2)
    out = F.conv2d(column, kernel.flatten(0, 1)[:, :, None, None], groups=len(kernel))
    return out.permute(0, 2, 3, 1).reshape(len(points), len(kernel), -1)


class _Winograd(torch.autograd.Function):
    """Keeps only its input for backward; autograd would keep a transform four times the size."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, kernel)
        padded = _tiled(x, 2)
        out = x.new_empty(len(x), padded.shape[1] - 4, padded.shape[2] - 4, len(bias))
        for patches, tiles in zip(_patches(padded, PATCH), _patches(out, TILE), strict=True):
            result = _mix(_OUTPUT, _products(_mix(_INPUT, patches), kernel))
            torch.add(result.view(tiles.shape), bias, out=tiles)
        return out[:, : x.shape[2], : x.shape[3]].permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, kernel = ctx.saved_tensors
        padded = _tiled(x, 2)
        grad_padded, grad_kernel = torch.zeros_like(padded), torch.zeros_like(kernel)
        transposed = kernel.mT.contiguous()
        blocks = (
            _patches(padded, PATCH),
            _patches(grad_padded, PATCH),
            _patches(_tiled(grads[0], 0), TILE),
        )
        for patches, grad_patches, grad_tiles in zip(*blocks, strict=True):
            grad_products = _mix(_OUTPUT.T, grad_tiles)
            points = _mix(_INPUT, patches).transpose(0, 1)
            grad_kernel.baddbmm_(grad_products.permute(1, 2, 0), points)
            spread = _mix(_INPUT.T, _products(grad_products, transposed)).view(grad_patches.shape)
            # Patches overlap their neighbours, but no quarter overlaps the same quarter of another.
            for rows in (slice(TILE), slice(TILE, None)):
                for columns in (slice(TILE), slice(TILE, None)):
                    grad_patches[:, :, rows, columns].add_(spread[:, :, rows, columns])
        grad_x = grad_padded[:, 2 : 2 + x.shape[2], 2 : 2 + x.shape[3]].permute(0, 3, 1, 2)
        return grad_x, grad_kernel, grads[0].sum((0, 2, 3))
