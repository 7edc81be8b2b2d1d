"""Linking finds into tracks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mask2camouflage.survey.bundles import Spot, StoredFrame
from mask2camouflage.survey.tracks import link


def spot(x, y=0, score=0.9, side=20):
    return Spot(0, score, [x, y, side, side], side**2, [x + side / 2, y + side / 2])


def tracks(frames, step=0.1):
    return link([StoredFrame(number * step, spots) for number, spots in enumerate(frames)])


@pytest.mark.parametrize("step, stride", [(0.04, 3), (0.1, 25), (1, 60), (10, 100)])
def test_one_animal_keeps_its_track_through_movement_and_a_gap(step, stride):
    frames = [[] if n in (4, 5) else [spot(n * stride)] for n in range(10)]
    assert {number for frame in tracks(frames, step) for number in frame} == {0}


def test_an_animal_far_away_or_long_after_is_another():
    assert tracks([[spot(0)], [spot(300)]]) == [[0], [1]]
    assert tracks([[spot(0)], *[[]] * 50, [spot(0)]])[-1] == [1]


def test_crossing_animals_keep_their_tracks():
    assert tracks([[spot(n * 12), spot(102 - n * 12, 4)] for n in range(10)]) == [[0, 1]] * 10


def test_faint_finds_bridge_a_long_gap_and_steal_nothing():
    assert tracks([[spot(0)], *[[spot(1, score=0.1)]] * 50, [spot(2)]])[-1] == [0]
    assert tracks([[spot(0)], [spot(0, score=0.1), spot(15)]])[-1] == [1, 0]
    assert tracks([[spot(0), spot(20, score=0.1)], [spot(20)]])[-1] == [0]


@given(st.integers(0, 2**16), st.integers(1, 5))
def test_wandering_animals_are_counted_once_each(seed, count):
    random = np.random.default_rng(seed)
    paths = random.normal(0, 3, (40, count, 2)).cumsum(0) + np.arange(count)[:, None] * (0, 200)
    shown = [random.permutation(count)[: count - (random.random() < 0.3)] for _ in paths]
    frames = [[spot(*at[n]) for n in animals] for at, animals in zip(paths, shown, strict=True)]
    pairs = set(zip(np.concatenate(shown), np.concatenate(tracks(frames)), strict=True))
    assert len(pairs) == len({track for _, track in pairs}) == count
