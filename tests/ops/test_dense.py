import torch
import torch.nn.functional as F

from mask2camouflage.ops.dense import self_attention


def test_attention_in_bfloat16_survives_keys_with_a_large_common_part():
    q, k, v = torch.randn(3, 1, 2, 200, 16)
    q, k, v = (x.bfloat16() for x in (q, k + 50, v))
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double())
    assert (self_attention(q, k, v) - expected).abs().mean() < 0.01 * expected.abs().mean()
