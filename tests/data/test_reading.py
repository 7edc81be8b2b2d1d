"""Users' folders and files, as they are."""

import json
import shutil
import unicodedata
from pathlib import Path

import cv2
import numpy as np
import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import (
    TINY,
    command,
    pair,
    save,
    shared,
    snapshot,
    train_net,
    turned,
)

from mask2camouflage import InputError, Predictor
from mask2camouflage.config import detectron2_config
from mask2camouflage.data import mask_folders
from mask2camouflage.data.catalog import training_records
from mask2camouflage.data.loading import load
from mask2camouflage.data.mappers import TrainingMapper
from mask2camouflage.data.synthetic import make_scene
from mask2camouflage.io import rle

PHOTO, LABELS = make_scene(3, 60, 90)
MASK = LABELS > 0


def masks_of(name):
    return [rle.decode(annotation["segmentation"]) for annotation in load(str(name)).annotations]


def coco(names, category=1):
    return {
        "info": {},
        "images": [
            {"id": n, "file_name": name, "height": 60, "width": 90} for n, name in enumerate(names)
        ],
        "categories": [{"id": category, "name": "moth"}],
        "annotations": [
            {
                "id": 2 * n + k,
                "image_id": n,
                "category_id": category,
                "iscrowd": 0,
                **rle.geometry(rle.encode(k == LABELS)),
            }
            for n in range(len(names))
            for k in (1, 2)
        ],
    }


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return str(path)


COD = ["COD10K-CAM-1-Fish-1", "COD10K-CAM-2-Cat-2", "COD10K-NonCAM-1-Sky-3"]
CAMO, CAMO_TEST, NUMBERS = ["camourflage_00001"], ["camourflage_01001"], ["12", "7"]


def siblings(folder, names, photos, masks, instances=None):
    return (
        f"{folder}/{photos}",
        names,
        f"{folder}/{masks}",
        instances and f"{folder}/{instances}",
        None,
    )


# For each set: the photo folder, the names, the masks, the instance masks, the JSON file.
USERS_LAYOUTS = {
    **{
        f"COD10K download {version}": {
            f"cod10k_{part.lower()}": (
                *siblings(f"COD10K-{version}/{part}", COD, "Image", "GT_Object", "GT_Instance")[:4],
                f"COD10K-{version}/{part}/CAM_Instance_{part}.json" if version == "v3" else None,
            )
            for part in ("Train", "Test")
        }
        for version in ("v2", "v3")
    },
    "OSFormer": {
        "cod10k_train": (
            "COD10K-v3/Train/Image",
            COD,
            None,
            None,
            "COD10K-v3/annotations/train_instance.json",
        ),
        "cod10k_test": (
            "COD10K-v3/Test/Image",
            COD,
            None,
            None,
            "COD10K-v3/annotations/test2026.json",
        ),
        "nc4k_test": ("NC4K/Imgs", NUMBERS, None, None, "NC4K/nc4k_test.json"),
    },
    "DCNet": {
        "cod10k_train": (
            "COD10K/Train_Image_CAM",
            COD[:2],
            None,
            None,
            "COD10K/train_instance.json",
        ),
        "cod10k_test": (
            "COD10K/Test_Image_CAM",
            COD[:2],
            None,
            None,
            "COD10K/annotations/test2026.json",
        ),
        "nc4k_test": ("NC4K/test/image", NUMBERS, None, None, "NC4K/nc4k_test.json"),
    },
    "NC4K download": {"nc4k_test": siblings("NC4K", NUMBERS, "Imgs", "GT", "Instance")},
    "CAMO download": {
        "camo_train": siblings("CAMO-V.1.0-CVIU2019", CAMO, "Images/Train", "GT"),
        "camo_test": siblings("CAMO-V.1.0-CVIU2019", CAMO_TEST, "Images/Test", "GT"),
    },
    **{
        f"SINet {folder}": {
            "cod10k_train": siblings(folder, COD, photos, "GT"),
            "camo_train": siblings(folder, CAMO, photos, "GT"),
            "cod10k_test": siblings("TestDataset/COD10K", COD, photos, "GT"),
            "camo_test": siblings("TestDataset/CAMO", CAMO_TEST, photos, "GT"),
            "nc4k_test": siblings("TestDataset/NC4K", NUMBERS, photos, "GT"),
            "chameleon_test": siblings("TestDataset/CHAMELEON", ["animal-1"], photos, "GT"),
        }
        for folder, photos in (("TrainDataset", "Image"), ("TrainValDataset", "Imgs"))
    },
    "ZoomNeXt": {
        "cod10k_train": siblings("Train/COD10K-TR", COD, "Image", "Mask"),
        "camo_train": siblings("Train/CAMO-TR", CAMO, "Image", "Mask"),
        "cod10k_test": siblings("Test/COD10K-TE", COD, "Image", "Mask"),
        "camo_test": siblings("Test/CAMO-TE", CAMO_TEST, "Image", "Mask"),
        "chameleon_test": siblings("Test/CHAMELEON", ["animal-1"], "Image", "Mask"),
    },
    "BiRefNet": {
        "cod10k_train": siblings("COD/TR-COD10K", COD, "im", "gt"),
        "camo_train": siblings("COD/TR-CAMO", CAMO, "im", "gt"),
        "cod10k_test": siblings("COD/TE-COD10K", COD, "im", "gt"),
        "camo_test": siblings("COD/TE-CAMO", CAMO_TEST, "im", "gt"),
        "nc4k_test": siblings("COD/NC4K", NUMBERS, "im", "gt"),
        "chameleon_test": siblings("COD/CHAMELEON", ["animal-1"], "im", "gt"),
    },
}


