"""Packed convolutions against torch's own."""

import copy
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from mask2camouflage.modeling.fast.forms import fast_form
from mask2camouflage.modeling.fast.packing import FEWEST_WINOGRAD_CHANNELS as WIDE
from mask2camouflage.ops import packed

x86 = pytest.mark.skipif(not packed.runs_packed(torch.ones(1)), reason="needs oneDNN on x86")
GEOMETRIES = [
    {"kernel_size": 1},
    {"kernel_size": 1, "stride": 2, "bias": False},
    {"kernel_size": 3, "padding": 1},
    {"kernel_size": 3, "padding": 1, "bias": False},
    {"kernel_size": 5, "padding": 2},
    {"kernel_size": 3, "padding": 2},
    {"kernel_size": 3, "padding": 1, "stride": (2, 1)},
    {"kernel_size": 3, "padding": 2, "dilation": 2},
    {"kernel_size": (3, 1), "padding": 1},
    {"kernel_size": 3, "padding": 1, "groups": 2},
    {"kernel_size": 3, "padding": 1, "groups": WIDE},
    {"kernel_size": 3, "padding": "same"},
    {"kernel_size": 3, "padding": 1, "padding_mode": "replicate"},
]


def maps(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


def forms(*arguments, **options):
    plain = nn.Sequential(nn.Conv2d(*arguments, **options))
    return plain, fast_form(copy.deepcopy(plain))


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_any_convolution_keeps_its_outputs(geometry):
    plain, fast = forms(WIDE, 2 * WIDE, **geometry)

    @given(st.integers(0, 2), st.integers(1, 11), st.integers(1, 11))
    def check(batch, height, width):
        x = maps(batch, WIDE, height, width)
        assert_close(fast(x), plain(x), atol=1e-4, rtol=0)

    check()


def test_it_serves_wherever_a_convolution_does():
    plain, fast = forms(WIDE, WIDE, 3, padding=1)
    x = maps(1, WIDE, 6, 7)
    expected = fast(x)
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert torch.equal(twin(x), expected)
    assert_close(fast(x[0]), plain(x[0]))
    with torch.autocast("cpu", torch.bfloat16):
        assert fast(x).dtype == torch.bfloat16
    x.requires_grad_()
    assert_close(*(torch.autograd.grad(form(x).sum(), x) for form in (fast, plain)))


def test_a_1x1_keeps_the_memory_format_that_it_is_given():
    _, fast = forms(WIDE, WIDE, 1)
    assert fast(torch.randn(2, WIDE, 3, 4)).is_contiguous()


@x86
def test_weights_are_packed_once_and_never_converted_again(capfd):
    _, fast = forms(256, 1024, 1)
    inputs = [maps(1, 256, *size) for size in ((7, 9), (13, 18), (26, 36), (32, 32))]
    for x in inputs:
        fast(x)
    with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
        for x in inputs:
            fast(x)
    log = capfd.readouterr().out
    assert log.count("exec,cpu,convolution") == len(inputs) and "reorder" not in log
    assert len(fast[0]._packed.packed) < len(inputs)
