"""Other tools' formats, cut-outs and copies."""

import json
import shutil
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from support import StandIn, command, run_job, save, snapshot, staged, turned, write_clip

from mask2camouflage.data.loading import load
from mask2camouflage.io import rle
from mask2camouflage.survey.decisions import Decisions
from mask2camouflage.survey.formats.outlines import joined

PHOTO = staged((4, 6, 12, 0.9), (30, 20, 16, 0.7), (52, 2, 8, 0.2))
MASKS = [PHOTO[..., 2] * (PHOTO[..., 1] == 0) == blue for blue in (180, 140)]


def drawn(*polygons):
    flat = [np.ravel(polygon).tolist() for polygon in polygons]
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(flat, 48, 64))).astype(bool)


def assert_masks(found, expected=MASKS):
    for mask, truth in zip(found, expected, strict=True):
        assert (mask != truth).sum() <= 0.01 * truth.sum()


@pytest.fixture
def out(tmp_path):
    """Two animals in a rotated TIFF, one renamed; an empty photo, a broken one, and a clip."""
    save(tmp_path / "in/pond/a #1.tif", np.rot90(PHOTO), **turned(6))
    save(tmp_path / "in/empty.jpg", staged(seed=1))
    (tmp_path / "in/broken.jpg").write_text("no photo")
    write_clip(tmp_path / "in/clip.mp4", [staged(), *[staged((8, 8, 16, 0.8))] * 2])
    store = run_job(tmp_path / "out", tmp_path / "in")
    _, _, empty, photo = store.entries()
    Decisions(store).rename(photo.id, store.subjects(photo)[1].id, 'owl <"é">')
    Decisions(store).confirm(empty.id)
    return tmp_path / "out"


def test_coco(out, tmp_path):
    command("results", out, "--format", "coco", "-o", tmp_path / "all.json")
    coco = COCO(tmp_path / "all.json")
    *_, empty, photo = coco.imgs.values()
    assert (empty["file_name"], photo["file_name"]) == ("empty.jpg", "pond/a #1.tif")
    rows = coco.imgToAnns[photo["id"]]
    assert np.array_equal([coco.annToMask(row) for row in rows], MASKS)
    assert [coco.cats[row["category_id"]]["name"] for row in rows] == ["moth", 'owl <"é">']
    command("results", out, "--format", "coco", "-o", tmp_path, "--only", "checked")
    assert [row["file_name"] for row in COCO(tmp_path / "coco.json").imgs.values()] == ["empty.jpg"]


def test_yolo(out, tmp_path):
    command("results", out, "--format", "yolo", "-o", tmp_path / "yolo")
    settings = yaml.safe_load((tmp_path / "yolo/data.yaml").read_bytes())
    assert settings["names"] == {0: "moth", 1: 'owl <"é">'}
    images, labels = (
        sorted(str(file.relative_to(folder).with_suffix("")) for file in folder.rglob("*.*"))
        for folder in (tmp_path / "yolo" / settings["train"], tmp_path / "yolo/labels")
    )
    assert images == labels == ["clip/frame_000001", "clip/frame_000002", "empty", "pond/a #1"]
    assert not (tmp_path / "yolo/labels/empty.txt").read_text()
    rows = [
        row.split() for row in (tmp_path / "yolo/labels/pond/a #1.txt").read_text().splitlines()
    ]
    assert [row[0] for row in rows] == ["0", "1"]
    assert_masks(drawn(np.array(row[1:], float).reshape(-1, 2) * (64, 48)) for row in rows)


def test_an_object_in_pieces_is_one_outline_with_no_more_pixels():
    square = np.array([(0, 0), (8, 0), (8, 8), (0, 8)], float)
    pieces = [square + shift for shift in ((2, 2), (40, 5), (20, 30))]
    assert_masks([drawn(joined(pieces))], [drawn(*pieces)])


def test_labelme(out, tmp_path):
    command("results", out, "--format", "labelme", "-o", tmp_path / "me")
    content = json.loads((tmp_path / "me/pond/a #1.json").read_text())
    picture = ImageOps.exif_transpose(Image.open(tmp_path / "me/pond" / content["imagePath"]))
    assert picture.size == (content["imageWidth"], content["imageHeight"]) == (64, 48)
    assert np.asarray(picture)[MASKS[0]][:, 0].mean() > 220
    assert [(s["label"], s["group_id"]) for s in content["shapes"]] == [
        ("moth", 1),
        ('owl <"é">', 2),
    ]
    assert_masks(drawn(shape["points"]) for shape in content["shapes"])


def test_label_studio(out, tmp_path):
    command("results", out, "--format", "label-studio", "-o", tmp_path / "ls/tasks.json")
    *_, empty, photo = tasks = json.loads((tmp_path / "ls/tasks.json").read_text())
    for task in tasks:
        assert (tmp_path / "ls" / unquote(task["data"]["image"].split("?d=")[1])).is_file()
    assert empty["annotations"] == [{"result": []}] and "annotations" not in photo
    regions = photo["predictions"][0]["result"]
    assert_masks(drawn(np.multiply(r["value"]["points"], (0.64, 0.48))) for r in regions)
    tool = ElementTree.parse(tmp_path / "ls/tasks.xml").find("PolygonLabels")
    assert {(r["from_name"], r["to_name"]) for r in regions} == {
        (tool.get("name"), tool.get("toName"))
    }
    assert [r["value"]["polygonlabels"] for r in regions] == [
        [label.get("value")] for label in tool
    ]


