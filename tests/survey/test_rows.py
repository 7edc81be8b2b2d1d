"""Kept rows spare the bundles, and never change what is written."""

import pytest
from support import StandIn, run_job, save, staged, write_clip

from mask2camouflage.survey.bundles import Bundle
from mask2camouflage.survey.decisions import Decisions
from mask2camouflage.survey.derived import update_listings
from mask2camouflage.survey.folder import open_results
from mask2camouflage.survey.rows import KEPT


@pytest.fixture
def store(tmp_path):
    for seed in range(3):
        save(tmp_path / f"in/{seed}.png", staged((2, 2, 8, 0.9), (30, 9, 6, 0.4), seed=seed))
    write_clip(tmp_path / "in/clip.mp4", [staged((2, 2, 8, 0.9))] * 3)
    return run_job(tmp_path / "out", tmp_path / "in")


def listings(store):
    update_listings(store)
    return [(store.folder / name).read_bytes() for name in ("objects.csv", "predictions.json")]


def test_adding_a_photo_opens_no_other_photos_bundle(store, tmp_path, monkeypatch):
    opened, real = [], Bundle.__init__
    monkeypatch.setattr(Bundle, "__init__", lambda *args: opened.append(args[2]) or real(*args))
    save(tmp_path / "new.png", staged((2, 2, 8, 0.9), seed=7))
    store = run_job(store.folder, tmp_path / "new.png")
    assert opened == [store.entries()[-1].outcome.bundle]


def test_every_change_gives_what_a_fresh_start_gives(store, tmp_path):
    entry, decide, before = store.entries()[0], Decisions(store), listings(store)
    for change in (
        lambda: store.set_threshold(0.3),
        lambda: decide.rename(entry.id, store.subjects(entry)[0].id, 'an "owl"\t=1'),
        lambda: store.change_setting("polygons", True),
        decide.undo,
        lambda: run_job(store.folder, tmp_path / "in", predictor=StandIn(0.05)),
    ):
        change()
        after = listings(store)
        (store.home / KEPT).unlink()
        assert before != after == listings(open_results(store.folder))
        before = after


@pytest.mark.parametrize("lines", [0, 4, 6])
def test_rows_that_were_cut_short_are_made_anew(store, lines):
    before, path = listings(store), store.home / KEPT
    path.write_bytes(b"".join(path.read_bytes().splitlines(True)[:lines]))
    assert listings(store) == before