@pytest.mark.parametrize("layout", USERS_LAYOUTS)
def test_public_layouts_register_as_they_are(layout, tmp_path, monkeypatch, caplog, capsys):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    for photos, names, masks, instances, file in USERS_LAYOUTS[layout].values():
        for name in names:
            save(tmp_path / photos / f"{name}.jpg", PHOTO)
            (tmp_path / photos / f"._{name}.jpg").write_bytes(b"resource fork")
            for folder, array in ((masks, MASK), (instances, LABELS * 60)):
                if folder:
                    save(tmp_path / folder / f"{name}.png", array)
        save(tmp_path / photos / "__MACOSX" / "extra.jpg", PHOTO)
        if file:
            write(tmp_path / file, coco([f"{name}.jpg" for name in names]))
    for dataset, (photos, names, _, instances, file) in USERS_LAYOUTS[layout].items():
        records = DatasetCatalog.get(dataset)
        expected = {
            str(tmp_path / photos / f"{name}.jpg") for name in names if "NonCAM" not in name
        }
        assert {record["file_name"] for record in records} == expected
        assert {len(record["annotations"]) for record in records} == {2 if instances or file else 1}
        assert MetadataCatalog.get(dataset).thing_classes == ["moth" if file else "camouflaged"]
        if file:
            assert {image["file_name"] for image in load(str(tmp_path / file)).images} == expected
    assert not caplog.text
    command("data", "check", tmp_path)
    assert capsys.readouterr().out.count(" photos, ") >= len(USERS_LAYOUTS[layout])


def test_a_missing_set_says_where_we_looked_and_where_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    with pytest.raises(InputError, match=f"{tmp_path}.*TestDataset/NC4K.*https://"):
        DatasetCatalog.get("nc4k_test")


@pytest.mark.parametrize(
    ("file", "photo", "listed"),
    [
        ("annotations/instances_default.json", "images/default/a.jpg", "a.jpg"),  # CVAT
        ("annotations/instances_default.json", "images/day 1/a.jpg", "day 1/a.jpg"),
        ("_annotations.coco.json", "a.jpg", "a.jpg"),  # Roboflow
        ("annotations/instances_train2017.json", "train2017/a.jpg", "a.jpg"),  # COCO
        ("result.json", "images/a.jpg", "/label-studio/data/upload/1/a.jpg"),  # Label Studio
        ("result.json", "images/a.jpg", "C:\\Users\\me\\images\\a.jpg"),
        ("mes données.json", unicodedata.normalize("NFD", "images/été 1.jpg"), "été 1.jpg"),
    ],
)
def test_annotation_tools_exports(file, photo, listed, tmp_path):
    folder = tmp_path / "relevé 2"
    save(folder / photo, PHOTO)
    write(folder / file, coco([listed]))
    for name in (folder, folder / file):
        assert load(str(name)).images[0]["file_name"] == str(folder / photo)


