"""Deformable sampling as one fused Triton kernel each way. See `deformable.py` for the shapes."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..errors import InputError

ROWS = 32  # A program handles this many (photo, query, head) rows.


@triton.jit
def sampling_kernel(
    value: tl.tensor,
    levels: tl.tensor,
    locations: tl.tensor,
    weights: tl.tensor,
    result: tl.tensor,
    grad_value: tl.tensor,
    grad_locations: tl.tensor,
    grad_weights: tl.tensor,
    row_count: tl.tensor,
    queries: tl.tensor,
    pixels: tl.tensor,
    heads: tl.constexpr,
    depth: tl.constexpr,
    level_count: tl.constexpr,
    points: tl.constexpr,
    block_rows: tl.constexpr,
    block_depth: tl.constexpr,
    backward: tl.constexpr,
) -> None:
    """Forward, it writes `result`. Backward, `result` is its gradient, and it writes the others.

    Both ways visit the same corners, so they share one kernel. All sums are float32.
    """
    row = tl.program_id(0).to(tl.int64) * block_rows + tl.arange(0, block_rows)
    live = row < row_count
    channel = tl.arange(0, block_depth)[None, :]
    cells = live[:, None] & (channel < depth)
    first = (row // (queries * heads) * pixels * heads + row % heads) * depth
    if backward:
        total = tl.load(result + row[:, None] * depth + channel, cells, 0).to(tl.float32)
    else:
        total = tl.zeros((block_rows, block_depth), tl.float32)

    for level in range(level_count):
        height = tl.load(levels + 3 * level)
        width = tl.load(levels + 3 * level + 1)
        start = tl.load(levels + 3 * level + 2)
        for point in range(points):
            sample = (row * level_count + level) * points + point
            x = tl.load(locations + 2 * sample, live, 0).to(tl.float32) * width - 0.5
            y = tl.load(locations + 2 * sample + 1, live, 0).to(tl.float32) * height - 0.5
            weight = tl.load(weights + sample, live, 0).to(tl.float32)
            left, top = tl.floor(x), tl.floor(y)
            by_weight = tl.zeros((block_rows,), tl.float32)
            by_x = tl.zeros((block_rows,), tl.float32)
            by_y = tl.zeros((block_rows,), tl.float32)
            for corner in tl.static_range(4):
                across, down = corner % 2, corner // 2
                column, line = left + across, top + down
                # Compared as floats, so a NaN or a huge location is simply outside.
                inside = (column >= 0) & (column < width) & (line >= 0) & (line < height)
                pixel = tl.where(inside, line, 0).to(tl.int64) * width + tl.where(
                    inside, column, 0
                ).to(tl.int64)
                address = (first + (start + pixel) * heads * depth)[:, None] + channel
                present = cells & inside[:, None]
                values = tl.load(value + address, present, 0).to(tl.float32)
                share_x, share_y = 1 - tl.abs(x - column), 1 - tl.abs(y - line)
                share = (weight * share_x * share_y)[:, None]
                if backward:
                    tl.atomic_add(grad_value + address, total * share, present, sem="relaxed")
                    effect = tl.sum(values * total, 1)
                    by_weight += effect * share_x * share_y
                    by_x += effect * share_y * (2 * across - 1)
                    by_y += effect * share_x * (2 * down - 1)
                else:
                    total += values * share
            if backward:
                tl.store(grad_weights + sample, by_weight, live)
                tl.store(grad_locations + 2 * sample, by_x * weight * width, live)
                tl.store(grad_locations + 2 * sample + 1, by_y * weight * height, live)
    if not backward:
        tl.store(result + row[:, None] * depth + channel, total, cells)


def _launch(inputs: tuple[Tensor, ...], result: Tensor, grads: tuple[Tensor, ...]) -> None:
    value, _, _, weights = inputs
    if not (value.is_cuda or triton.knobs.runtime.interpret):
        raise InputError('the "triton" deformable op needs a GPU; on a CPU choose "portable"')
    batch, queries, heads, level_count, points = weights.shape
    rows, depth = batch * queries * heads, value.shape[-1]
    with torch.cuda.device_of(value):
        sampling_kernel[(triton.cdiv(rows, ROWS),)](
            *(tensor.contiguous() for tensor in inputs),
            result,
            *(grads or (result,) * 3),
            *(rows, queries, value.shape[1]),
            *(heads, depth, level_count, points, ROWS, triton.next_power_of_2(depth), bool(grads)),
        )


# As custom operators, torch.compile takes both without a graph break.
@torch.library.custom_op("mask2camouflage::fused_sampling", mutates_args=())
def fused_sampling(value: Tensor, levels: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    result = _empty_result(value, levels, locations, weights)
    _launch((value, levels, locations, weights), result, ())
    return result


@torch.library.custom_op("mask2camouflage::fused_sampling_backward", mutates_args=())
def fused_backward(
    value: Tensor, levels: Tensor, locations: Tensor, weights: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    grads = _zero_grads(value, levels, locations, weights, grad)
    _launch((value, levels, locations, weights), grad.contiguous(), grads)
    return grads


def _empty_result(value: Tensor, levels: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    return value.new_empty(*weights.shape[:2], value.shape[2] * value.shape[3])


def _zero_grads(
    value: Tensor, levels: Tensor, locations: Tensor, weights: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    a, b, c = (x.new_zeros(x.shape, dtype=torch.float32) for x in (value, locations, weights))
    return a, b, c


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    value, locations, weights = fused_backward(*ctx.saved_tensors, grad)
    return value, None, locations, weights


fused_sampling.register_fake(_empty_result)
fused_backward.register_fake(_zero_grads)
fused_sampling.register_autograd(_backward, setup_context=_save)
