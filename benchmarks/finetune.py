"""How well `dinov2_small_finetune` learns two classes, and what it costs the model otherwise.

    python benchmarks/finetune.py TrainDataset TestDataset/COD10K Empty/test OUTPUT_DIR

COD10K's file names give the classes. The model is fine-tuned with default settings on a seeded
choice of photos, and it and the shipped model are scored through `Predictor`, with every second
of the empty photos.
"""

import argparse
import contextlib
import io
import random
import time
from pathlib import Path
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mask2camouflage import Predictor
from mask2camouflage.config.zoo import DEFAULT_MODEL, DEFAULT_THRESHOLD
from mask2camouflage.data.catalog import get_records
from mask2camouflage.data.dataset import Dataset
from mask2camouflage.engine.command import main as train_net
from mask2camouflage.io import rle
from mask2camouflage.io.files import write_json

CLASSES = ["Aquatic", "Flying"]
QUICKER = ["TEST.PRECISION", "auto"]

Records = list[dict[str, Any]]


def class_of(record: dict[str, Any]) -> int | None:
    name = Path(record["file_name"]).name
    return next((n for n, word in enumerate(CLASSES) if f"-{word}-" in name), None)


def write_coco(path: Path, records: Records) -> str:
    dataset = Dataset(categories=[{"id": n, "name": name} for n, name in enumerate(CLASSES, 1)])
    for number, record in enumerate(records):
        dataset.images.append(record | {"id": number})
        for item in record["annotations"]:
            dataset.add_annotation(number, (class_of(record) or 0) + 1, item["segmentation"])
    write_json(path, dataset.coco())
    return str(path)


def training_photos(args: argparse.Namespace) -> Records:
    records, chosen = get_records(args.train), []
    rng = random.Random(args.seed)
    for index in range(len(CLASSES)):
        members = [record for record in records if class_of(record) == index]
        chosen += rng.sample(members, args.photos // len(CLASSES))
    return chosen + (rng.sample(get_records(args.ground), args.empties) if args.empties else [])


def measure(model: str, records: Records, truth_file: str, empty: Records) -> dict[str, float]:
    predictor, found, right = Predictor(model, threshold=0, options=QUICKER), [], []
    for number, record in enumerate(records):
        result = predictor(record["file_name"])
        for mask, score, index in zip(result.masks, result.scores, result.classes, strict=True):
            ids = {"image_id": number, "category_id": 1}
            found.append(ids | {"segmentation": rle.encode(mask), "score": float(score)})
            if score >= DEFAULT_THRESHOLD:
                right.append(index == class_of(record))
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(truth_file)
        scorer = COCOeval(truth, truth.loadRes(found), "segm")
        scorer.params.useCats = 0
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    alarms = [(predictor(x["file_name"]).scores >= DEFAULT_THRESHOLD).any() for x in empty]
    return {
        "AP without classes": round(100 * float(scorer.stats[0]), 1),
        "finds": len(right),
        "in the right class": int(sum(right)),
        "false alarms": int(sum(alarms)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test", "empty"):
        parser.add_argument(name)
    parser.add_argument("output", type=Path)
    parser.add_argument("--photos", type=int, default=60, help="training photos with an animal")
    parser.add_argument("--empties", type=int, default=0, help="object-free ones, from --ground")
    parser.add_argument("--ground", help="a folder of object-free photos")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tuned-only", action="store_true", help="skip the shipped model")
    args = parser.parse_args()

    data = write_coco(args.output / "train.json", training_photos(args))
    started = time.process_time()
    options = [
        "OUTPUT_DIR",
        str(args.output),
        "DATALOADER.FEATURE_CACHE",
        str(args.output / "cache"),
    ]
    train_net(["--config-file", "dinov2_small_finetune", "--train-data", data, *options])
    print(f"fine-tuning, from an empty cache: {time.process_time() - started:.0f} s of CPU time")

    records = [record for record in get_records(args.test) if class_of(record) is not None]
    truth, empty = write_coco(args.output / "test.json", records), get_records(args.empty)[::2]
    print(f"{len(records)} photos with an animal, {len(empty)} without")
    print(
        "fine-tuned:", measure(str(args.output / "model_final.safetensors"), records, truth, empty)
    )
    if not args.tuned_only:
        shipped = measure(DEFAULT_MODEL, records, truth, empty)
        del shipped["in the right class"]  # It has one class.
        print("shipped:", shipped)


if __name__ == "__main__":
    main()