def test_json_as_people_save_it(tmp_path):
    save(tmp_path / "photos" / "é.jpg", PHOTO)
    clean = load(write(tmp_path / "clean.json", coco(["photos/é.jpg"])))
    content = coco(["photos\\é.jpg"])
    del content["info"]
    content["categories"].insert(0, {"id": 0, "name": "project", "supercategory": "none"})
    content["categories"][1]["supercategory"] = "project"
    for annotation in content["annotations"]:
        del annotation["area"], annotation["bbox"], annotation["iscrowd"]
    for encoding in ("utf-8-sig", "utf-16"):
        text = json.dumps(content, indent=1, ensure_ascii=False).replace("\n", "\r\n")
        (tmp_path / "saved.json").write_bytes(text.encode(encoding))
        assert load(str(tmp_path / "saved.json")) == clean


@pytest.mark.parametrize("ids", [[0], [1], [3, 7]])
def test_every_kind_of_annotation_trains_and_scores_with_its_own_ids(ids, tiny_weights, tmp_path):
    ring = np.zeros((60, 90), bool)
    ring[10:40, 50:80], ring[20:30, 60:70] = True, False
    runs = {"size": [60, 90], "counts": [600, 900, 3900]}
    kinds = [[[5, 5, 30, 5, 30, 25, 5, 25]], rle.encode(ring), runs, runs]
    content = coco(["a.jpg", "empty.jpg"])
    content["categories"] = [{"id": number, "name": f"kind {number}"} for number in ids]
    content["annotations"] = [
        {
            "image_id": 0,
            "category_id": ids[n % len(ids)],
            "segmentation": kind,
            "iscrowd": int(n == 3),
        }
        for n, kind in enumerate(kinds)
    ]
    for name in ("a.jpg", "empty.jpg"):
        save(tmp_path / name, PHOTO)
    file = write(tmp_path / "all.json", content)
    assert [mask.sum() for mask in masks_of(file)] == [500, 800, 900, 900]
    sample = TrainingMapper(detectron2_config(TINY))(training_records([file])[0][0])
    assert len(sample["instances"]) == 3
    scores = train_net(
        "--config-file",
        TINY,
        "--train-data",
        file,
        "--test-data",
        file,
        "MODEL.WEIGHTS",
        tiny_weights,
        "SOLVER.BASE_LR",
        1e-4,
        "OUTPUT_DIR",
        tmp_path / "out",
    )
    (results,) = (tmp_path / "out").glob("inference/*/coco_instances_results.json")
    found = {record["category_id"] for record in json.loads(results.read_text())}
    assert found and found <= set(ids)
    truth = COCO()
    truth.dataset = load(file).coco()
    truth.createIndex()
    records = [{k: v for k, v in x.items() if k != "bbox"} for x in json.loads(results.read_text())]
    scorer = COCOeval(truth, truth.loadRes(records), "segm")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert scores[file]["segm"]["AP"] == pytest.approx(100 * scorer.stats[0], abs=1e-3)
    predictor = Predictor(tmp_path / "out" / "model_final.pth", threshold=0)
    assert predictor.categories == [(number, f"kind {number}") for number in ids]
    assert {record["category_id"] for record in predictor(PHOTO).to_coco()} <= set(ids)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.pop("images"), "'images' is missing"),
        (lambda c: c["images"][0].update(file_name="gone.jpg"), "gone.jpg.*not found"),
        (lambda c: c["annotations"][0].update(segmentation=[], bbox=[]), "a.jpg.*no mask"),
        (lambda c: c["annotations"][0].update(category_id=9), r"\[9\], which are not listed"),
        (lambda c: c["annotations"][0].update(image_id=9), "not listed"),
        (
            lambda c: c["annotations"][0].update(segmentation={"size": [60, 90], "counts": [5]}),
            "run lengths",
        ),
        (lambda c: c["annotations"][0].update(segmentation=[[0, 0, 1e9, 0, 5, 5]]), "far outside"),
    ],
)
def test_a_bad_json_names_the_cause(change, message, tmp_path):
    save(tmp_path / "a.jpg", PHOTO)
    content = coco(["a.jpg"])
    change(content)
    with pytest.raises(InputError, match=message):
        load(write(tmp_path / "bad.json", content))


@pytest.mark.parametrize("frame", ["raw", "upright"])
@pytest.mark.parametrize("truth", ["mask", "json"])
def test_exif_6_is_aligned_by_the_sizes(frame, truth, tmp_path):
    mask = np.rot90(MASK) if frame == "raw" else MASK
    save(tmp_path / "images" / "a.jpg", np.rot90(PHOTO), **turned(6))
    if truth == "mask":
        save(tmp_path / "masks" / "a.png", mask)
    else:
        content = coco(["a.jpg"])
        content["images"][0].update(height=mask.shape[0], width=mask.shape[1])
        content["annotations"] = [
            {"image_id": 0, "category_id": 1, "segmentation": rle.encode(mask)}
        ]
        write(tmp_path / "all.json", content)
    assert np.array_equal(masks_of(tmp_path), [MASK])