def test_megadetector(out, tmp_path):
    command("results", out, "--format", "megadetector", "-o", tmp_path / "md.json")
    content = json.loads((tmp_path / "md.json").read_text())
    assert content["info"]["format_version"] == "1.4"
    broken, clip, empty, photo = content["images"]
    assert all((tmp_path / "in" / image["file"]).is_file() for image in content["images"])
    assert broken["failure"] and broken["detections"] is None and empty["detections"] == []
    assert clip["frame_rate"] == 10 and [d["frame_number"] for d in clip["detections"]] == [1, 2]
    moth, owl = photo["detections"]
    assert moth["bbox"] == pytest.approx([4 / 64, 6 / 48, 12 / 64, 12 / 48])
    assert (moth["conf"], owl["conf"]) == (0.9, 1.0)
    assert content["detection_categories"][owl["category"]] == "animal"
    assert content["classification_categories"][owl["classifications"][0][0]] == 'owl <"é">'


def names(folder):
    return sorted(
        file.name for file in folder.rglob("*.*") if file.suffix != ".jsonl" and file.is_file()
    )


def test_cutouts_and_copies_follow_the_threshold(out, tmp_path):
    line = ("results", out, "--cutouts", tmp_path / "cut", "--copy-photos", tmp_path / "in/found")
    command(*line)
    assert names(tmp_path / "cut") == ["a #1_1.png", "a #1_2.png", "clip_1.png"]
    cutout = np.asarray(Image.open(tmp_path / "cut/pond/a #1_1.png"))
    assert cutout.shape == (12, 12, 4) and (cutout == (255, 0, 180, 255)).all()
    assert (tmp_path / "in/found/clip.mp4").read_bytes() == (tmp_path / "in/clip.mp4").read_bytes()
    assert len(run_job(out, tmp_path / "in").entries()) == 4  # The copies are no new photos.
    command(*line, "--threshold", 0.95)
    assert names(tmp_path / "cut") == ["a #1_1.png"] and names(tmp_path / "in/found") == [
        "a #1.tif"
    ]


def test_a_cutout_is_clear_outside_its_mask(tmp_path):
    save(tmp_path / "a.png", staged((0, 0, 8, 0.9), (4, 4, 8, 0.9)))
    run_job(tmp_path / "out", tmp_path / "a.png")
    command("results", tmp_path / "out", "--cutouts", tmp_path / "cut")
    alpha = np.asarray(Image.open(tmp_path / "cut/a_1.png"))[..., 3]
    assert (alpha == 255).sum() == 112 and (alpha == 0).sum() == 32


def test_the_last_copy_of_a_photo_is_never_removed(out, tmp_path):
    command("results", out, "--copy-photos", tmp_path / "found")
    shutil.rmtree(tmp_path / "in")
    command("results", out, "--copy-photos", tmp_path / "found", "--threshold", 0.95)
    assert names(tmp_path / "found") == ["a #1.tif", "clip.mp4"]
    with pytest.raises(SystemExit, match=r"1 originals are gone.*a #1\.tif"):
        command("results", out, "--cutouts", tmp_path / "cut")
    command("results", out, "--cutouts", tmp_path / "cut", "--originals", tmp_path / "found")
    assert names(tmp_path / "cut") == ["a #1_1.png"]


def test_an_export_replaces_only_its_own_unchanged_files(out, tmp_path):
    line = ("results", out, "--format", "labelme", "-o", tmp_path / "me")
    command(*line)
    command(*line)
    save(tmp_path / "wood/empty.jpg", staged(seed=5))
    run_job(tmp_path / "other", tmp_path / "wood")
    with pytest.raises(SystemExit, match="exported from other results"):
        command("results", tmp_path / "other", *line[2:])
    (tmp_path / "me/pond/a #1.json").write_text("corrected")
    before = snapshot(tmp_path / "me")
    with pytest.raises(SystemExit, match=r"a #1\.json: exists"):
        command(*line, "--threshold", 0.1)
    assert snapshot(tmp_path / "me") == before


def test_labelme_files_can_go_beside_the_photos(tmp_path):
    save(tmp_path / "in/a.png", PHOTO)
    run_job(tmp_path / "out", tmp_path / "in")
    command("results", tmp_path / "out", "--format", "labelme", "-o", tmp_path / "in")
    assert names(tmp_path / "in") == ["a.json", "a.png"]
    assert len(run_job(tmp_path / "out", tmp_path / "in").entries()) == 1


@pytest.mark.parametrize("form", ["yolo", "labelme"])
def test_an_export_loads_as_a_data_set(out, tmp_path, form):
    command("results", out, "--format", form, "-o", tmp_path / "set")
    dataset = load(str(tmp_path / "set"))
    (photo,) = (image for image in dataset.images if "a #1" in image["file_name"])
    assert len(dataset.images) == 4
    assert_masks(rle.decode(row["segmentation"]) for row in dataset.by_image()[photo["id"]])


def test_other_results_never_rename_the_classes_of_a_yolo_export(tmp_path):
    for name in ("moth", "owl"):
        save(tmp_path / f"{name}.png", PHOTO)
        run_job(tmp_path / name, tmp_path / f"{name}.png", predictor=StandIn(name=name))
    for _ in range(2):
        command("results", tmp_path / "moth", "--format", "yolo", "-o", tmp_path / "yolo")
    before = snapshot(tmp_path / "yolo")
    with pytest.raises(SystemExit, match="other results"):
        command("results", tmp_path / "owl", "--format", "yolo", "-o", tmp_path / "yolo")
    assert snapshot(tmp_path / "yolo") == before
