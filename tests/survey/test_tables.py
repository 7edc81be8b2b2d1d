"""photos.csv, objects.csv and events.csv."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image
from support import StandIn, column, command, run_job, save, staged, table, write_clip

from mask2camouflage.survey.decisions import Decisions


def taken_at(time, **gps):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2024:05:06 {time}"
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({ExifTags.GPS[k]: v for k, v in gps.items()})
    return {"exif": exif.tobytes()}


def test_a_photo_and_its_object(tmp_path):
    gps = {"GPSLatitudeRef": "S", "GPSLatitude": (33, 30, 0)}
    gps |= {"GPSLongitudeRef": "W", "GPSLongitude": (70, 15, 0)}
    photo = staged((10, 4, 8, 0.9), (14, 8, 8, 0.9))
    save(tmp_path / "in/étang.png", photo, **taken_at("07:08:09", **gps))
    run_job(tmp_path / "out", tmp_path / "in")
    assert (tmp_path / "out/photos.csv").read_bytes().startswith(b"\xef\xbb\xbffile,")
    keys = ("file", "taken", "objects", "best_score", "status", "latitude", "longitude")
    assert column(tmp_path / "out", *keys) == [
        ("étang.png", "2024-05-06T07:08:09", "1", "0.9", "found", "-33.5", "-70.25")
    ]
    rows, columns = np.nonzero(photo[..., 1] == 0)
    expected = {"area": len(rows), "share": len(rows) / 64 / 48, "left": 10, "top": 4, "width": 12}
    expected |= {"centre_x": columns.mean() + 0.5, "centre_y": rows.mean() + 0.5}
    (row,) = table(tmp_path / "out", "objects")
    assert {key: float(row[key]) for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(1)", "a,=1", "a;=1"])
def test_no_name_becomes_a_formula(tmp_path, name):
    save(tmp_path / "in" / name / f"{name}.png", staged((2, 2, 8, 0.9)))
    run_job(tmp_path / "out", tmp_path / "in", predictor=StandIn(name=name))
    for path in (tmp_path / "out").glob("*.csv"):
        with path.open(newline="", encoding="utf-8-sig") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert any(name in cell for cell in cells)
        assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)


def test_a_burst_is_one_event_with_its_largest_count(tmp_path):
    shots = [
        ("pond/3", "07:00:00", 1),
        ("pond/2", "07:00:02", 2),
        ("pond/1", "07:00:50", 0),
        ("pond/4", "09:00:00", 1),
        ("wood/1", "07:00:01", 1),
        ("wood/2", None, 1),
        ("wood/3", None, 0),
    ]
    for seed, (name, time, count) in enumerate(shots):
        photo = staged(*[(2 + 20 * n, 2, 8, 0.9) for n in range(count)], seed=seed)
        save(tmp_path / f"in/{name}.png", photo, **taken_at(time) if time else {})
    tags = {"creation_time": "2024-05-06T09:00:05Z"}
    write_clip(tmp_path / "in/pond/5.mp4", [staged((2, 2, 8, 0.8))] * 3, tags=tags)
    (tmp_path / "in/pond/6.png").write_text("no photo")
    out = run_job(tmp_path / "out", tmp_path / "in").folder
    assert column(out, "folder", "files", "objects", "best_file", name="events") == [
        ("pond", "3", "2", "pond/2.png"),
        ("pond", "2", "1", "pond/4.png"),
        ("wood", "1", "1", "wood/1.png"),
        ("wood", "1", "1", "wood/2.png"),
        ("wood", "1", "0", "wood/3.png"),
    ]
    assert column(out, "start", "end", name="events")[0] == (
        "2024-05-06T07:00:00",
        "2024-05-06T07:00:50",
    )
    assert column(out, "event") == ["1", "1", "1", "2", "2", "", "3", "4", "5"]
    command("results", out, "--event-gap", 10)
    assert column(out, "files", name="events")[:3] == ["2", "1", "2"]


def test_a_clip_counts_its_tracks_in_the_frames_that_were_sampled(tmp_path):
    frames = [staged((2 + n, 4, 10, 0.9), *[(40, 30, 10, 0.7)] * (n >= 10)) for n in range(25)]
    clip, out = write_clip(tmp_path / "clip.mp4", frames), tmp_path / "out"
    run_job(out, clip)
    run_job(out, clip, every=1)
    assert column(out, "objects", "frames") == [("2", "3")]
    assert column(out, "frame", "seconds", "track", name="objects") == [
        ("0", "0.0", "1"),
        ("10", "1.0", "1"),
        ("10", "1.0", "2"),
        ("20", "2.0", "1"),
        ("20", "2.0", "2"),
    ]
    assert len(list((out / "masks/clip").iterdir())) == 3


def test_a_damaged_clip_is_never_empty(tmp_path):
    clip = write_clip(tmp_path / "a.avi", [staged(seed=n) for n in range(30)], codec="mjpeg")
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 3 // 4])
    run_job(tmp_path / "out", clip)
    for name in ("photos", "events"):
        assert column(tmp_path / "out", "objects", "status", name=name) == [("", "damaged")]


def test_a_crowd_is_flagged_until_it_is_checked(tmp_path, capsys):
    class Overwhelmed(StandIn):
        def _find(self, photo):
            return replace(result := super()._find(photo), crowded=len(result) > 1)

    crowd = staged((2, 2, 10, 0.9), (30, 2, 10, 0.9))
    save(tmp_path / "in/a.png", crowd)
    save(tmp_path / "in/b.png", staged((2, 2, 10, 0.9)))
    write_clip(tmp_path / "in/c.mp4", [crowd, staged()])
    store = run_job(tmp_path / "out", tmp_path / "in", predictor=Overwhelmed())
    assert column(store.folder, "crowded") == ["yes", "no", "yes"]
    Decisions(store).confirm(store.entries()[0].id)
    command("results", store.folder)
    assert column(store.folder, "crowded", name="events") == ["no", "no", "yes"]
    assert "1 crowded" in capsys.readouterr().out
