"""Which photo comes up when."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY

from mask2camouflage.config import detectron2_config
from mask2camouflage.data.training_stream import TrainingStream


def drawn(kinds, count, *options, seed=0):
    """`kinds` holds each photo's class, or None where it is empty."""
    records = [
        {"number": n, "kind": kind, "annotations": [] if kind is None else [{"category_id": kind}]}
        for n, kind in enumerate(kinds)
    ]
    stream = TrainingStream(records, dict, detectron2_config(TINY, options), seed, start=0)
    return [stream.draw(place) for place in range(count)]


@given(st.integers(1, 60), st.integers(0, 2**31))
def test_each_photo_comes_once_an_epoch(photos, seed):
    numbers = [sample["number"] for sample in drawn([0] * photos, 2 * photos, seed=seed)]
    assert sorted(numbers[:photos]) == sorted(numbers[photos:]) == list(range(photos))


@pytest.mark.parametrize(("empty", "share"), [(200, 0.2), (2, 2 / 22)])
def test_object_free_photos_take_at_most_their_share(empty, share):
    samples = drawn([0] * 20 + [None] * empty, 550, "DATALOADER.EMPTY_SHARE", 0.2)
    numbers = [sample["number"] for sample in samples if sample["kind"] is None]
    assert len(numbers) == pytest.approx(550 * share, abs=2)
    assert len(set(numbers)) >= min(empty, 50)


def test_rare_classes_repeat_as_in_lvis():
    options = ["DATALOADER.SAMPLER_TRAIN", "RepeatFactorTrainingSampler"]
    samples = drawn([0] * 9 + [1], 120, *options, "DATALOADER.REPEAT_THRESHOLD", 0.9)
    assert Counter(sample["kind"] for sample in samples) == {0: 90, 1: 30}  # sqrt(0.9 / 0.1) = 3
