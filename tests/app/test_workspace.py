"""Browsing and checking, over HTTP."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support import StandIn, column, run_job, save, staged, turned, write_clip

from mask2camouflage.app import upkeep
from mask2camouflage.io.result_folder import CHECKED
from mask2camouflage.survey.pictures import decoded_masks


def picture(app, file, kind, frame=0):
    response = app.http.get(f"pictures/{app.rows()[file]['id']}/{frame}/{kind}.jpg")
    return Image.open(io.BytesIO(response.content)) if response.is_success else None


def test_browsing_loads_no_model_and_shows_failed_as_failed(app):
    rows = app.rows()
    counts = {file: row.get("count", 0) for file, row in rows.items() if not row.get("failed")}
    assert counts == {"two.png": 2, "one.png": 1, "faint.png": 0, "missed.png": 0}
    assert "cannot be read" in rows["broken.jpg"]["problem"]
    assert picture(app, "two.png", "preview").size == (64, 48)
    assert app.photo("broken.jpg")["finds"] == []
    assert not app.loaded


def test_only_changed_rows_are_sent_again_and_another_job_shows(app, card):
    revision = app.call("state")["revision"]
    app.call("decide", **app.seen("one.png"), action="confirm")
    save(card / "later.png", staged(seed=9))
    run_job(app.folder, card)
    changed = app.call("state", since=revision)
    assert {row["file"] for row in changed["rows"]} == {"one.png", "later.png"}
    assert app.call("state", since=changed["revision"])["rows"] == []


def test_a_dropped_double_leaves_the_gallery(app, card, tmp_path):
    shutil.copytree(card, tmp_path / "copy")
    run_job(app.folder, tmp_path / "copy")
    state = app.call("state")
    shutil.rmtree(card)
    run_job(app.folder, tmp_path / "copy")
    gone = {r["id"] for r in app.call("state", since=state["revision"])["rows"] if r.get("gone")}
    assert gone and gone == {row["id"] for row in state["rows"]} - set(app.store.files())


def test_tables_follow_decisions_and_the_threshold_by_themselves(app):
    app.call("decide", **app.seen("two.png"), action="empty")
    assert '"two.png","",0,"","empty","yes"' in app.http.get("tables/photos.csv").text
    assert app.call("set_threshold", threshold=0.01) == {"short": 4}
    assert app.call("set_threshold", threshold=0.25) == {"short": 0}
    app.until(lambda: not app.call("state")["writing"])
    statuses = dict(column(app.folder, "file", "status"))
    assert (statuses["two.png"], statuses["faint.png"]) == ("empty", "found")
    assert np.asarray(Image.open(app.folder / "masks" / "faint.png")).sum() == 144
    assert not np.asarray(Image.open(app.folder / "masks" / "two.png")).any()


def test_the_exit_writes_the_tables_and_the_next_start_the_rest(app, serve, monkeypatch):
    monkeypatch.setattr(upkeep, "PAUSE", 3600)
    monkeypatch.setattr(upkeep, "FEW", 0)
    app.call("decide", **app.seen("one.png"), action="empty")
    app.close()
    assert ("one.png", "empty") in column(app.folder, "file", "status")
    assert np.asarray(Image.open(app.folder / "masks" / "one.png")).any()
    monkeypatch.setattr(upkeep, "PAUSE", 0)
    again = serve()
    again.until(lambda: not again.call("state")["writing"])
    assert not np.asarray(Image.open(app.folder / "masks" / "one.png")).any()
    assert again.call("undo")["id"] == again.rows()["one.png"]["id"]
    assert again.rows()["one.png"]["count"] == 1


def test_the_checked_data_set_does_not_wait_for_a_pause(app, monkeypatch):
    monkeypatch.setattr(upkeep, "PAUSE", 3600)
    for file in ("one.png", "two.png", "faint.png"):
        app.call("decide", **app.seen(file), action="confirm")
    app.until((app.folder / CHECKED).exists)
    assert len(json.loads((app.folder / CHECKED).read_text())["images"]) == 3


def test_a_new_folder_renames_the_rows_that_were_there(app, tmp_path):
    revision = app.call("state")["revision"]
    save(tmp_path / "wood/a.png", staged(seed=9))
    run_job(app.folder, tmp_path / "wood")
    sent = {row["id"]: row["file"] for row in app.call("state", since=revision)["rows"]}
    assert sorted(sent.values()) == sorted(column(app.folder, "file")) and len(sent) == 6


def test_an_edited_table_is_kept_and_the_page_is_told(app):
    (app.folder / "photos.csv").write_text("my notes")
    app.call("decide", **app.seen("one.png"), action="confirm")
    assert "photos (new).csv" in app.until(lambda: app.call("state")["notes"])[0]
    assert (app.folder / "photos.csv").read_text() == "my notes"


def test_finds_that_nobody_saw_are_not_confirmed(app, card):
    seen = app.seen("faint.png")
    run_job(app.folder, card, predictor=StandIn(bias=0.4))
    assert "predicted anew" in app.refusal("decide", **seen, action="confirm")
    assert not app.entry("faint.png").checked


def test_a_box_adds_a_missed_animal_once(app):
    seen = app.seen("missed.png")
    assert app.call("outline", **seen, box=[2, 2, 14, 14]) == {"find": None}
    assert not app.entry("missed.png").decisions
    added = app.call("outline", **seen, box=[22, 15, 38, 30], model="owls")["find"]
    assert app.call("outline", **seen, box=[23, 14, 37, 29]) == {"find": added, "known": True}
    (mask,) = decoded_masks(app.store, app.store.finds(app.entry("missed.png")))
    assert mask.sum() == mask[16:28, 24:36].sum() == 144
    assert list(app.store.classes()) == ["moth"]


def test_another_photo_at_the_old_path_is_never_shown(app, card, tmp_path):
    card.rename(tmp_path / "moved é")
    save(card / "two.png", staged(seed=7))
    assert picture(app, "two.png", "full") is None
    assert picture(app, "two.png", "preview").getpixel((9, 9))[0] > 200
    assert "needs the original" in app.refusal("outline", **app.seen("two.png"), box=[0, 0, 9, 9])
    assert "no such folder" in app.refusal("locate", folder=str(tmp_path / "nowhere"))
    assert app.call("locate", folder=str(card)) == {"found": 0, "missing": 4}
    assert app.call("locate", folder=f' "{tmp_path / "moved é"}"')["missing"] == 0
    (file,) = (file for file in app.rows() if file.endswith("two.png"))
    assert picture(app, file, "full").getpixel((9, 9))[0] > 200


@pytest.mark.parametrize("name, orientation", [("a.jpg", 1), ("a.jpg", 6), ("a.tif", 1)])
def test_the_full_picture_lies_as_the_mask_does(serve, tmp_path, name, orientation):
    save(tmp_path / "in" / name, staged((4, 4, 16, 0.9)), **turned(orientation))
    run_job(tmp_path / "out", tmp_path / "in")
    app = serve()
    photo, shown = app.photo(name), picture(app, name, "full")
    left, top, width, height = photo["finds"][0]["box"]
    assert shown.size == (photo["width"], photo["height"])
    assert shown.getpixel((left + width // 2, top + height // 2))[0] > 240


def test_a_clip_opens_on_its_best_find(serve, tmp_path):
    frames = [staged(*[(20, 12, 16, score)] * bool(score)) for score in (0, 0.6, 0.95, 0.6)]
    run_job(tmp_path / "out", write_clip(tmp_path / "in" / "clip.mp4", frames))
    app = serve()
    photo = app.photo("clip.mp4")
    assert photo["frame"] == 2 and [seen for *_, seen in photo["frames"]] == [0, 1, 1, 1]
    assert "mask" not in app.photo("clip.mp4", frame=0)["finds"][0]
    assert "frames" not in app.photo("clip.mp4", frame=1, version=photo["version"])
    app.call("decide", **app.seen("clip.mp4"), action="empty")
    later = app.photo("clip.mp4", frame=1, version=photo["version"])
    assert [seen for *_, seen in later["frames"]] == [0] * 4
    assert picture(app, "clip.mp4", "full", 2).getpixel((28, 20))[0] > 230


def test_exports_hold_the_decisions(app):
    app.call("decide", **app.seen("one.png"), action="confirm")
    assert app.call("export", format="coco", checked=True)["missing"] == 0
    coco = json.loads((app.folder / "exports" / "coco-checked" / "coco.json").read_text())
    assert len(coco["images"]) == len(coco["annotations"]) == 1
    app.call("export", format="cutouts")
    assert len(list((app.folder / "exports" / "cutouts").glob("*.png"))) == 3
