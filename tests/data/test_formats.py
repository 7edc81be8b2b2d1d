"""What annotation tools export: CVAT, LabelMe, YOLO, zip files and sets in splits."""

import base64
import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from drawn import (
    FIRST,
    HEIGHT,
    SECOND,
    WIDTH,
    assert_masks,
    coco,
    corners,
    mask_set,
    objects,
    photo,
    write,
)
from PIL import Image
from support import command, save

from mask2camouflage import InputError
from mask2camouflage.data.catalog import get_records, training_records
from mask2camouflage.data.loading import load
from mask2camouflage.io import rle

MOTH = [("moth", 600)]


def test_cvats_brush_masks_are_objects_and_real_crowds_stay(tmp_path):
    photo(tmp_path / "a.jpg")
    crowd = {"segmentation": rle.encode(SECOND), "iscrowd": 1}
    brush = crowd | {"attributes": {"occluded": False}}
    assert objects(write(tmp_path / "a.json", coco(["a.jpg"], [{}, brush, crowd]))) == [
        *MOTH * 2,
        ("moth", -600),
    ]


def test_cvats_subsets_are_one_set(tmp_path, capsys):
    for subset, classes in {"site_a": ["moth", "frog"], "site_b": ["frog", "moth"]}.items():
        photo(tmp_path / f"images/{subset}/a.jpg", len(classes[0]))
        write(tmp_path / f"annotations/instances_{subset}.json", coco(["a.jpg"], [{}], classes))
    assert objects(tmp_path) == [*MOTH, ("frog", 600)]
    folders = [Path(image["file_name"]).parent.name for image in load(str(tmp_path)).images]
    assert folders == ["site_a", "site_b"]
    assert objects(tmp_path / "annotations/instances_site_b.json") == [("frog", 600)]
    command("data", "check", tmp_path)
    assert capsys.readouterr().out.count(" photos, ") == 1


def test_a_box_is_neither_mask_nor_background(tmp_path, caplog):
    photo(tmp_path / "set/a.jpg")
    boxed = {"segmentation": [], "bbox": [55, 35, 30, 20]}
    write(tmp_path / "set/truth.json", coco(["a.jpg"], [{}, boxed]))
    command("data", "convert", tmp_path / "set", "--output", tmp_path / "again.json")
    assert "a.jpg: an object with a box but no mask" in caplog.text
    for name in ("set", "again.json"):
        (record,), _ = training_records([str(tmp_path / name)])
        marks = [(item["iscrowd"], item.get("box_only")) for item in record["annotations"]]
        assert marks == [(0, None), (1, True)]
        assert_masks(tmp_path / name, [FIRST, SECOND])
    with pytest.raises(InputError, match="boxes alone"):
        load(str(write(tmp_path / "set/truth.json", coco(["a.jpg"], [boxed]))))


def shape(points, kind="polygon", label="moth", **more):
    return {"label": label, "points": points, "shape_type": kind, "group_id": None} | more


def labelme(*shapes, **more):
    size = {"imageHeight": HEIGHT, "imageWidth": WIDTH}
    return {"shapes": shapes, "imagePath": "a.jpg", "imageData": None} | size | more


def encoded(array):
    Image.fromarray(array).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


ONE, OTHER = shape(corners()), shape(corners(55, 35))


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ([ONE, OTHER | {"label": "frog"}], [*MOTH, ("frog", 600)]),
        ([ONE, OTHER | {"label": "Moth "}], MOTH * 2),
        ([ONE | {"group_id": 0}, OTHER | {"group_id": 0}], [("moth", 1200)]),
        ([ONE, shape(corners(30, 20), label="_background_")], [("moth", 500)]),
        ([OTHER | {"label": "__ignore__"}, ONE], [("moth", -600), *MOTH]),
        ([ONE, shape([[85, 55], [55, 35]], "rectangle")], [*MOTH, ("moth", -600)]),
        ([shape([[10, 10], [39, 29]], "mask", mask=encoded(np.ones((20, 30), np.uint8)))], MOTH),
        ([shape([[40, 30], [60, 30]], "circle")], [("moth", pytest.approx(400 * np.pi, 0.01))]),
    ],
)
def test_labelme_shapes(shapes, expected, tmp_path):
    photo(tmp_path / "a.jpg")
    write(tmp_path / "a.json", labelme(*shapes))
    assert objects(tmp_path) == expected


