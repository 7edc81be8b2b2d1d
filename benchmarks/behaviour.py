"""How a model behaves in use: photos with several animals, photos with none, and its threshold."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from mask2camouflage import Predictor
from mask2camouflage.data.dataset import Dataset
from mask2camouflage.data.loading import load
from mask2camouflage.data.scene_augmentation import Scene, object_free_strip
from mask2camouflage.evaluation.saved_results import score_instances
from mask2camouflage.files import write_json
from mask2camouflage.inference import rle
from mask2camouflage.inference.photos import read_photo


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a test set with instance masks")
    parser.add_argument("--model")
    parser.add_argument(
        "--all", action="store_true", help="AP over all photos, as for an ONNX file"
    )
    args = parser.parse_args()
    predictor, dataset = Predictor(args.model), load(args.data)
    threshold, objects = predictor.threshold, dataset.by_image()

    chosen = [image for image in dataset.images if args.all or len(objects[image["id"]]) > 1]
    predictor.threshold = 0
    found = [predictor(image["file_name"]).to_coco(image["id"]) for image in chosen]
    truth = Dataset(
        chosen, [row for image in chosen for row in objects[image["id"]]], dataset.categories
    )
    with tempfile.TemporaryDirectory() as scratch:
        write_json(Path(scratch, "found.json"), [record for records in found for record in records])
        print(
            f"{len(chosen)} photos:",
            score_instances(Path(scratch, "found.json"), truth, True).summary,
        )
    counts = np.array(
        [sum(record["score"] >= threshold for record in records) for records in found]
    )
    print(
        f"at threshold {threshold}: {(counts > 1).sum()} give several instances, "
        f"{(counts == 0).sum()} none"
    )
    if args.all:
        return

    predictor.threshold, alarms = threshold, []
    for image in dataset.images:
        masks = [
            rle.decode(row["segmentation"]).view(np.uint8) * 255 for row in objects[image["id"]]
        ]
        if strip := object_free_strip(Scene(np.asarray(read_photo(image["file_name"])), masks, [])):
            alarms.append(len(predictor(strip.photo)) > 0)
    print(f"false alarms on object-free crops: {sum(alarms)} of {len(alarms)}")


if __name__ == "__main__":
    main()
