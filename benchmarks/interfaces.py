"""Time what users call, beside the part that cannot be avoided: commands, loaders, ONNX.

These need a network or real data. `scale.py` times the commands that need neither.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import cv2
import torch
from breakdown import seconds

from mask2camouflage import Predictor, model_zoo
from mask2camouflage.config import zoo
from mask2camouflage.data.loading import load
from mask2camouflage.inference.export import export_model
from mask2camouflage.modeling.network import Outputs


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments: object) -> float:
    line = [sys.executable, "-m", "mask2camouflage", *map(str, arguments)]
    return once(lambda: subprocess.run(line, check=True, capture_output=True))


def photo_seconds(predictor: Predictor, photo: str) -> float:
    """From the decoded photo, in whichever precision the Predictor takes."""
    prepared = predictor.prepare(photo)
    return seconds(lambda: predictor.predict([prepared]))


def folder(data: str, scratch: Path) -> None:
    photos = [image["file_name"] for image in load(data).images]
    predictor, passes = Predictor(), []
    network = predictor.network

    def timed(images: torch.Tensor) -> Outputs:
        start = time.perf_counter()
        outputs = network(images)
        passes.append(time.perf_counter() - start)
        return outputs

    predictor.network = timed
    python = once(partial(predictor, photos))
    print(f"{len(photos)} photos: {len(passes)} network passes in {sum(passes):.1f} s")
    print(f"Predictor: {python:.1f} s, {python / sum(passes):.2f}x the network")
    whole = command("predict", *photos, "--output", scratch)
    start_up = command("predict", *photos, "--output", scratch)  # All is done by then.
    print(f"predict: {whole:.1f} s, of which start-up {start_up:.1f} s")
    print(f"less start-up, {(whole - start_up) / sum(passes):.2f}x the network")
    print(f"evaluate: {command('evaluate', scratch, data):.1f} s")
    print(f"info: {command('info', zoo.DEFAULT_MODEL):.1f} s")


def loader(data: str, scratch: Path) -> None:
    from mask2camouflage.data.catalog import training_records
    from mask2camouflage.data.mappers import TrainingMapper
    from mask2camouflage.data.training_stream import TrainingStream

    records, threads = training_records([data])[0], torch.get_num_threads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    for name in ("R50", "dinov2_small", "stanet/R50"):
        cfg = model_zoo.get_config(name)
        stream = TrainingStream(records, TrainingMapper(cfg), cfg, seed=0, start=0)
        duration = once(partial(deque, map(stream.draw, range(300)), 0))
        print(f"loader, {name}: {300 / duration:.0f} photos a second on one core")
    torch.set_num_threads(threads)


def annotations(data: str, scratch: Path) -> None:
    os.environ["XDG_CACHE_HOME"], cache = str(scratch), os.environ.get("XDG_CACHE_HOME", "")
    print(
        f"mask folders: {once(lambda: load(data)):.2f} s, "
        f"and again {once(lambda: load(data)):.2f} s"
    )
    coco = load(data).coco()
    os.environ["XDG_CACHE_HOME"] = cache
    masks = {annotation["image_id"]: annotation for annotation in coco["annotations"]}
    for count in (3040, 30400):  # COD10K's training set, and ten times that.
        (photos := scratch / str(count)).mkdir()
        images, rows = [], []
        for number, image in zip(range(count), cycle(coco["images"]), strict=False):
            (photos / f"{number}.jpg").symlink_to(image["file_name"])
            images.append(image | {"id": number, "file_name": f"{number}.jpg"})
            rows.append(masks[image["id"]] | {"image_id": number})
        (photos / "all.json").write_text(json.dumps(coco | {"images": images, "annotations": rows}))
        print(f"COCO JSON, {count} photos: {once(partial(load, str(photos))):.2f} s")


def onnx(data: str, scratch: Path) -> None:
    photo = load(data).images[0]["file_name"]
    print(f"PyTorch: {photo_seconds(Predictor(), photo):.3f} s")
    for int8 in (False, True):
        export = once(partial(export_model, zoo.DEFAULT_MODEL, None, scratch / "model.onnx", int8))
        print(
            f"ONNX {'int8' if int8 else 'float32'}: "
            f"{photo_seconds(Predictor(scratch / 'model.onnx'), photo):.3f} s, "
            f"after {export:.0f} s of exporting"
        )


def main() -> None:
    parts = {part.__name__: part for part in (folder, loader, annotations, onnx)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a data set with mask folders and about 200 photos or more")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    args = parser.parse_args()
    for name in args.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](args.data, Path(scratch))


if __name__ == "__main__":
    main()
