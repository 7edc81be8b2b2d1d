"""Multi-scale deformable sampling (Deformable DETR, Zhu et al. 2021).

B photos, T pixels of all levels, Q queries, M heads, D channels a head, L levels, P points.
"""

import logging
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError, installed, require

Shapes = Sequence[tuple[int, int]]

_MODULES = {
    "auto": None,
    "portable": None,
    "triton": "triton",
    "compiled": "MultiScaleDeformableAttention",
}


def check_backend(backend: str) -> None:
    """A chosen op that is missing is an error, never a slow path."""
    if backend not in _MODULES:
        raise InputError(f"unknown deformable op {backend!r}; choose from {', '.join(_MODULES)}")
    if module := _MODULES[backend]:
        require(module, f"the {backend!r} deformable op")


@torch.compiler.assume_constant_result
def automatic_backend(device: torch.device, dtype: torch.dtype) -> str:
    """The Triton kernel sums in float32, and its gradients in no fixed order."""
    suits = device.type == "cuda" and dtype != torch.float64
    free = not torch.are_deterministic_algorithms_enabled()
    return (
        "triton" if suits and free and installed("triton") and triton_works(device) else "portable"
    )


@cache
def triton_works(device: torch.device) -> bool:
    """By trial. PyTorch brings Triton along, but not the C compiler and headers that it needs."""
    try:
        from .deformable_triton import fused_backward, fused_sampling

        shapes, samples = [(2, 3), (3, 2)], (1, 3, 2, 2, 2)
        value, locations, weights = (
            torch.arange(torch.Size(shape).numel(), device=device).sin().abs().view(shape)
            for shape in ((1, 12, 2, 4), (*samples, 2), samples)
        )
        inputs = level_table(shapes, device), locations, weights
        expected = _embedding_bag(value, shapes, *inputs)
        torch.testing.assert_close(fused_sampling(value, *inputs), expected, atol=1e-4, rtol=0)
        # Sampling is linear in the values, so their gradient gives the sum back.
        gradient = fused_backward(value, *inputs, torch.ones_like(expected))[0]
        torch.testing.assert_close((gradient * value).sum(), expected.sum(), atol=1e-3, rtol=0)
    except Exception as error:  # Compilers, drivers and Triton share no base class.
        logging.getLogger(__name__).warning(
            "Triton does not work on %s (%s: %s), so the slower portable deformable op is used",
            *(device, type(error).__name__, str(error).strip().partition("\n")[0]),
        )
        return False
    return True


def deformable_attention(
    value: Tensor,
    shapes: Shapes,
    locations: Tensor,
    weights: Tensor,
    backend: str = "portable",
    levels: Tensor | None = None,
) -> Tensor:
    """Weighted sums of bilinear samples, zero outside the maps: B x Q x MD.

    value: B x T x M x D. shapes: each level's height and width.
    locations: B x Q x M x L x P x 2, as (x, y) with a map spanning [0, 1].
    weights: B x Q x M x L x P. levels: `level_table(shapes)`, if several calls share one.
    """
    levels = level_table(shapes, value.device) if levels is None else levels
    if backend == "auto":
        exporting = torch.compiler.is_exporting()
        backend = "portable" if exporting else automatic_backend(value.device, value.dtype)
    if backend == "triton":
        from .deformable_triton import fused_sampling

        return fused_sampling(value, levels, locations, weights)
    sample = {"portable": _embedding_bag, "compiled": _compiled}[backend]
    if torch.compiler.is_exporting():
        sample = _grid_sample
    with torch.autocast(value.device.type, enabled=False):
        dtype = torch.promote_types(value.dtype, torch.float32)
        sampled = sample(value.to(dtype), shapes, levels, locations.to(dtype), weights.to(dtype))
    return sampled.to(value.dtype)


