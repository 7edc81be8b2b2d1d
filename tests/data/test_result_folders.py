"""A folder of `predict`'s results, as truth and as predictions."""

import json
import shutil
from pathlib import Path

import pytest
from drawn import FIRST, SECOND, assert_masks, coco, mask_set, photo, write
from support import command, save

from mask2camouflage import InputError
from mask2camouflage.data.catalog import training_records
from mask2camouflage.data.finding import discover
from mask2camouflage.data.loading import load
from mask2camouflage.data.synthetic import write_scenes
from mask2camouflage.evaluation.saved_results import evaluate
from mask2camouflage.io.rle import PREDICTIONS_MARK
from mask2camouflage.survey.decisions import Decisions
from mask2camouflage.survey.folder import open_results


@pytest.fixture
def predict(tiny_weights):
    return lambda photos, out: command("predict", photos, "--model", tiny_weights, "--output", out)


def photo_names(name):
    return [Path(image["file_name"]).name for image in load(str(name)).images]


def test_training_takes_only_checked_photos_and_only_the_very_ones(
    predict, scenes, tmp_path, caplog
):
    card, out = shutil.copytree(scenes / "images", tmp_path / "out/photos"), tmp_path / "out"
    predict(card, out)
    for name in (out, out / "overlays", photo(out / "overlays/pond/a.jpg").parent):
        with pytest.raises(InputError, match=r"no checked photos|`predict` wrote"):
            load(str(name))
    with pytest.raises(InputError):
        training_records([str(out / "photos")])
    with pytest.raises(InputError):
        discover(str(out))
    store = open_results(out)
    first, second, third, _ = sorted(store.entries(), key=lambda entry: entry.name)
    decisions = Decisions(store)
    decisions.confirm(first.id)
    decisions.mark_empty(second.id)
    decisions.confirm(third.id)
    shutil.copy(card / "scene_0003.png", card / "scene_0002.png")
    records, _ = training_records([str(out)])
    assert [(Path(r["file_name"]).name, bool(r["annotations"])) for r in records] == [
        ("scene_0000.png", True),
        ("scene_0001.png", False),
    ]
    assert "scene_0002.png: left out: the photo is gone, or another" in caplog.text


def test_predictions_are_truth_only_when_named(predict, scenes, tmp_path, caplog):
    card = shutil.copytree(scenes / "images", tmp_path / "card")
    predict(card, tmp_path / "out")
    assert len(photo_names(tmp_path / "out/predictions.json")) == 4
    assert "model-labelled" in caplog.text
    moved = shutil.copy(tmp_path / "out/predictions.json", card.rename(tmp_path / "moved"))
    assert len(photo_names(moved)) == 4
    with pytest.raises(InputError, match="not taken as object-free"):
        load(str(tmp_path / "moved"))


def test_evaluate_scores_the_maps_of_those_very_photos(predict, scenes, tmp_path):
    write_scenes(other := tmp_path / "other", 4, size=64, seed=9)
    reused, fresh = tmp_path / "reused", tmp_path / "fresh"
    predict(other / "images", reused)
    with pytest.raises(InputError, match="no prediction for 4 of 4"):
        evaluate(reused, str(scenes))
    for out in (reused, fresh):
        predict(scenes / "images", out)
    for part in ("", "foreground", "predictions.json"):
        expected = evaluate(fresh / part, str(scenes)).summary
        assert evaluate(reused / part, str(scenes)).summary == expected
        assert evaluate(fresh / part, str(scenes / "instances")).summary == expected
    with pytest.raises(InputError, match="names do not tell"):
        evaluate(reused, str(scenes / "instances"))


def released(out, name, source, mask):
    """What version 0.1 wrote for a photo."""
    status = source.stat()
    stamp = [str(source), status.st_size, status.st_mtime_ns]
    header = {"source": str(source), "root": str(source.parent), "name": name, "stamp": stamp}
    write(out / f".progress/{name}.jsonl", json.dumps(header | {"settings": "x"}) + "\n")
    for kind in ("masks", "foreground"):
        save(out / kind / f"{name}.png", mask)
    listing = coco([source.name], [{"score": 0.9}]) | {"info": {"description": PREDICTIONS_MARK}}
    write(out / "predictions.json", listing)


def test_a_folder_of_version_0_1(tmp_path):
    out, wood = tmp_path / "out", mask_set(tmp_path / "wood", {"a": FIRST})
    released(out, "a", photo(tmp_path / "pond/a.jpg", 3), SECOND)
    with pytest.raises(InputError, match="no prediction"):
        evaluate(out, str(wood))
    released(out, "a_2", wood / "images/a.jpg", FIRST)
    assert evaluate(out, str(wood)).summary["MAE"] == 0
    assert evaluate(out / "predictions.json", str(wood)).summary["AP"] == pytest.approx(100)
    assert load(str(out / "predictions.json")).images[0]["file_name"] == str(wood / "images/a.jpg")


def test_guesses_that_version_0_1_left_among_true_masks_are_no_truth(tmp_path):
    mask_set(tmp_path, {"a": FIRST})
    released(tmp_path, "b", photo(tmp_path / "images/b.jpg", 3), SECOND)
    assert_masks(tmp_path, [FIRST])
