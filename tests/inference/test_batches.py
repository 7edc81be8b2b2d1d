"""Batches of looks, as a GPU gets them."""

import numpy as np
import pytest
import torch
from support import TINY, assert_same

from mask2camouflage import InputError
from mask2camouflage.config import prediction_config, read_config
from mask2camouflage.inference import batches
from mask2camouflage.inference.pipeline import Pipeline
from mask2camouflage.inference.postprocess import Postprocessor, Scored
from mask2camouflage.inference.preprocess import Normaliser
from mask2camouflage.ops.round_trips import RoundTrips

SIDE = 32


def brightness(images):
    maps = images[:, :2, ::2, ::2].contiguous() * 3
    classes = images.mean((2, 3))[:, None, :2].repeat(1, 2, 1)
    return {"class_logits": classes, "mask_logits": maps, "foreground_logits": maps[:, :1]}


@pytest.fixture
def detect(monkeypatch):
    monkeypatch.setattr(batches, "CPU_PIXELS", 8 * SIDE**2)
    pipeline = Pipeline(
        prediction_config(
            read_config(TINY), ["INPUT.SQUARE_SIZE", SIDE, "TEST.EXPECTED_IOU_SCORES", True]
        ),
        32,
    )
    rng = np.random.default_rng(0)
    photos = [rng.integers(0, 255, (40 + n, 60 - n, 3), np.uint8) for n in range(19)]
    prepared = [pipeline.resize.prepare(photo) for photo in photos]
    return lambda network: pipeline.detect(network, prepared, [x.shape[:2] for x in photos], 0)


def test_a_batch_that_does_not_fit_is_halved_for_good(detect):
    counts = []

    def small_memory(images):
        counts.append(len(images))
        if len(images) > 3:
            raise torch.OutOfMemoryError
        return brightness(images)

    expected = detect(brightness)
    for _ in range(2):
        for found, wanted in zip(detect(small_memory), expected, strict=True):
            assert_same(found, wanted)
    assert counts == [8, 4] + ([2] * 9 + [1]) * 2


def test_one_look_that_does_not_fit_is_an_error(detect):
    def no_memory(images):
        raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError):
        detect(no_memory)


def test_a_batch_is_fetched_once_and_read_while_the_next_one_runs(detect, monkeypatch):
    events = []

    def noting(name, function):
        return lambda *arguments: events.append(name) or function(*arguments)

    monkeypatch.setattr(Scored, "on_host", noting("f", Scored.on_host))
    monkeypatch.setattr(Postprocessor, "look", noting("-", Postprocessor.look))
    detect(noting("N", brightness))
    assert "".join(events) == "NfN--------fN--------f---"


@pytest.mark.parametrize("valid", [(32, 32), (30, 21)])
def test_scoring_waits_for_nothing_and_launches_as_much_for_any_batch(valid):
    post, launches = Postprocessor(expected_iou=True, split_parts=True), []
    for count in (1, 16):
        outputs = brightness(torch.empty(count, 3, SIDE, SIDE, device="meta"))
        with RoundTrips() as watch:
            post.score(outputs, (SIDE, SIDE), valid, (50, 70))
        assert not watch.trips
        launches.append(watch.launches)
    assert launches[0] == launches[1] and launches[0].total() < 35


def test_scores_are_safe_from_float16s_range():
    logits = torch.full((1, 1, 400, 400), 3.0, dtype=torch.float16)
    outputs = {"mask_logits": logits, "foreground_logits": logits}
    outputs["class_logits"] = torch.zeros(1, 1, 2, dtype=torch.float16)
    scored = Postprocessor(True, False).score(outputs, (400, 400), (400, 400), (400, 400))
    assert scored.quality.item() == pytest.approx(torch.tensor(3.0).sigmoid().item(), abs=1e-4)


@pytest.mark.parametrize("name", ["mask_logits", "class_logits"])
def test_an_overflow_is_an_error_and_no_empty_photo(detect, name):
    def overflowing(images):
        outputs = brightness(images)
        outputs[name][-1, 1, 1] = torch.nan
        return outputs

    with pytest.raises(InputError, match="not finite"):
        detect(overflowing)


def test_a_callers_picture_on_the_device_may_share_a_batch_with_one_on_the_host():
    image, device = torch.zeros(3, 8, 8, dtype=torch.uint8), torch.device("meta")
    batch = Normaliser((0.0,) * 3, (1.0,) * 3)([image.to(device), image], (8, 8), device)
    assert batch.is_meta and len(batch) == 2
