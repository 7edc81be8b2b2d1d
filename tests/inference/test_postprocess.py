"""From logits to masks."""

import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mask2camouflage.inference.parts import split_distant_parts
from mask2camouflage.inference.postprocess import Postprocessor


@given(st.integers(1, 1500), st.integers(1, 1500))
def test_masks_are_the_two_resizes_of_the_logits_at_any_size(height, width):
    logits = torch.randn(3, 8, 8) * 4
    outputs = {"class_logits": torch.tensor([[9.0, 0], [1, 0], [-1, 0]]), "mask_logits": logits}
    found = Postprocessor(10, False, False)(outputs, (32, 32), (30, 21), (height, width), 0)
    cropped = F.interpolate(logits[None], (32, 32), mode="bilinear")[..., :30, :21]
    expected = F.interpolate(cropped, (height, width), mode="bilinear")[0] > 0
    expected = expected[expected.flatten(1).any(1)]
    assert (
        found.masks.shape == expected.shape
        and (found.masks != expected).sum() <= 1e-4 * expected.numel()
    )


def test_a_24_megapixel_photo_makes_no_float_mask_at_full_size():
    outputs = {"class_logits": torch.zeros(3, 2), "mask_logits": torch.randn(3, 8, 8)}
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        found = Postprocessor(10, False, False)(outputs, (32, 32), (32, 32), (4000, 6000), 0)
    large = sorted(
        e.self_cpu_memory_usage for e in profile.events() if e.self_cpu_memory_usage > 20e6
    )
    assert large == [found.masks.numel(), 4 * found.foreground.numel()]


def test_distant_animals_in_one_query_come_back_as_two():
    logits = torch.full((1, 32, 32), -9.0)
    logits[0, :8, :8] = logits[0, 24:, 26:] = 9
    outputs = {"class_logits": torch.tensor([[3.0, 0]]), "mask_logits": logits}
    found = Postprocessor(10, False, True, True)(outputs, (32, 32), (32, 32), (32, 32), 0.3)
    assert sorted(found.boxes.tolist()) == [[0, 0, 8, 8], [26, 24, 32, 32]]


def test_one_object_is_not_shown_twice():
    logits = torch.full((3, 8, 8), -9.0)
    logits[0, :4, :4] = logits[1, :4, :3] = logits[2, 5:, 5:] = 9
    outputs = {
        "class_logits": torch.tensor([[3.0, 2.9, 0], [2, -5, 0], [-5, 1, 0]]),
        "mask_logits": logits,
    }
    found = Postprocessor(10, False, False)(outputs, (8, 8), (8, 8), (8, 8), 0.3)
    assert sorted(found.boxes.tolist()) == [[0, 0, 3, 4], [5, 5, 8, 8]]


def test_only_distant_large_parts_are_split():
    mask = np.zeros((50, 200), np.uint8)
    mask[10:40, 10:40] = mask[10:40, 43:70] = 255
    assert len(split_distant_parts(mask)) == 1
    mask[10:40, 150:180] = 255
    assert [part.sum() // 255 for part in split_distant_parts(mask)] == [1710, 900]