def level_table(shapes: Shapes, device: torch.device) -> Tensor:
    """L x 3: each level's height, width and first pixel.

    It is filled in on the device: a copy from the host would stall a GPU, and break a CUDA graph.
    """
    starts = accumulate((height * width for height, width in shapes), initial=0)
    numbers = [x for shape, start in zip(shapes, starts, strict=False) for x in (*shape, start)]
    cells = [torch.full((), x, dtype=torch.int64, device=device) for x in numbers]
    return torch.stack(cells).view(-1, 3)


def _embedding_bag(
    value: Tensor, shapes: Shapes, levels: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    """All corners of a head's samples are one bag of rows from a table with a border of zeros."""
    batch, _, heads, depth = value.shape
    queries, points = weights.shape[1], weights.shape[-1]
    maps = value.transpose(1, 2).split([height * width for height, width in shapes], 2)
    # Points are clamped to [-1, size], so their corners reach from -1 to size + 1.
    bordered = [
        F.pad(level.unflatten(2, shape), (0, 0, 1, 2, 1, 2)).flatten(2, 3)
        for level, shape in zip(maps, shapes, strict=True)
    ]
    table = torch.cat(bordered, 2)
    areas = (levels[:, :2] + 3).prod(1)
    starts = areas.cumsum(0) - areas
    layout = torch.stack([levels[:, 0], levels[:, 1], starts])
    rows, columns, start = layout.int().repeat_interleave(points, 1)
    pitch = columns + 3

    def cell_and_fraction(coordinate: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        pixels = coordinate.flatten(3) * size + 0.5
        pixels = pixels.clamp(torch.zeros_like(size), size + 1)
        cell = pixels.detach().floor().nan_to_num_()  # A NaN must reach the loss, not the index.
        return cell.int(), pixels - cell

    column, right = cell_and_fraction(locations[..., 0], columns.to(value.dtype))
    row, below = cell_and_fraction(locations[..., 1], rows.to(value.dtype))
    tables = torch.arange(batch * heads, device=value.device, dtype=torch.int32) * table.shape[2]
    corner = row * pitch + column + (start + tables.view(batch, 1, heads, 1))
    lower = weights.flatten(3) * below
    upper = weights.flatten(3) - lower
    upper_right, lower_right = upper * right, lower * right
    shares = torch.cat([upper - upper_right, upper_right, lower - lower_right, lower_right], -1)
    corners = torch.cat([corner, corner + 1, corner + pitch, corner + (pitch + 1)], -1)
    sums = F.embedding_bag(
        corners.flatten(0, 2),
        table.view(-1, depth),
        mode="sum",
        per_sample_weights=shares.flatten(0, 2),
    )
    return sums.view(batch, queries, heads * depth)


def _grid_sample(
    value: Tensor, shapes: Shapes, levels: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    """For export: ONNX has GridSample, but turns an embedding bag into a loop."""
    maps = value.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in shapes], 2)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1).unbind(2)
    samples = [
        F.grid_sample(level.unflatten(2, shape), grid, align_corners=False)
        for level, shape, grid in zip(maps, shapes, grids, strict=True)
    ]
    shares = weights.transpose(1, 2).flatten(0, 1).flatten(2)[:, None]
    sums = (torch.cat(samples, -1) * shares).sum(-1)
    return sums.unflatten(0, (-1, value.shape[2])).flatten(1, 2).transpose(1, 2)


def _compiled(
    value: Tensor, shapes: Shapes, levels: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    tensors = (value, levels[:, :2], levels[:, 2], locations, weights)
    return _CompiledOp.apply(*(tensor.contiguous() for tensor in tensors))


class _CompiledOp(torch.autograd.Function):
    """Mask2Former's CUDA extension. The batch is its `im2col_step`, which so always divides it."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        import MultiScaleDeformableAttention as extension

        ctx.save_for_backward(*tensors)
        return extension.ms_deform_attn_forward(*tensors, len(tensors[0]))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        import MultiScaleDeformableAttention as extension

        value, locations, weights = extension.ms_deform_attn_backward(
            *ctx.saved_tensors, grads[0].contiguous(), len(grads[0])
        )
        return value, None, None, locations, weights
