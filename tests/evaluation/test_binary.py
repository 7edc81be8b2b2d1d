"""The binary metrics equal PySODMetrics'."""

import cv2
import numpy as np
import py_sod_metrics as sod
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mask2camouflage.evaluation.binary import MapScorer, score_map

pytestmark = pytest.mark.filterwarnings("ignore:This class", "ignore::RuntimeWarning")


class Smeasure(sod.Smeasure):
    def ssim(self, pred, gt):
        return super().ssim(pred, gt) if pred.size else 0.0  # Its own gives NaN.


def reference(prediction, truth):
    r = {}
    for metric in (Smeasure(), sod.WeightedFmeasure(), sod.MAE(), sod.Emeasure(), sod.Fmeasure()):
        metric.step(prediction, truth * np.uint8(255))
        r |= metric.get_results()
    return {
        **{"S": r["sm"], "wF": r["wfm"], "MAE": r["mae"]},
        **{"E": r["em"]["curve"], "adpE": r["em"]["adp"]},
        **{"F": r["fm"]["curve"], "adpF": r["fm"]["adp"]},
        **{"precision": r["pr"]["p"], "recall": r["pr"]["r"]},
    }


def assert_equal(sums, prediction, truth):
    expected = reference(prediction, truth)
    assert sums.keys() == expected.keys()
    for name, value in expected.items():
        tolerance = 1e-9 if name == "wF" else 1e-12  # It drops weights under a billionth.
        np.testing.assert_allclose(sums[name], value, rtol=0, atol=tolerance, err_msg=name)


def boxes(rng, shape, count):
    mask = np.zeros(shape, bool)
    for _ in range(count):
        top, left = rng.integers(shape)
        mask[top : top + rng.integers(1, 20), left : left + rng.integers(1, 20)] = True
    return mask


def blurred(mask):
    return cv2.GaussianBlur(mask * np.uint8(255), (0, 0), 2)


TRUTHS = {
    "boxes": lambda rng, shape: boxes(rng, shape, 3),
    "box": lambda rng, shape: boxes(rng, shape, 1),
    "specks": lambda rng, shape: rng.random(shape) < 0.02,
    "noise": lambda rng, shape: rng.random(shape) < 0.5,
    "holes": lambda rng, shape: ~boxes(rng, shape, 2),
    "nothing": lambda rng, shape: np.zeros(shape, bool),
    "everything": lambda rng, shape: np.ones(shape, bool),
}
MAPS = {
    "noise": lambda rng, truth: rng.integers(256, size=truth.shape),
    "faint noise": lambda rng, truth: rng.integers(3, rng.integers(5, 99), truth.shape),
    "exact": lambda rng, truth: truth * 255,
    "inverse": lambda rng, truth: ~truth * 255,
    "soft": lambda rng, truth: blurred(truth),
    "elsewhere": lambda rng, truth: blurred(boxes(rng, truth.shape, 2)),
    "even": lambda rng, truth: np.full(truth.shape, rng.integers(256)),
    "even areas": lambda rng, truth: np.where(truth, 200, ~boxes(rng, truth.shape, 1) * 7),
}


@settings(max_examples=25)
@given(st.tuples(st.integers(1, 60), st.integers(2, 60)), st.integers(0, 2**32))
@pytest.mark.parametrize("kind", TRUTHS)
def test_any_map_against_any_truth(kind, shape, seed):
    rng = np.random.default_rng(seed)
    truth = TRUTHS[kind](rng, shape)
    scorer = MapScorer(truth)
    for make in MAPS.values():
        prediction = make(rng, truth).astype(np.uint8)
        assert_equal(scorer(prediction).sums, prediction, truth)


@pytest.mark.parametrize("shape", [(400, 450), (12, 9000), (9000, 12)])
def test_false_pixels_far_from_the_objects(shape):
    rng, truth = np.random.default_rng(0), np.zeros(shape, bool)
    truth[-10:-2, -9:-3] = True
    if max(shape) > 4096:  # From there on, float32 cannot hold a squared coordinate.
        truth[:6, :6] = True
        truth |= boxes(rng, shape, 30)
    prediction = np.maximum(blurred(truth), rng.integers(2, size=shape, dtype=np.uint8))
    assert_equal(score_map(prediction, truth).sums, prediction, truth)


def test_a_score_repeats_to_the_last_bit():
    rng = np.random.default_rng(0)
    truth, prediction = boxes(rng, (61, 83), 3), rng.integers(256, size=(61, 83), dtype=np.uint8)
    scorers = [MapScorer(truth) for _ in range(20)]  # Each at another place in memory.
    assert len({tuple(scorer(prediction).summary().values()) for scorer in scorers}) == 1


def test_arrays_in_column_order():
    rng = np.random.default_rng(0)
    truth, prediction = boxes(rng, (30, 40), 2), rng.integers(256, size=(30, 40), dtype=np.uint8)
    assert_equal(score_map(prediction.T, truth.T).sums, prediction.T.copy(), truth.T.copy())
