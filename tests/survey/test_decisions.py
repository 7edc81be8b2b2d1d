"""People's decisions."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from support import StandIn, column, run_job, save, staged, write_clip

from mask2camouflage import InputError
from mask2camouflage.data.loading import load
from mask2camouflage.io import rle
from mask2camouflage.io.result_folder import CHECKED, find_original
from mask2camouflage.survey import checked
from mask2camouflage.survey.checked import CheckedSet
from mask2camouflage.survey.decisions import Decisions
from mask2camouflage.survey.derived import update_all
from mask2camouflage.survey.folder import open_results


def box(left, top, side):
    mask = np.zeros((48, 64), bool)
    mask[top : top + side, left : left + side] = True
    return mask


@pytest.fixture
def store(tmp_path):
    save(tmp_path / "in/a.png", staged((2, 2, 10, 0.9), (20, 2, 8, 0.6), (40, 2, 6, 0.2)))
    save(tmp_path / "in/b.png", staged((2, 20, 10, 0.7), seed=1))
    save(tmp_path / "in/c.png", staged(seed=2))
    return run_job(tmp_path / "out", tmp_path / "in")


def objects(store):
    update_all(store)
    return column(store.folder, "file", "class", "area", "checked", name="objects")


def test_decisions_survive_a_restart_a_threshold_and_another_model(store, tmp_path):
    (a, b, c), decide = store.entries(), Decisions(store)
    sure, wrong, faint = store.subjects(a)
    decide.rename(a.id, sure.id, " barn  owl ")
    decide.accept(a.id, faint.id)
    assert not store.entry(a.id).checked
    assert decide.reject(a.id, wrong.id).checked
    decide.mark_empty(b.id)
    decide.add(c.id, box(5, 5, 4), "hare")
    expected = [
        ("a.png", "barn owl", "100", "yes"),
        ("a.png", "moth", "36", "yes"),
        ("c.png", "hare", "16", "yes"),
    ]
    store = open_results(store.folder)
    assert objects(store) == expected
    for threshold in (0, 1):
        store.set_threshold(threshold)
        assert objects(store) == expected
    store = run_job(store.folder, tmp_path / "in", predictor=StandIn(0.05, "frog"), threshold=0.1)
    assert objects(store) == expected
    assert column(store.folder, "status", "checked") == [
        ("found", "yes"),
        ("empty", "yes"),
        ("found", "yes"),
    ]
    assert np.array_equal(Image.open(store.folder / "masks/c.png"), box(5, 5, 4))
    assert not np.any(Image.open(store.folder / "masks/b.png"))


def test_another_model_brings_no_decided_find_back_to_a_half_checked_photo(store, tmp_path):
    a = store.entries()[0]
    Decisions(store).reject(a.id, store.subjects(a)[0].id)
    Decisions(store).accept(a.id, store.subjects(a)[2].id)
    store = run_job(store.folder, tmp_path / "in", predictor=StandIn(0.05, "frog"), threshold=0.1)
    assert objects(store)[:-1] == [("a.png", "frog", "64", "no"), ("a.png", "moth", "36", "yes")]


def test_undo_goes_back_step_by_step_after_a_restart(store):
    (a, b, _), decide, states = store.entries(), Decisions(store), [objects(store)]
    first = store.subjects(a)[0].id
    for step in (
        lambda: decide.mend(a.id, first, box(2, 2, 12)),
        lambda: decide.mark_empty(b.id),
        lambda: decide.rename(a.id, first, "owl"),
        lambda: decide.mark_empty(a.id),
    ):
        step()
        states.append(objects(store))
    assert states[3] == [("a.png", "owl", "144", "yes"), ("a.png", "moth", "64", "no")]
    store = open_results(store.folder)
    for state in states[-2::-1]:
        assert Decisions(store).undo()
        assert objects(store) == state
    assert Decisions(store).undo() is None and not (store.folder / CHECKED).exists()


def test_the_data_set_holds_checked_photos_only_and_follows_each_decision(store, tmp_path):
    (a, b, c), decide = store.entries(), Decisions(store)
    decide.accept(a.id, store.subjects(a)[0].id)  # Its second find is still a guess.
    decide.mend(b.id, store.subjects(b)[0].id, box(3, 20, 9))
    Decisions(open_results(store.folder)).confirm(c.id)
    coco = COCO(store.folder / CHECKED)
    photos = [find_original(store.folder, image) for image in coco.imgs.values()]
    assert photos == [tmp_path / "in/b.png", tmp_path / "in/c.png"]
    (annotation,) = coco.anns.values()
    assert np.array_equal(rle.decode(annotation["segmentation"]), box(3, 20, 9))
    decide.undo()
    assert len(json.loads((store.folder / CHECKED).read_text())["images"]) == 1


def test_a_kill_after_a_decision_leaves_no_stale_data_set(store, monkeypatch):
    b = store.entries()[1]
    Decisions(store).confirm(b.id)
    with monkeypatch.context() as patch:
        patch.setattr(CheckedSet, "write", lambda _: None)
        Decisions(store).mark_empty(b.id)
    assert not (store.folder / CHECKED).exists()
    update_all(open_results(store.folder))
    assert not COCO(store.folder / CHECKED).anns


def test_a_decision_during_the_writing_leaves_no_stale_data_set(store, monkeypatch):
    b, write_coco, seen = store.entries()[1], checked.write_coco, []

    def interrupted(*arguments):
        seen.append((store.folder / CHECKED).exists())
        write_coco(*arguments)
        if len(seen) == 1:
            Decisions(store, run=lambda _: None).mark_empty(b.id)

    monkeypatch.setattr(checked, "write_coco", interrupted)
    Decisions(store).confirm(b.id)
    assert seen == [False, False] and not COCO(store.folder / CHECKED).anns


def test_a_decision_on_a_track_holds_for_all_its_frames(tmp_path):
    frames = [staged((4 + 2 * n, 4, 10, 0.9), (40, 30, 10, 0.8)) for n in range(4)]
    store = run_job(tmp_path / "out", write_clip(tmp_path / "a.mp4", frames))
    (clip,), decide = store.entries(), Decisions(store)
    walking, stone = store.subjects(clip)
    decide.reject(clip.id, stone.id)
    decide.mend(clip.id, walking.id, box(0, 0, 20), frame=2)
    store = run_job(store.folder, tmp_path / "a.mp4", predictor=StandIn(0.05), every=0.2)
    rows = column(store.folder, "frame", "track", "checked", name="objects")
    assert rows == [(str(n), "1", "yes") for n in range(4)]
    assert column(store.folder, "area", name="objects")[2] == "400"
    assert not (store.folder / CHECKED).exists()


def test_what_cannot_be_decided_is_refused(store, tmp_path):
    (tmp_path / "in/d.png").write_text("no photo")
    store = run_job(store.folder, tmp_path / "in")
    (a, *_, failed), decide = store.entries(), Decisions(store)
    for attempt, message in (
        (lambda: decide.mark_empty(failed.id), "could not be read"),
        (lambda: decide.accept(a.id, "gone-0"), "no such find"),
        (lambda: decide.confirm("gone"), "no photo"),
        (lambda: decide.rename(a.id, store.subjects(a)[0].id, " "), "class name"),
        (lambda: decide.add(a.id, box(0, 0, 5).T), "must be 64 x 48"),
        (lambda: decide.add(a.id, box(0, 0, 0)), "cover a pixel"),
        (lambda: decide.add(a.id, box(0, 0, 5), frame=3), "no frame 3"),
    ):
        with pytest.raises(InputError, match=message):
            attempt()
    assert decide.undo() is None


def test_training_reads_the_decisions_and_no_guess(store):
    (_, b, c), decide = store.entries(), Decisions(store)
    decide.rename(b.id, store.subjects(b)[0].id, "owl")
    decide.confirm(c.id)
    dataset = load(str(store.folder))
    assert [Path(image["file_name"]).name for image in dataset.images] == ["b.png", "c.png"]
    assert [row["name"] for row in dataset.categories] == ["owl"] and len(dataset.annotations) == 1
    decide.mark_empty(b.id)
    assert not load(str(store.folder)).annotations


def test_a_decision_waits_for_its_result_to_reach_the_disk(store, monkeypatch):
    synced, entry = [], store.entries()[0]
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    Decisions(store).confirm(entry.id)
    assert synced[0] == store.bundle(entry.outcome.bundle).path.stat().st_ino
