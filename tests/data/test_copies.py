"""Copies of one photo stay together."""

from collections import Counter
from pathlib import Path

import numpy as np
from detectron2.data import DatasetCatalog
from drawn import FIRST, SECOND, mask_set
from PIL import Image, ImageOps
from support import save

from mask2camouflage.data.catalog import hold_out, training_records
from mask2camouflage.data.copies import copy_groups
from mask2camouflage.data.synthetic import make_scene


def test_holdout_keeps_roboflows_copies_on_one_side(tmp_path):
    names = [f"moth{number}_jpg.rf.{number}f{copy}" for number in range(12) for copy in range(3)]
    records, classes = training_records([str(mask_set(tmp_path, dict.fromkeys(names, FIRST)))])
    for side in (hold_out(records, classes, 0.4), DatasetCatalog.get("holdout")):
        counts = Counter(Path(record["file_name"]).name.split("_")[0] for record in side)
        assert set(counts.values()) == {3}


def test_copies_are_known_by_their_pixels_and_objects(tmp_path):
    scene, other = (Image.fromarray(make_scene(seed, 256, 384)[0]) for seed in (1, 2))
    photos = {
        "a": (scene, FIRST),
        "b smaller": (scene.resize((192, 128)), FIRST),
        "c mirrored": (ImageOps.mirror(scene), np.fliplr(FIRST)),
        "d same camera": (scene, SECOND),
        "other/a": (other, FIRST),
    }
    for name, (picture, mask) in photos.items():
        save(tmp_path / f"images/{name}.jpg", picture, quality=60)
        save(tmp_path / f"masks/{name}.png", mask)
    assert copy_groups(training_records([str(tmp_path)])[0]) == [[0, 1, 2], [3], [4]]
