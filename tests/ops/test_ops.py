"""Each kernel against the plain torch expression that it stands for."""

import os
import sys
import types
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st
from support import (
    ROOT,
    run_python,
)
from torch.testing import assert_close

from mask2camouflage import InputError
from mask2camouflage.ops import deformable
from mask2camouflage.ops.convolution import Kernel, compose, convolve_narrow
from mask2camouflage.ops.deformable import (
    automatic_backend,
    check_backend,
    deformable_attention,
    triton_works,
)
from mask2camouflage.ops.dense import linear, self_attention
from mask2camouflage.ops.pooling import max_plus_mean_pool
from mask2camouflage.ops.winograd import KERNEL_SIZES, winograd_conv

sides = st.integers(1, 14)
level_shapes = st.lists(st.tuples(sides, sides), min_size=1, max_size=3)


def oracle(value, shapes, locations, weights):
    batch, queries, heads = weights.shape[:3]
    total, start = 0, 0
    for level, (height, width) in enumerate(shapes):
        maps = (
            value[:, start : start + height * width]
            .permute(0, 2, 3, 1)
            .reshape(batch * heads, -1, height, width)
        )
        grid = locations[:, :, :, level].transpose(1, 2).flatten(0, 1) * 2 - 1
        samples = F.grid_sample(maps, grid, align_corners=False).unflatten(0, (batch, heads))
        total = total + torch.einsum("bmdqp,bqmp->bqmd", samples, weights[:, :, :, level])
        start += height * width
    return total.reshape(batch, queries, -1)


def sampling_inputs(shapes, batch=2, device="cpu"):
    value = torch.randn(batch, sum(h * w for h, w in shapes), 2, 6, device=device)
    locations = torch.rand(batch, 9, 2, len(shapes), 3, 2, device=device) * 2 - 0.5
    return value, locations, torch.rand(locations.shape[:-1], device=device)


def assert_same_with_gradients(ours, plain, inputs, tolerance=1e-4):
    results = []
    for function in (ours, plain):
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        output = function(*leaves).float()
        probe = torch.linspace(-3, 3, output.numel(), device=output.device).sin().view(output.shape)
        results.append([output, *torch.autograd.grad(output, leaves, probe)])
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, rtol=0, atol=tolerance * max(1, expected.abs().max().item()))


def check_sampling(backend, shapes, dtype=torch.float32, device="cpu", batch=2):
    value, locations, weights = sampling_inputs(shapes, batch, device)
    assert_same_with_gradients(
        lambda v, xy, w: deformable_attention(v, shapes, xy, w, backend),
        lambda v, xy, w: oracle(v.float(), shapes, xy, w.float()),
        (value.to(dtype), locations, weights.to(dtype)),
        1e-4 if dtype == torch.float32 else 2e-2,
    )


@given(level_shapes, st.sampled_from([torch.float32, torch.float16, torch.bfloat16]))
def test_portable_sampling_is_grid_sample(shapes, dtype):
    check_sampling("portable", shapes, dtype)


def test_wild_locations_give_zero_or_nan_but_never_a_bad_index():
    value, locations, weights = sampling_inputs([(3, 4)])
    assert not deformable_attention(value, [(3, 4)], locations + 1e12, weights).any()
    assert deformable_attention(value, [(3, 4)], locations * torch.nan, weights).isnan().all()


def check_triton(device):
    assert triton_works(torch.device(device))
    torch.manual_seed(0)
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        check_sampling("triton", [(1, 1), (5, 3)], dtype, device)


