"""AP on a resampled set is pycocotools' AP on a set that really holds those copies."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mask2camouflage.data.dataset import Dataset
from mask2camouflage.evaluation.average_precision import AREAS, Matches
from mask2camouflage.io import rle

SIDE = 128


def square(left, top, side):
    mask = np.zeros((SIDE, SIDE), bool)
    mask[top : top + side, left : left + side] = True
    return rle.encode(mask)


def random_photo(rng, classes):
    """Objects of all of COCO's sizes, some of them crowds; finds with many equal scores."""
    objects, finds = [], []
    for _ in range(rng.integers(4)):
        place = np.array([*rng.integers(25, size=2), rng.choice([20, 31, 60, 100])])
        kind = int(rng.integers(classes)) + 1
        objects.append((kind, square(*place), int(rng.random() < 0.15)))
        finds += [(kind, square(*place + rng.integers(7, size=3))) for _ in range(rng.integers(3))]
    finds += [(1, square(*rng.integers(5, 60, 3))) for _ in range(rng.integers(3))]
    return objects, [(*find, rng.integers(1, 5) / 4) for find in finds]


def assemble(photos, classes):
    truth = Dataset(categories=[{"id": n + 1, "name": str(n)} for n in range(classes)])
    detections = {}
    for number, (objects, finds) in enumerate(photos, 1):
        truth.images.append({"id": number, "file_name": "", "height": SIDE, "width": SIDE})
        for kind, mask, crowd in objects:
            truth.add_annotation(number, kind, mask, iscrowd=crowd)
        detections[number] = [
            {"image_id": number, "category_id": kind, "segmentation": mask, "score": score}
            for kind, mask, score in finds
        ]
    return detections, truth


def pycocotools_precision(detections, truth):
    coco = COCO()
    coco.dataset = truth.coco()
    coco.createIndex()
    records = [record for group in detections.values() for record in group]
    scoring = COCOeval(coco, coco.loadRes(records) if records else COCO(), "segm")
    scoring.evaluate()
    scoring.accumulate()
    return np.ma.masked_less(scoring.eval["precision"][..., -1], 0).mean(2).filled(np.nan)


@settings(max_examples=30)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=12).filter(any), st.integers(0, 2**32))
@pytest.mark.parametrize("classes", [1, 3])
def test_any_selection_of_photos(classes, counts, seed):
    rng = np.random.default_rng(seed)
    photos = [random_photo(rng, classes) for _ in counts]
    copies = [photo for photo, count in zip(photos, counts, strict=True) for _ in range(count)]
    expected = pycocotools_precision(*assemble(copies, classes))
    for number, area in enumerate(AREAS):
        precision = Matches(*assemble(photos, classes), area).precision(np.array(counts))
        np.testing.assert_allclose(precision, expected[..., number], atol=1e-12)
