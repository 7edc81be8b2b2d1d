"""From logits to masks."""

import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mask2camouflage.inference.boxes import Box
from mask2camouflage.inference.parts import split_distant_parts
from mask2camouflage.inference.postprocess import Postprocessor
from mask2camouflage.inference.rendering import choose, maps_of, render


def look_at(outputs, padded, valid, size, **keys):
    post = Postprocessor(**{"expected_iou": False, "split_parts": False} | keys)
    batch = {name: x[None] for name, x in outputs.items()}
    scored = post.score(batch, padded, valid, post.grid(batch, padded, valid, size))
    return post.look(scored, Box(0, 0, *size[::-1]))


def detect(outputs, padded, valid, size, threshold, each_once=False, split=False):
    frame, finds, *_ = look_at(outputs, padded, valid, size, split_parts=split)
    return render(choose(finds, threshold, each_once), maps_of(finds), frame, size)


@given(st.integers(1, 1500), st.integers(1, 1500))
def test_masks_are_the_two_resizes_of_the_logits_at_any_size(height, width):
    logits = torch.randn(3, 8, 8) * 4
    outputs = {"class_logits": torch.tensor([[9.0, 0], [1, 0], [-1, 0]]), "mask_logits": logits}
    found = detect(outputs, (32, 32), (30, 21), (height, width), 0)
    cropped = F.interpolate(logits[None], (32, 32), mode="bilinear")[..., :30, :21]
    expected = F.interpolate(cropped, (height, width), mode="bilinear")[0] > 0
    expected = expected[expected.flatten(1).any(1)].numpy()
    assert (
        found.masks.shape == expected.shape
        and (found.masks != expected).sum() <= 1e-4 * expected.size
    )


def test_a_24_megapixel_photo_makes_no_float_mask_at_full_size():
    outputs = {"class_logits": torch.zeros(3, 2), "mask_logits": torch.randn(3, 8, 8)}
    tracemalloc.start()
    found = detect(outputs, (32, 32), (32, 32), (4000, 6000), 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.masks.nbytes < peak < found.masks.nbytes + 20e6
    assert found.foreground.shape == (4000, 6000)


def test_distant_animals_in_one_query_come_back_as_two():
    logits = torch.full((1, 32, 32), -9.0)
    logits[0, :8, :8] = logits[0, 24:, 26:] = 9
    outputs = {"class_logits": torch.tensor([[3.0, 0]]), "mask_logits": logits}
    found = detect(outputs, (32, 32), (32, 32), (32, 32), 0.3, split=True)
    assert sorted(found.boxes.tolist()) == [[0, 0, 8, 8], [26, 24, 32, 32]]


def test_one_object_is_not_shown_twice():
    logits = torch.full((3, 8, 8), -9.0)
    logits[0, :4, :4] = logits[1, :4, :3] = logits[2, 5:, 5:] = 9
    outputs = {
        "class_logits": torch.tensor([[3.0, 2.9, 0], [2, -5, 0], [-5, 1, 0]]),
        "mask_logits": logits,
    }
    found = detect(outputs, (8, 8), (8, 8), (8, 8), 0.3)
    assert sorted(found.boxes.tolist()) == [[0, 0, 3, 4], [5, 5, 8, 8]]


def test_only_distant_large_parts_are_split():
    mask = np.zeros((50, 200), np.uint8)
    mask[10:40, 10:40] = mask[10:40, 43:70] = 255
    assert len(split_distant_parts(mask)) == 1
    mask[10:40, 150:180] = 255
    assert [part.sum() // 255 for part in split_distant_parts(mask)] == [1710, 900]


def test_the_expected_iou_counts_foreground_that_no_query_claims():
    dense = torch.full((1, 10, 10), -30.0)
    dense[0, :4, :5] = np.log(3)  # 20 pixels at probability 3/4, which the query claims.
    logits = dense.clone()
    dense[0, 8:, :] = 0  # 20 more at 1/2, which it does not.
    outputs = {
        "class_logits": torch.tensor([[np.log(4), 0]], dtype=torch.float32),
        "mask_logits": logits,
        "foreground_logits": dense,
    }
    size = (10, 10)
    scores = [
        look_at(outputs, size, size, size, expected_iou=expected).finds[0].score
        for expected in (False, True)
    ]
    assert scores == pytest.approx([0.8 * 15 / 20, 0.8 * 15 / (20 + 10)], abs=1e-5)


def test_a_sure_object_of_unsure_class_is_counted():
    outputs = {
        "class_logits": torch.tensor([[9.0, 9.2, 9.0, 0]]),
        "mask_logits": torch.full((1, 8, 8), 9.0),
    }
    found = detect(outputs, (8, 8), (8, 8), (8, 8), 0.5, each_once=True)
    assert found.classes.tolist() == [1] and found.scores[0] > 0.99
