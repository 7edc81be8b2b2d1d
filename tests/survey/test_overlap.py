"""Threads keep the order, and hold a bounded number of items and of pixels."""

from threading import Barrier
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mask2camouflage.survey import overlap
from mask2camouflage.survey.overlap import ROOM, ahead, batches, batches_ahead, in_background

SIZES = st.lists(st.sampled_from([0, ROOM // 50, ROOM // 3, ROOM, 2 * ROOM]), max_size=40)


@pytest.fixture(autouse=True, scope="module")
def four_cores():
    with mock.patch.object(overlap, "usable_cores", lambda: 4):
        yield


@given(SIZES)
def test_reading_ahead_keeps_the_order_and_the_limits(sizes):
    started = []

    def work(index):
        started.append(index)
        return index

    made = []
    for index in ahead(work, range(len(sizes)), 2, sizes.__getitem__):
        held = sizes[index : max(started) + 1]
        assert len(held) <= 7 and (len(held) == 1 or sum(held) <= ROOM)
        made.append(index)
    assert made == list(range(len(sizes)))


def test_every_core_reads_and_writes():
    together = Barrier(4, timeout=60)
    assert sorted(ahead(lambda _: together.wait(), range(4))) == [0, 1, 2, 3]
    with in_background(1, threads=4) as submit:
        for _ in range(4):
            submit(together.wait)


@given(SIZES)
def test_writing_behind_keeps_the_limits(sizes):
    finished = set()
    with in_background(2, threads=4) as submit:
        for index, size in enumerate(sizes):
            submit(finished.add, index, pixels=size)
            held = [sizes[n] for n in range(index + 1) if n not in finished]
            assert len(held) < 6 and sum(held) <= ROOM
    assert len(finished) == len(sizes)


def test_a_failed_write_is_raised():
    with pytest.raises(ZeroDivisionError), in_background(8, threads=2) as submit:
        submit(divmod, 1, 0)


@given(SIZES)
def test_a_batch_ends_once_it_fills_the_room(sizes):
    made = list(batches(sizes, 4, int))
    assert [size for batch in made for size in batch] == sizes
    assert all(len(batch) <= 4 and sum(batch[:-1]) < ROOM for batch in made)
    assert all(len(batch) == 4 or sum(batch) >= ROOM for batch in made[:-1])


def test_decoding_stays_only_a_little_ahead():
    drawn = []
    coming = batches_ahead(map(drawn.append, range(1000)), 4)
    next(coming)
    coming.close()
    assert len(drawn) <= 8