@pytest.mark.parametrize(
    ("picture", "file", "path"),
    [
        ("renamed.JPG", "renamed.json", "a.jpg"),
        ("images/a.jpg", "annotations/a.json", "..\\images\\a.jpg"),
        ("images/a.jpg", "labels/a.json", "C:\\old\\a.jpg"),
        ("pond/day 1/a.jpg", "pond/day 1/a.json", "a.jpg"),
    ],
)
def test_labelme_finds_its_photos_and_leaves_out_the_rest(picture, file, path, tmp_path, caplog):
    photo(photo(tmp_path / picture).with_name("unseen.jpg"))
    write(tmp_path / file, labelme(ONE, imagePath=path))
    assert [image["file_name"] for image in load(str(tmp_path)).images] == [str(tmp_path / picture)]
    assert "unseen.jpg: a photo with no LabelMe file" in caplog.text


def test_labelme_with_the_photo_inside(tmp_path):
    pixels = np.asarray(Image.open(photo(tmp_path / "a.jpg")))
    file = write(tmp_path / "set/a.json", labelme(ONE, imageData=encoded(pixels)))
    assert objects(file.parent) == MOTH
    assert np.array_equal(Image.open(load(str(file.parent)).images[0]["file_name"]), pixels)
    write(file, file.read_text()[:200])
    with pytest.raises(InputError, match=r"a\.json: cannot be read as JSON"):
        load(str(file.parent))


def outline(number=0, left=10, top=10):
    return f"{number} " + " ".join(f"{x / WIDTH:f} {y / HEIGHT:f}" for x, y in corners(left, top))


def yolo(folder, settings, *places):
    for number, place in enumerate(places):
        photo(folder / place / "a.jpg", number)
        write(folder / place.replace("images", "labels") / "a.txt", outline(number) + "\r\n\r\n")
    return write(folder / "data.yaml", settings + "\nnames: [moth, no]")


@pytest.mark.parametrize(
    ("settings", "places"),
    [
        ("path: /old/set\ntrain: images/train\nval: images/val\ntest:", "images/train images/val"),
        (
            "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
            "train/images valid/images",
        ),
        ("train: C:\\set\\images\\train\nval: [images/val]", "images/train images/val"),
        ("path: .\ntrain: train.txt\nval: images/val", "images/train images/val"),
    ],
)
def test_yolo_gives_each_purpose_its_split(settings, places, tmp_path, capsys):
    file = yolo(tmp_path, settings, *places.split())
    write(tmp_path / "train.txt", "data/images/train/a.jpg\n")
    for name in (tmp_path, file):
        assert objects(name) == MOTH and objects(name, for_scoring=True) == [("no", 600)]
    assert objects(tmp_path / places.split()[1]) == [("no", 600)]
    assert_masks(tmp_path, [FIRST])
    command("data", "check", tmp_path)
    assert capsys.readouterr().out.count(" photos, ") == 2


def test_yolo_from_label_studio(tmp_path, caplog):
    for name in "ab":
        photo(tmp_path / f"images/{name}.jpg")
    write(tmp_path / "labels/a.txt", f"{outline(1)}\n0 {70 / 96} {45 / 64} {30 / 96} {20 / 64}")
    assert objects(tmp_path) == [("class 1", 600), ("class 0", -600)]
    write(tmp_path / "classes.txt", "\ufeffstick insect\nmoth\n")
    assert objects(tmp_path) == [*MOTH, ("stick insect", -600)]
    assert len(load(str(tmp_path)).images) == 2 and "b.jpg: no label file" in caplog.text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (outline(7), "no class 7"),
        (outline() + " 0.93", "pairs"),
        ("0 10 10 40 10 40 30", "shares"),
        (outline().replace(".", ","), "0,104"),
    ],
)
def test_a_bad_yolo_line_is_named(line, cause, tmp_path):
    yolo(tmp_path, "train: images", "images")
    write(tmp_path / "labels/a.txt", f"{outline()}\n{line}")
    with pytest.raises(InputError, match=rf"a\.txt: line 2 .*{cause}"):
        load(str(tmp_path))


