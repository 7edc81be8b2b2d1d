"""The class reader against its definition."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from mask2camouflage.modeling.mask2camouflage.class_reader import GAIN, ClassReader


@pytest.mark.parametrize("layers", [(), (3,)])
def test_it_reads_inside_each_mask_and_keeps_what_is_an_object(layers):
    features, reader = torch.randn(2, 5, 4, 4), ClassReader(5, 3)
    outputs = {
        "class_logits": torch.randn(*layers, 2, 6, 4),
        "mask_logits": torch.full((*layers, 2, 6, 4, 4), -50.0),
    }
    outputs["mask_logits"][..., 1, 2, :2, 1:] = 50
    before = outputs["class_logits"].softmax(-1)
    assert_close(reader(outputs, features)["class_logits"].softmax(-1), before)

    torch.nn.init.normal_(reader.weight, std=0.1)
    after = reader(outputs, features)["class_logits"].softmax(-1)
    assert_close(after[..., -1], before[..., -1])
    seen = torch.cat([features[1, :, :2, 1:].mean((1, 2)), features[1].mean((1, 2))])
    odds = before[..., 1, 2, :-1] * (GAIN * reader.weight @ F.layer_norm(seen, (10,))).exp()
    assert_close(F.normalize(after[..., 1, 2, :-1], 1, -1), F.normalize(odds, 1, -1))
