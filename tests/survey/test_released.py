"""Folders that version 0.1 wrote."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from support import StandIn, column, command, run_job, save, snapshot, staged, write_clip

from mask2camouflage.io.files import digest, stamp
from mask2camouflage.survey.decisions import Decisions
from mask2camouflage.survey.folder import open_results

PHOTOS = {
    "a": staged((4, 4, 10, 0.9), (30, 20, 12, 0.6), (50, 2, 8, 0.3)),
    "deep/b": staged(seed=1),
}


def write_as_released(folder, root):
    """That version's format, transcribed from its source, and compared with a real folder."""
    images, annotations = [], []
    (folder / ".progress").mkdir(parents=True)
    for source in sorted(path for path in root.rglob("*.*")):
        name, is_clip = source.relative_to(root).with_suffix("").as_posix(), source.suffix == ".mp4"
        lines = [
            {"source": str(source), "root": str(root), "name": name, "settings": "0" * 32}
            | {"stamp": list(stamp(source))}
        ]
        for frame in range(2 if is_clip else 1):
            (result,) = StandIn().predict([Image.fromarray(PHOTOS.get(name, PHOTOS["a"]))])
            image = {"width": 64, "height": 48} | ({"frame": frame} if is_clip else {})
            tail = f"/frame_{frame:06d}.png" if is_clip else ""
            labels = sum((mask * n for n, mask in enumerate(result.masks, 1)), np.zeros((48, 64)))
            save(folder / f"masks/{name}{tail or '.png'}", labels.astype(np.uint8))
            save(folder / f"foreground/{name}{tail or '.png'}", np.uint8(result.foreground * 255))
            lines.append([image, result.to_coco()])
            images.append(
                {"id": len(images) + 1, "file_name": name + source.suffix + tail, **image}
            )
            annotations += [row | {"iscrowd": 0} for row in result.to_coco(len(images))]
        if is_clip:
            write_clip(folder / f"overlays/{name}.mp4", [np.asarray(result.draw())] * 2)
        else:
            save(folder / f"overlays/{name}.jpg", result.draw(), quality=90)
        text = "".join(f"{json.dumps(line)}\n" for line in lines)
        (folder / f".progress/{digest(str(source))}.jsonl").write_text(text)
    (folder / ".progress/emptied.jsonl").touch()
    content = {
        "info": {"description": "model-labelled by mask2camouflage"},
        "categories": [{"id": 1, "name": "moth", "supercategory": ""}],
        "images": images,
        "annotations": [{"id": n, **row} for n, row in enumerate(annotations, 1)],
    }
    (folder / "predictions.json").write_text(json.dumps(content))


@pytest.fixture
def out(tmp_path):
    for name, photo in PHOTOS.items():
        save(tmp_path / f"in/{name}.bmp", photo)
    write_clip(tmp_path / "in/clip.mp4", [PHOTOS["a"]] * 2)
    write_as_released(tmp_path / "out", tmp_path / "in")
    return tmp_path / "out"


def old_files(out):
    return {path: data for path, data in snapshot(out).items() if path.name != "predictions.json"}


def test_it_opens_without_its_photos_and_nothing_in_it_changes(out, tmp_path):
    shutil.rmtree(tmp_path / "in")
    before = snapshot(out)
    command("results", out)
    assert snapshot(out).items() >= before.items() and not list(out.rglob("*(new)*"))
    assert column(out, "file", "objects") == [
        ("a.bmp", "2"),
        ("clip.mp4", "2"),
        ("deep/b.bmp", "0"),
    ]
    store = open_results(out)
    assert store.small_picture(store.entries()[0]).size == (64, 48)


def test_it_can_be_added_to(out, tmp_path):
    before, listed = old_files(out), COCO(out / "predictions.json")
    save(tmp_path / "more/a.bmp", staged((9, 9, 9, 0.8), seed=3))
    run_job(out, tmp_path / "more")
    assert snapshot(out).items() >= before.items() and (out / "masks/a_2.png").exists()
    coco = COCO(out / "predictions.json")
    masks = [[row["segmentation"] for row in one.anns.values()] for one in (listed, coco)]
    assert len(coco.imgs) == 5 and masks[1][:-1] == masks[0]


@pytest.mark.parametrize("keep_times", [True, False])
def test_its_photos_are_known_again_in_another_place(out, tmp_path, keep_times):
    before = old_files(out)
    (tmp_path / "in").rename(tmp_path / "pond")
    for path in () if keep_times else (tmp_path / "pond").rglob("*.*"):
        os.utime(path, (1e9, 1e9))
    run_job(out, tmp_path / "pond")
    assert column(out, "file") == ["a.bmp", "clip.mp4", "deep/b.bmp"]
    assert snapshot(out).items() >= before.items()
    assert not [path for path in out.rglob("*(new)*") if "clip" not in str(path)]


def test_another_photo_of_that_name_and_size_is_not_taken_for_the_old_one(out, tmp_path):
    save(tmp_path / "in/a.bmp", staged(seed=7))
    os.utime(tmp_path / "in/a.bmp", (1e9, 1e9))
    run_job(out, tmp_path / "in/a.bmp")
    assert column(out, "file", "objects")[:2] == [("a (earlier 1).bmp", "2"), ("a.bmp", "0")]


def test_changes_go_beside_its_files(out):
    listed = (out / "predictions.json").read_text().replace('"score": 0.9', '"score": 0.1')
    (out / "predictions.json").write_text(listed)
    before, store = snapshot(out), open_results(out)
    Decisions(store).mark_empty(store.entries()[0].id)
    command("results", out)
    assert snapshot(out).items() >= before.items()
    assert not np.any(Image.open(out / "masks/a (new).png"))
    assert len(COCO(out / "predictions (new).json").anns) == 4
