"""How a model behaves in use: photos with several animals, photos with none, and its threshold."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from mask2camouflage import Predictor
from mask2camouflage.data.dataset import Dataset, foreground_of
from mask2camouflage.data.loading import load
from mask2camouflage.data.scene_augmentation import Scene, object_free_strip
from mask2camouflage.data.synthetic import make_scene
from mask2camouflage.evaluation.saved_results import score_instances
from mask2camouflage.io import rle
from mask2camouflage.io.files import read_json, write_json
from mask2camouflage.io.photos import read_photo

THRESHOLDS = (0.3, 0.5, 0.7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", help="a test set with instance masks")
    parser.add_argument("results", type=Path, help="train_net.py's COCO results for both")
    args = parser.parse_args()
    dataset, found = load(args.data), defaultdict(list)
    for record in read_json(args.results):
        found[record["image_id"]].append(record)
    objects = dataset.by_image()

    several = [image for image in dataset.images if len(objects[image["id"]]) > 1]
    rows = [row for image in several for row in objects[image["id"]]]
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "found.json")
        write_json(file, [record for image in several for record in found[image["id"]]])
        report = score_instances(file, Dataset(several, rows, dataset.categories), True)
    print(f"{len(several)} photos with several objects:", report.summary)

    predictor = Predictor(args.model, threshold=min(THRESHOLDS))
    strips = []
    for image in dataset.images:
        mask = rle.decode(foreground_of(image, objects[image["id"]])).view(np.uint8) * 255
        photo = np.asarray(read_photo(image["file_name"]))
        if strip := object_free_strip(Scene(photo, [mask], [0])):
            strips.append(predictor(strip.photo).scores)
    pairs = [predictor(make_scene(seed)[0]).scores for seed in range(20)]
    real = [np.array([row["score"] for row in found[image["id"]]]) for image in dataset.images]
    for threshold in THRESHOLDS:
        alarms, hits, twos = (
            np.array([(scores >= threshold).sum() for scores in group])
            for group in (strips, real, pairs)
        )
        print(
            f"threshold {threshold}: false alarms on {(alarms > 0).sum()} of {len(alarms)} "
            f"object-free crops; nothing on {(hits == 0).sum()} of {len(hits)} photos; "
            f"two instances in {(twos == 2).sum()} of {len(twos)} synthetic pairs"
        )


if __name__ == "__main__":
    main()
