"""Folders of photos with no object, and folders that only look like one."""

import shutil

import numpy as np
import pytest
from drawn import FIRST, coco, mask_set, photo, write
from support import command, save, shared

from mask2camouflage import InputError
from mask2camouflage.data.catalog import training_records
from mask2camouflage.data.loading import load


def test_bare_photos_train_beside_a_labelled_set(tmp_path, caplog, capsys):
    labelled = mask_set(tmp_path / "set", {"a": FIRST})
    bare = photo(tmp_path / "plants/day 1/a.jpg", 5).parents[1]
    save(bare / "night.jpg", np.zeros((64, 96), np.uint8))
    for name in ("Thumbs.db", "README.txt", "clip.MP4"):
        write(bare / name, "")
    for names in ([labelled, bare], [bare, labelled]):
        records, classes = training_records(list(map(str, names)))
        assert sorted(len(record["annotations"]) for record in records) == [0, 0, 1]
        assert classes == [[1, "camouflaged"]]
    command("data", "check", labelled, bare)
    for text in (caplog.text, capsys.readouterr().out):
        assert "plants: has no truth, so every photo in it is taken as object-free" in text
    with pytest.raises(InputError, match="nothing to learn"):
        training_records([str(bare)])


def test_the_shared_empty_photos():
    dataset = load(str(shared("data/Empty/test")))
    assert (len(dataset.images), dataset.annotations) == (150, [])


def put(folder, files):
    for name in files.split():
        if name.endswith(".json"):
            write(folder / name, coco(["a.jpg"], [{}]))
        elif name.endswith((".png", "mask.jpg")):
            save(folder / name, FIRST)
        elif name.endswith(".jpg"):
            photo(folder / name)
        else:
            write(folder / name, "a.jpg,10,10,40,30")


@pytest.mark.parametrize(
    ("named", "files"),
    [
        ("set", "set/a.jpg set/a.xml"),
        ("set", "set/a.jpg set/a.txt"),
        ("set", "set/a.jpg set/a.png"),
        ("set", "set/a.jpg set/a_mask.jpg"),
        ("set", "set/images/a.jpg set/drawn/a.png"),
        ("set", "set/images/a.jpg set/annotations.xml"),
        ("set", "set/pond/images/a.jpg set/pond/masks/a.png"),
        ("set/masks", "set/images/a.jpg set/masks/a.png"),
        ("set/images", "set/images/a.jpg set/drawn/a.png"),
        ("set/images", "set/images/a.jpg set/Annotations/a.xml"),
        ("set/images", "set/images/a.jpg set/via.csv"),
        ("set/images", "set/images/a.jpg set/truth.json"),
        ("set/pictures", "set/pictures/a.jpg set/masks/a.png"),
        ("set/pictures", "set/pictures/a.jpg set/labels/a_seg.png"),
        ("set/pictures", "set/pictures/photo_1.jpg set/masks/mask_1.png"),
        ("set/images", "set/images/b.jpg set/masks.zip"),
        ("set/pictures/train", "set/pictures/train/a.jpg set/gt/train/a.png"),
        ("set/train2017", "set/train2017/a.jpg set/annotations/instances_train2017.json"),
        ("set/images/default", "set/images/default/a.jpg set/annotations/instances_default.json"),
        ("set/images/new", "set/images/new/b.jpg set/images/a.jpg set/masks/a.png"),
        ("set/test", "set/test/images/b.jpg set/train/images/a.jpg set/train/masks/a.png"),
    ],
)
def test_photos_that_may_have_truth_are_never_object_free(named, files, tmp_path):
    put(tmp_path, files)
    with pytest.raises(InputError, match="not taken as object-free"):
        load(str(tmp_path / named))


@pytest.mark.parametrize(
    "files",
    ["images/a.jpg masks/a.png", "images/a.jpg truth.json", "labelled/a.jpg labelled/a.xml"],
)
def test_other_photos_of_the_same_name_do_not_matter(files, tmp_path):
    put(tmp_path, f"{files} empty/a.jpg")
    dataset = load(str(tmp_path / "empty"))
    assert (len(dataset.images), dataset.annotations) == (1, [])


def test_the_card_from_which_labelled_photos_came_is_not_object_free(tmp_path):
    labelled = mask_set(tmp_path / "set", {"moth": FIRST})
    card = photo(tmp_path / "card/IMG_1.jpg", 7).parent
    shutil.copy(labelled / "images/moth.jpg", card / "IMG_2.jpg")
    with pytest.raises(InputError, match=r"IMG_2\.jpg: .* a copy of .*moth\.jpg"):
        training_records([str(labelled), str(card)])


def test_a_zip_of_photos_is_not_object_free(tmp_path):
    archive = shutil.make_archive(tmp_path / "pond", "zip", photo(tmp_path / "pond/a.jpg").parent)
    with pytest.raises(InputError, match="no data set here"):
        load(archive)
