"""Small drawn data sets, for the tests of reading and scoring. Each object has 600 pixels."""

import json

import numpy as np
from support import save

from mask2camouflage.data.loading import load
from mask2camouflage.io import rle

HEIGHT, WIDTH = 64, 96


def box(left=10, top=10):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[top : top + 20, left : left + 30] = True
    return mask


def corners(left=10, top=10):
    return [[left, top], [left + 30, top], [left + 30, top + 20], [left, top + 20]]


FIRST, SECOND = box(), box(55, 35)


def photo(path, seed=0):
    save(path, np.random.default_rng(seed).integers(60, 200, (HEIGHT, WIDTH, 3), np.uint8))
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def mask_set(folder, masks, kind="masks", seed=0):
    """`masks` gives each photo's name and mask."""
    for number, (name, mask) in enumerate(masks.items(), seed):
        photo(folder / "images" / f"{name}.jpg", number)
        save(folder / kind / f"{name}.png", mask)
    return folder


def coco(files, annotations, classes=("moth",)):
    size = {"width": WIDTH, "height": HEIGHT}
    defaults = {"image_id": 1, "category_id": 1, "segmentation": rle.encode(FIRST)}
    return {
        "images": [{"id": n, "file_name": file, **size} for n, file in enumerate(files, 1)],
        "annotations": [{"id": n, **defaults, **row} for n, row in enumerate(annotations, 1)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes, 1)],
    }


def objects(path, **options):
    """Each object's class name and area, negative for a crowd."""
    dataset = load(str(path), **options)
    names = dict(dataset.classes())
    return [
        (names[item["category_id"]], item["area"] * (-1 if item["iscrowd"] else 1))
        for item in dataset.annotations
    ]


def assert_masks(path, expected):
    masks = [rle.decode(item["segmentation"]) for item in load(str(path)).annotations]
    assert np.array_equal(masks, expected)