def test_a_set_in_splits_is_never_scored_on_its_training_photos(tmp_path):
    for split in ("train", "valid"):
        photo(tmp_path / split / f"{split}.jpg")
        write(tmp_path / split / "_annotations.coco.json", coco([f"{split}.jpg"], [{}]))
    (scored,), ((trained,), _) = get_records(str(tmp_path)), training_records([str(tmp_path)])
    assert (Path(trained["file_name"]).stem, Path(scored["file_name"]).stem) == ("train", "valid")


def test_a_subfolder_of_the_photos_goes_with_that_of_the_masks(tmp_path):
    mask_set(tmp_path, {"train/a": FIRST, "val/a": SECOND})
    assert_masks(tmp_path / "images/val", [SECOND])


@pytest.mark.parametrize("inside", [".", "set"])
def test_a_zip_loads_as_its_folder_and_follows_changes(inside, tmp_path):
    for mask in (FIRST, SECOND):
        mask_set(tmp_path / "set", {"été": mask})
        root = tmp_path if inside == "set" else tmp_path / "set"
        assert_masks(shutil.make_archive(tmp_path / "export", "zip", root, inside), [mask])


def test_a_zip_from_windows_and_a_broken_one(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "set.ZIP", "w") as archive:
        archive.writestr("set\\images\\a.jpg", photo(tmp_path / "a.jpg").read_bytes())
        archive.writestr("set\\truth.json", json.dumps(coco(["a.jpg"], [{}])))
        archive.writestr("__MACOSX/set/._truth.json", "")
    assert objects(file) == MOTH
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"set\.ZIP: cannot be unpacked"):
        load(str(file))


def test_pascal_vocs_folders(tmp_path):
    photo(tmp_path / "JPEGImages/a.jpg")
    save(tmp_path / "SegmentationClass/a.png", FIRST | SECOND)
    save(tmp_path / "SegmentationObject/a.png", (FIRST + 2 * SECOND).astype(np.uint8))
    assert_masks(tmp_path, [FIRST, SECOND])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": None}, "no label"),
        ({"shape_type": "star"}, "star"),
        ({"points": [[None, 1]] * 3}, "no number"),
    ],
)
def test_a_bad_labelme_shape_is_named(change, cause, tmp_path):
    photo(tmp_path / "a.jpg")
    write(tmp_path / "a.json", labelme(ONE, OTHER | change))
    with pytest.raises(InputError, match=rf"a\.json: .*{cause}"):
        load(str(tmp_path))


def test_coco_with_numbers_as_text_and_a_nameless_class(tmp_path):
    photo(tmp_path / "a.jpg")
    row = {"segmentation": [np.ravel(corners()).astype(str).tolist()], "category_id": "2"}
    content = coco(["a.jpg"], [{}, row], [" moth ", None])
    assert objects(write(tmp_path / "a.json", content)) == [*MOTH, ("class 2", 600)]


def test_yolo_never_trains_on_val_for_want_of_training_labels(tmp_path):
    yolo(tmp_path, "train: images/train\nval: images/val", "images/train", "images/val")
    (tmp_path / "labels/train/a.txt").unlink()
    with pytest.raises(InputError, match="their labels are not found"):
        load(str(tmp_path))


def test_labelme_never_takes_another_sites_photo(tmp_path):
    for name in ("pond/b.jpg", "wood/a.jpg"):
        photo(tmp_path / name)
    write(tmp_path / "pond/a.json", labelme(ONE))
    with pytest.raises(InputError, match=r"its photo a\.jpg is not found"):
        load(str(tmp_path))
