"""Dropped files, and the jobs that look at them."""

import shutil
from types import SimpleNamespace

from support import column, snapshot, staged, write_clip

from mask2camouflage.app import uploads


def test_dropped_photos_are_kept_and_predicted_with_the_chosen_model(serve, card):
    app = serve()
    files = {"site/=é 1.png": card / "two.png", "site/broken.jpg": card / "broken.jpg"}
    app.drop(files, model="owls", smallest=30)
    job = app.finished_job()
    assert (job["done"], job["total"], job["problems"], job["error"]) == (2, 2, 1, "")
    assert app.loaded == [("owls", 30)]
    assert column(app.folder, "file", "class", name="objects") == [("site/=é 1.png", "owl")] * 2
    kept = app.store.original(app.entry("site/=é 1.png"))
    assert kept.is_relative_to(app.folder) and kept.read_bytes() == (card / "two.png").read_bytes()


def test_a_photo_dropped_again_counts_once_and_a_namesake_counts_too(app, card):
    app.drop({"again.png": card / "two.png"})
    assert app.finished_job()["known"] == 1 and len(app.rows()) == 5
    assert not list(app.folder.glob("uploads/*"))
    drop = app.call("begin_drop")["drop"]
    for tail in (b"1", b"2"):
        app.put(drop, "same.png", (card / "one.png").read_bytes() + tail)
    app.call("predict_drop", drop=drop)
    assert app.finished_job()["done"] == 2 and len(app.rows()) == 7


def test_an_impatient_second_drop_counts_once(serve, card):
    app = serve()
    for _ in range(2):
        app.drop({"site/a.png": card / "two.png"}, model="gated")
    app.permits.release(2)
    assert app.finished_job()["known"] == 1 and list(app.rows()) == ["site/a.png"]


def test_a_clip_is_sampled_as_asked(serve, tmp_path):
    app = serve()
    app.drop({"a.mp4": write_clip(tmp_path / "a.mp4", [staged((8, 8, 16, 0.9))] * 6)}, every=0.3)
    app.finished_job()
    assert [number for number, *_ in app.photo("a.mp4")["frames"]] == [0, 3]


def test_bad_uploads_are_refused_and_leave_nothing(serve, tmp_path, monkeypatch):
    app = serve()
    drop, before = app.call("begin_drop")["drop"], snapshot(tmp_path)
    outside = str(tmp_path / "a.png")
    for name in ("../a.png", "b\\..\\..\\a.png", outside, ".record/a.png", "a\0.png", "", "a.html"):
        assert app.put(drop, name, b"x").status_code == 400, name
    assert "under this name" in app.put(drop, "a" * 300 + ".png", b"x").text
    assert "drop the files again" in app.put("other", "a.png", b"x").text
    assert app.put(drop, "a.png", iter([b"x"])).status_code == 411
    monkeypatch.setitem(uploads.LIMITS, ".png", 10)
    assert "is over" in app.put(drop, "a.png", b"x" * 11).text
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "no room" in app.put(drop, "a.png", b"x").text
    assert snapshot(tmp_path) == before


def test_a_cancelled_drop_leaves_nothing(serve):
    app = serve()
    app.put(drop := app.call("begin_drop")["drop"], "site/a.png", b"x")
    app.call("discard_drop", drop=drop)
    assert not list((app.folder / "uploads").iterdir())


def test_a_model_that_fails_to_load_is_reported_and_another_takes_over(serve, card):
    app = serve()
    app.drop({"a.png": card / "two.png"}, model="broken")
    assert app.finished_job()["error"] == "its trunk cannot be downloaded"
    app.call("resume", model="moths")
    assert app.finished_job()["error"] == "" and app.rows()["a.png"]["count"] == 2


def test_looking_again_keeps_decisions_and_names(app):
    files = set(app.rows())
    app.call("decide", **app.seen("one.png"), action="confirm")
    app.call("predict_again", model="owls")
    app.finished_job()
    classes = dict(column(app.folder, "file", "class", name="objects"))
    assert classes == {"one.png": "moth", "two.png": "owl"} and set(app.rows()) == files
