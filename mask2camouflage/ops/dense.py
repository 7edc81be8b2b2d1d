"""Linear layers and attention on the quickest library that the device has."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# With fewer rows or tokens than this, a tuned form's overhead outweighs its gain.
FEWEST_ROWS = 128


def eager_cpu(x: Tensor) -> bool:
    """Whether CPU-tuned forms apply. Compilers and exporters get the plain operator."""
    return x.device.type == "cpu" and not torch.compiler.is_compiling()


def computes_bfloat16(device: torch.device) -> bool:
    """Whether it is a CPU with bfloat16 of its own. Emulated, that is far slower than float32."""
    return (
        device.type == "cpu"
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # Not if oneDNN is held to AVX2.
    )


def has_x86_kernels() -> bool:
    """Whether oneDNN is there, on a CPU for which it has packed and 8-bit kernels."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and torch.backends.mkldnn.is_available()


def _onednn_float32(x: Tensor) -> bool:
    return (
        eager_cpu(x)
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.mkldnn.is_available()
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. As a 1x1 convolution it runs on oneDNN, twice as fast as MKL on AMD CPUs."""
    if not _onednn_float32(x) or x.numel() < FEWEST_ROWS * x.shape[-1]:
        return F.linear(x, weight, bias)
    column = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    out = torch.mkldnn_convolution(
        column, weight[:, :, None, None], bias, (0, 0), (1, 1), (1, 1), 1
    )
    return out.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def self_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Scaled dot-product attention over many tokens; all are B x heads x T x C.

    On the CPU, one head at a time stays in cache and uses oneDNN, which the fused kernel does not.
    """
    if not eager_cpu(q) or q.shape[2] < FEWEST_ROWS:
        return F.scaled_dot_product_attention(q, k, v)
    if k.dtype == torch.bfloat16:
        # The logits are rounded before the softmax, which ignores the part that all keys share.
        k = k - k.mean(2, keepdim=True)
    heads = zip(
        (q * q.shape[-1] ** -0.5).flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), strict=True
    )
    outputs = [linear(linear(q, k).softmax(-1), v.T) for q, k, v in heads]
    return torch.stack(outputs).view(q.shape)
