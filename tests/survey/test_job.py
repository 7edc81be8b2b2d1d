"""The predict command."""

import json
import shutil
from operator import itemgetter

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from support import PHOTO, WIDE, command, run_job, run_python, save, snapshot, staged

from mask2camouflage import Predictor
from mask2camouflage.inference.batches import Batcher
from mask2camouflage.io import rle
from mask2camouflage.io.video import Video


def test_a_messy_folder(tiny_weights, predictor, tmp_path, capsys):
    for name in ("a.jpg", "a.png", "cut.jpg", "deeper/a.png"):
        save(tmp_path / name, PHOTO)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:900])
    (tmp_path / ".DS_Store").write_bytes(b"x")
    before = snapshot(tmp_path)
    for _ in range(2):  # Its own output is not input the second time.
        with pytest.raises(SystemExit, match="1 of 4 files"):
            command("predict", tmp_path, "--model", tiny_weights, "--output", tmp_path)
        assert "cut.jpg: cannot be read" in capsys.readouterr().err
    assert snapshot(tmp_path).items() >= before.items()
    assert sorted(path.name for path in (tmp_path / "overlays").rglob("*.jpg")) == [
        "a.jpg",
        "a_jpg.jpg",
        "a_png.jpg",
    ]
    coco, expected = COCO(tmp_path / "predictions.json"), predictor(PHOTO)
    assert [image["file_name"] for image in coco.imgs.values()] == [
        "a.jpg",
        "a.png",
        "deeper/a.png",
    ]
    assert np.array_equal(
        [rle.decode(row["segmentation"]) for row in coco.imgToAnns[2]], expected.masks
    )
    assert np.array_equal(
        np.asarray(Image.open(tmp_path / "masks" / "a_png.png")) == 1, expected.masks[0]
    )


def test_files_already_in_the_output_folder_are_kept(tiny_weights, tmp_path):
    for name in ("day1/a.png", "day2/a.png", "out/masks/a.png"):
        save(tmp_path / name, PHOTO)
    for day in ("day1", "day2"):
        command(
            "predict",
            tmp_path / day,
            "--model",
            tiny_weights,
            "--output",
            tmp_path / "out",
            "--polygons",
        )
    assert np.array_equal(Image.open(tmp_path / "out/masks/a.png"), PHOTO)
    assert len(list((tmp_path / "out/masks").iterdir())) == 3
    coco = json.loads((tmp_path / "out/predictions.json").read_text())
    assert [image["file_name"] for image in coco["images"]] == ["day1/a.png", "day2/a.png"]
    outline = rle.from_segmentation(coco["annotations"][0]["segmentation"], 64, 64)
    assert rle.geometry(outline)["area"] == pytest.approx(coco["annotations"][0]["area"], rel=0.01)


def test_an_interrupted_job_continues(tiny_weights, scenes, tmp_path, monkeypatch):
    shutil.copytree(scenes / "images", tmp_path / "in")
    calls, predict = [], Predictor.predict

    def counted(self, batch):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return predict(self, batch)

    monkeypatch.setattr(Predictor, "predict", counted)
    monkeypatch.setattr(Batcher, "photos_at_once", lambda *_: 1)
    line = (
        "predict",
        tmp_path / "in",
        "--model",
        tiny_weights,
        "--device",
        "cpu",
        "--output",
        tmp_path / "out",
    )
    with pytest.raises(SystemExit):
        command(*line)
    command(*line)
    assert len(calls) == 5 and len(COCO(tmp_path / "out/predictions.json").imgs) == 4
    save(tmp_path / "in/scene_0001.png", WIDE)
    command(*line)
    assert len(calls) == 6
    command(*line, "--threshold", 1)
    coco = COCO(tmp_path / "out/predictions.json")
    assert len(calls) == 6  # The photo that was replaced is no input now, and stays as it was.
    assert [coco.imgs[n]["file_name"] for n in coco.imgToAnns] == ["scene_0001 (earlier 1).png"]


def test_video(tiny_weights, clip, tmp_path, capsys):
    (clip.parent / "broken.mp4").write_bytes(clip.read_bytes()[:300])
    with pytest.raises(SystemExit, match="1 of 2 files"):
        command("predict", clip.parent, "--model", tiny_weights, "--output", tmp_path / "out")
    assert "broken.mp4: cannot be opened" in capsys.readouterr().err
    drawn = Video(tmp_path / "out/overlays/clip é.mp4")
    assert drawn.rate == 10 and [frame.pixels.shape for frame in drawn] == [(256, 256, 3)] * 5
    coco = COCO(tmp_path / "out/predictions.json")
    assert [image["frame"] for image in coco.imgs.values()] == list(range(5)) and coco.anns
    assert len(list((tmp_path / "out/masks/clip é").iterdir())) == 5


def test_a_stored_result_gives_the_predictors_at_any_threshold(tiny_weights, tmp_path):
    save(tmp_path / "a.png", PHOTO)
    out = tmp_path / "out"
    command("predict", tmp_path / "a.png", "--model", tiny_weights, "-o", out, "--threshold", 0)
    for threshold in (0, 0.01, 0.5, 1):
        command("results", out, "--threshold", threshold)
        rows = json.loads((out / "predictions.json").read_text())["annotations"]
        expected = Predictor(tiny_weights, threshold=threshold)(PHOTO)
        keys = ("score", "segmentation", "area", "bbox", "category_id")
        assert list(map(itemgetter(*keys), rows)) == list(
            map(itemgetter(*keys), expected.to_coco())
        )
    assert np.array_equal(Image.open(out / "foreground/a.png"), np.uint8(expected.foreground * 255))


def test_results_needs_no_torch(tmp_path):
    save(tmp_path / "a.png", staged((2, 2, 8, 0.9)))
    run_job(tmp_path / "out", tmp_path / "a.png")
    script = "import sys; sys.modules['torch'] = None; from mask2camouflage.cli import main; main()"
    line = ("results", tmp_path / "out", "--format", "yolo", "-o", tmp_path / "yolo")
    assert "1 with finds" in run_python("-c", script, *line).stdout