def test_triton_kernel_in_the_interpreter():
    pytest.importorskip("triton")
    code = "import test_ops; test_ops.check_triton('cpu')"
    paths = os.pathsep.join(map(str, (Path(__file__).parent, ROOT / "tests", ROOT)))
    run_python("-c", code, env=os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": paths})


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_sampling_on_a_gpu():
    check_sampling("portable", [(7, 9), (4, 5)], device="cuda")
    check_triton("cuda")


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("backward", [False, True])
def test_triton_kernel_compiles_for_cuda(dtype, backward, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from mask2camouflage.ops.deformable_triton import ROWS, sampling_kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    names = sampling_kernel.arg_names
    kinds = [
        f"*{dtype}",
        "*i64",
        "*fp32",
        f"*{dtype}",
        f"*{dtype}",
        *["*fp32"] * 3,
        *["i32"] * 3,
        *["constexpr"] * 7,
    ]
    constants = dict(zip(names[-7:], (8, 32, 3, 4, ROWS, 32, backward), strict=True))
    source = triton.compiler.ASTSource(
        sampling_kernel, dict(zip(names, kinds, strict=True)), constants
    )
    compiled = triton.compile(source, GPUTarget("cuda", 80, 32))
    assert compiled.asm["cubin"]
    assert ("atom." in compiled.asm["ptx"] or "red.global" in compiled.asm["ptx"]) == backward


def test_auto_is_triton_only_on_a_gpu_where_it_works(monkeypatch):
    gpu, cpu = torch.device("cuda"), torch.device("cpu")
    monkeypatch.setattr(deformable, "installed", lambda name: True)
    monkeypatch.setattr(deformable, "triton_works", lambda device: True)
    assert automatic_backend(gpu, torch.float16) == "triton"
    assert automatic_backend(gpu, torch.float64) == "portable"
    assert automatic_backend(cpu, torch.float32) == "portable"
    with mock.patch("torch.are_deterministic_algorithms_enabled", return_value=True):
        assert automatic_backend(gpu, torch.float16) == "portable"
    monkeypatch.setattr(deformable, "triton_works", lambda device: False)
    assert automatic_backend(gpu, torch.float16) == "portable"
    check_sampling("auto", [(2, 3)])


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        (mock.Mock(side_effect=RuntimeError("Failed to find C compiler")), "C compiler"),
        (lambda inputs, result, grads: result.zero_(), "not close"),
    ],
)
def test_a_triton_that_cannot_compile_or_is_wrong_is_passed_over(launch, cause, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr("mask2camouflage.ops.deformable_triton._launch", launch)
    with mock.patch("logging.Logger.warning") as warning:
        assert not triton_works.__wrapped__(torch.device("cpu"))
    assert cause in warning.call_args.args[-1]


def test_triton_on_a_cpu_is_an_error():
    pytest.importorskip("triton")
    with pytest.raises(InputError, match="needs a GPU"):
        check_sampling("triton", [(2, 2)])


@pytest.mark.parametrize("batch", [1, 3, 130])
def test_compiled_extension_is_called_as_it_demands(batch):
    def forward(value, shapes, starts, locations, weights, step):
        assert all(x.is_contiguous() for x in (value, shapes, starts, locations, weights))
        assert {value.dtype, locations.dtype, weights.dtype} == {torch.float32}
        assert shapes.dtype == starts.dtype == torch.int64 and starts.tolist() == [0, 6]
        assert len(value) % min(len(value), step) == 0
        return oracle(value, shapes.tolist(), locations, weights)

    @torch.enable_grad()
    def backward(value, shapes, starts, locations, weights, grad, step):
        assert grad.is_contiguous()
        value, locations, weights = leaves = [
            x.detach().requires_grad_() for x in (value, locations, weights)
        ]
        return torch.autograd.grad(
            forward(value, shapes, starts, locations, weights, step), leaves, grad
        )

    extension = types.ModuleType("MultiScaleDeformableAttention")
    extension.ms_deform_attn_forward, extension.ms_deform_attn_backward = forward, backward
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, extension.__name__, extension)
        check_backend("compiled")
        check_sampling("compiled", [(2, 3), (4, 4)], torch.float16, batch=batch)


@pytest.mark.parametrize(
    ("op", "message"), [("compiled", "compile Mask2Former"), ("cuda", "unknown")]
)
def test_a_missing_op_is_an_error(op, message):
    with pytest.raises(InputError, match=message):
        check_backend(op)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 3), st.sampled_from(KERNEL_SIZES))
@example(67, 70, 2, 5)  # Two blocks a photo.
def test_winograd_is_a_convolution(height, width, batch, size):
    assert_same_with_gradients(
        winograd_conv,
        lambda x, weight, bias: F.conv2d(x, weight, bias, padding="same"),
        (torch.randn(batch, 3, height, width), torch.randn(4, 3, size, size), torch.randn(4)),
    )


@given(sides, sides, st.sampled_from([1, 3, 7]))
def test_narrow_convolution(height, width, size):
    assert_same_with_gradients(
        lambda x, *kernel: convolve_narrow(x, Kernel(*kernel), size // 2),
        lambda x, *kernel: F.conv2d(x, *kernel, padding=size // 2),
        (torch.randn(2, 5, height, width), torch.randn(3, 5, size, size), torch.randn(3)),
    )


def test_composed_kernel_is_exact_inside():
    first, second = (
        Kernel(torch.randn(4, 3, 5, 5), torch.randn(4)),
        Kernel(torch.randn(2, 4, 3, 3), torch.randn(2)),
    )
    x = torch.randn(1, 3, 9, 8)
    expected = F.conv2d(F.conv2d(x, *first, padding=2), *second, padding=1)
    assert_close(
        F.conv2d(x, *compose(second, first), padding=3)[..., 1:-1, 1:-1],
        expected[..., 1:-1, 1:-1],
        atol=1e-3,
        rtol=0,
    )


@given(sides, sides, st.booleans())
def test_pooling_is_adaptive_pooling(height, width, exporting):
    x = torch.randn(2, 3, (3 * height + 1) // 2, (3 * width + 1) // 2)
    with mock.patch("torch.compiler.is_exporting", return_value=exporting):
        assert_same_with_gradients(
            lambda x: max_plus_mean_pool(x, (height, width)),
            lambda x: (
                F.adaptive_max_pool2d(x, (height, width))
                + F.adaptive_avg_pool2d(x, (height, width))
            ),
            [x],
        )


@pytest.mark.parametrize("tokens", [5, 200])
def test_dense_kernels(tokens):
    assert_same_with_gradients(
        linear, F.linear, (torch.randn(2, tokens, 7), torch.randn(4, 7), torch.randn(4))
    )
    assert_same_with_gradients(
        self_attention, F.scaled_dot_product_attention, torch.randn(3, 2, 3, tokens, 8)
    )
