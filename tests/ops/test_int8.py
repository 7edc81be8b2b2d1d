import copy
import os
import pickle
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mask2camouflage.ops import int8
from mask2camouflage.ops.dense import computes_bfloat16
from mask2camouflage.ops.int8 import NormalInt8Linear, RowInt8Linear, computes_int8

pytestmark = pytest.mark.skipif(not computes_int8(torch.device("cpu")), reason="needs an x86 CPU")


def error(found, expected):
    return ((found.float() - expected).norm() / expected.norm()).item()


@given(st.integers(16, 200), st.integers(16, 70), st.integers(2, 150), st.booleans(), st.booleans())
def test_normal_inputs_pass_within_three_percent(inputs, outputs, rows, gelu, half):
    weight, bias, x = (
        torch.randn(outputs, inputs),
        torch.randn(outputs),
        torch.randn(2, rows, inputs),
    )
    weight[0], half = 0, half and computes_bfloat16(x.device)
    expected = F.linear(x, weight, bias)
    with torch.autocast("cpu", enabled=half):
        found = NormalInt8Linear(weight, bias, gelu)(x)
    assert found.dtype == (torch.bfloat16 if half else torch.float32)
    assert error(found, F.gelu(expected) if gelu else expected) < 0.03


def test_a_huge_or_constant_row_spoils_no_other():
    weight, bias, x = torch.randn(32, 64), torch.randn(32), F.gelu(torch.randn(6, 64))
    x[0] *= 1e4
    x[1], x[2], x[3] = 0, 5, x[3] + 3
    found, expected = RowInt8Linear(weight, bias)(x), F.linear(x, weight, bias)
    assert max(map(error, found, expected)) < 0.03


@pytest.mark.parametrize("kind", [NormalInt8Linear, RowInt8Linear])
def test_onednn_gives_the_plain_product_even_at_the_largest_values(kind, monkeypatch):
    """Where sums are 16 bits wide, larger weights would saturate them."""
    layer, x = kind(torch.ones(16, 64), torch.zeros(16)), torch.full((40, 64), 4.2)
    x[:, 0] = -1
    found = layer(x)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert twin(x).equal(found)
    monkeypatch.setattr(int8, "eager_cpu", lambda _: False)
    assert_close(found, layer(x), rtol=1e-4, atol=1e-3)


def test_a_cpu_without_vnni_gets_narrower_weights():
    code = "from mask2camouflage.ops.int8 import largest_weight as f; print(f())"
    held = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=held, text=True) == "63\n"