def test_exif_3_is_taken_as_upright_and_reported(tmp_path, capsys):
    pair(tmp_path, MASK)
    save(tmp_path / "images" / "a.jpg", np.rot90(PHOTO, 2), **turned(3))
    assert np.array_equal(masks_of(tmp_path), [MASK])
    command("data", "check", tmp_path)
    assert "taken as upright" in capsys.readouterr().out


def test_masks_slightly_off_are_resized_in_one_message(tmp_path, caplog):
    for name in "abc":
        pair(tmp_path, Image.fromarray(MASK).resize((92, 60)), name)
    assert all((mask == MASK).mean() > 0.98 for mask in masks_of(tmp_path))
    assert len(caplog.records) == 1 and "3 files" in caplog.text
    with pytest.raises(InputError, match=r"d\.png: is 60 x 90, but its photo is 90 x 60"):
        load(pair(tmp_path, MASK.T, "d"))


def palette_image(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    return image


def soft(mask):
    blurred = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1)
    return (np.where(mask, np.maximum(blurred, 0.55), np.minimum(blurred, 0.45)) * 255).astype(
        np.uint8
    )


BYTES = MASK.astype(np.uint8)


@pytest.mark.parametrize(
    "mask",
    [
        BYTES,
        BYTES * 255,
        BYTES.astype(np.uint16) * 65535,
        np.dstack([BYTES * 255] * 3),
        np.dstack([BYTES * 128, BYTES * 0, BYTES * 0]),
        np.dstack([BYTES * 0] * 3 + [BYTES * 255]),
        np.dstack([BYTES * 0 + 255] * 3 + [BYTES * 255]),
        palette_image(1 - BYTES, [255, 255, 255, 0, 0, 0]),
        soft(MASK),
        np.dstack([soft(MASK)] * 3),
    ],
)
def test_binary_masks_in_any_form(mask, tmp_path):
    assert np.array_equal(masks_of(pair(tmp_path, mask)), [MASK])


@pytest.mark.parametrize(
    "mask",
    [
        LABELS,
        LABELS * 127,
        LABELS.astype(np.uint16) * 1000,
        np.array([[0, 0, 0], [0, 0, 200], [200, 0, 0]], np.uint8)[LABELS],
        palette_image(LABELS, [0, 0, 0, 9, 9, 9, 9, 9, 9]),
        palette_image((LABELS + 2) % 3, [0, 0, 200, 200, 0, 0, 0, 0, 0]),
    ],
)
@pytest.mark.parametrize("folder", ["masks", "Instance"])
def test_instance_masks_in_any_form(mask, folder, tmp_path):
    save(tmp_path / "images" / "a.jpg", PHOTO)
    save(tmp_path / folder / "a.png", mask)
    assert np.array_equal(masks_of(tmp_path), [LABELS == 1, LABELS == 2])


def test_pairs_are_made_by_name_and_strays_are_named(tmp_path, caplog):
    pair(tmp_path, MASK, "b")
    save(tmp_path / "images" / "a.jpg", PHOTO)
    save(tmp_path / "masks" / "c.png", ~MASK)
    assert np.array_equal(masks_of(tmp_path), [MASK])
    assert (
        "a.jpg: a photo with no mask" in caplog.text
        and "c.png: a mask with no photo" in caplog.text
    )
    save(tmp_path / "images" / "b.png", PHOTO)
    with pytest.raises(InputError, match="same name"):
        load(str(tmp_path))


def test_a_brighter_stray_value_does_not_erase_the_object(tmp_path):
    mask = BYTES.copy()
    mask[0, 0] = 255
    assert np.array_equal(masks_of(pair(tmp_path, mask))[0], MASK)


def test_a_photo_is_not_taken_for_a_mask(tmp_path):
    with pytest.raises(InputError, match="like a photo"):
        load(pair(tmp_path, PHOTO))


def test_linked_folders_are_entered_and_loops_end(tmp_path):
    pair(tmp_path / "elsewhere", MASK)
    pair(tmp_path / "set", MASK)
    for kind in ("images", "masks"):
        (tmp_path / "set" / kind / "linked").symlink_to(tmp_path / "elsewhere" / kind)
        (tmp_path / "set" / kind / "loop").symlink_to(tmp_path / "set" / kind)
    assert len(masks_of(tmp_path / "set")) == 2


def test_json_beside_masks(tiny_weights, tmp_path, caplog):
    pair(tmp_path, MASK)
    command("predict", tmp_path / "images", "--model", tiny_weights, "--output", tmp_path / "out")
    shutil.copy(tmp_path / "out/predictions.json", tmp_path)
    assert np.array_equal(masks_of(tmp_path), [MASK])
    content = coco(["a.jpg"])
    for annotation in content["annotations"]:
        annotation["iscrowd"] = 1
    write(tmp_path / "all.json", content)
    dataset = load(pair(tmp_path, MASK, "added later"))
    assert [annotation["iscrowd"] for annotation in dataset.annotations] == [0, 0]
    assert "added later.jpg: has a mask, but is left out" in caplog.text


def test_a_second_start_decodes_no_mask_unless_one_changed(tmp_path, monkeypatch):
    first = load(pair(tmp_path, MASK))
    with monkeypatch.context() as patch:
        patch.setattr(mask_folders, "read_mask", None)
        assert load(str(tmp_path)) == first
    assert np.array_equal(masks_of(pair(tmp_path, MASK[::-1])), [MASK[::-1]])


def test_the_odd_files():
    dataset = load(str(shared("data/odd")))
    assert len(dataset.images) == len(dataset.annotations) == 4
    assert sorted(Path(problem.file).stem for problem in dataset.problems) == [
        "animal-74",
        "camourflage_00013",
    ]
    for image, annotation in zip(dataset.images, dataset.annotations, strict=True):
        photo = Image.open(image["file_name"])
        truth = Image.open(shared("data/odd/GT") / f"{Path(image['file_name']).stem}.png").convert(
            "L"
        )
        assert (
            rle.decode(annotation["segmentation"]) == (np.asarray(truth.resize(photo.size)) > 128)
        ).mean() > 0.998


def test_the_nc4k_sample_has_its_218_instances():
    assert len(load(str(shared("data/TestDataset/NC4K"))).annotations) == 218


def test_check_finds_copies_and_broken_files_and_changes_nothing(tmp_path, capsys):
    photos = [Image.fromarray(make_scene(seed, 120, 180)[0]) for seed in range(5)]
    files = {
        "train/images/0.png": photos[0],
        "train/images/1.png": photos[1],
        "val/images/copy.jpg": photos[1].resize((90, 60)),
        "val/images/new.jpg": photos[2],
        "val/images/cut.jpg": photos[3],
    }
    for name, photo in files.items():
        save(tmp_path / name, photo, quality=40)
        save(
            (tmp_path / name.replace("images", "masks")).with_suffix(".png"),
            Image.new("L", photo.size),
        )
    cut = tmp_path / "val/images/cut.jpg"
    cut.write_bytes(cut.read_bytes()[:-500])
    before = snapshot(tmp_path)
    with pytest.raises(SystemExit, match="1"):
        command("data", "check", tmp_path)
    report = capsys.readouterr().out
    assert f"copy.jpg: a copy of the training photo {tmp_path}/train/images/1.png" in report
    assert (
        "cut.jpg: cannot be read" in report
        and "new.jpg" not in report
        and "train: 2 photos" in report
    )
    assert snapshot(tmp_path) == before


def test_convert_and_show(scenes, tmp_path):
    shutil.copytree(scenes, tmp_path / "data")
    before = snapshot(tmp_path / "data")
    command("data", "convert", tmp_path / "data", "--output", tmp_path / "json" / "all.json")
    assert np.array_equal(masks_of(tmp_path / "json" / "all.json"), masks_of(scenes))
    first = json.loads((tmp_path / "json" / "all.json").read_text())["annotations"][0]
    assert np.array_equal(
        coco_mask.decode(first["segmentation"]),
        np.asarray(Image.open(scenes / "instances/scene_0000.png")) == 1,
    )
    command("data", "show", tmp_path / "data", "--output", tmp_path / "sheet.png", "--count", 4)
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 20
    with pytest.raises(SystemExit, match="exists already"):
        command(
            "data", "show", tmp_path / "data", "--output", tmp_path / "data/images/scene_0000.png"
        )
    assert snapshot(tmp_path / "data") == before
