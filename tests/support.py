"""What tests in several folders use."""

import csv
import subprocess
import sys
from fractions import Fraction
from operator import itemgetter
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from mask2camouflage.config import prediction_config
from mask2camouflage.data.synthetic import make_scene
from mask2camouflage.inference.boxes import Box
from mask2camouflage.inference.result import Result
from mask2camouflage.io.lazy_photo import LazyPhoto
from mask2camouflage.io.photos import read_photo
from mask2camouflage.survey.folder import open_results
from mask2camouflage.survey.inputs import collect
from mask2camouflage.survey.job import Job

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
TINY = str(ROOT / "tests" / "tiny.yaml")


def shared(part):
    if not (SHARED / part).exists():
        pytest.skip(f"the reference files ../shared/{part} are not beside this clone")
    return SHARED / part


def run_python(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def train_net(*arguments):
    """train_net.py, in this process."""
    from mask2camouflage.engine.command import main

    return main([str(argument) for argument in arguments])


def command(*arguments):
    """The mask2camouflage command, in this process."""
    from mask2camouflage.cli import main

    main([str(argument) for argument in arguments])


def randomise(module, scale=0.1):
    """Move every weight and statistic off its initial value, which is often zero or one."""
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                noise = (
                    torch.randn_like(tensor)
                    * scale
                    / max(1, tensor[0].numel() if tensor.ndim > 1 else 1) ** 0.5
                )
                tensor += noise.abs() if "running_var" in name else noise
    return module


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **options)


def write_clip(path, pictures, times=None, codec="h264", tags=(), **options):
    """A frame at each time, in tenths of a second. Those before 0 are stored, but trimmed off."""
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width = pictures[0].shape[:2]
    pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    with av.open(str(path), "w", options=options) as file:
        file.metadata.update(tags)
        stream = file.add_stream(codec, 10, width=width, height=height, pix_fmt=pixels)
        for time, picture in zip(times or range(len(pictures)), pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 10)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif}


def pair(folder, mask, name="a"):
    save(folder / "images" / f"{name}.jpg", make_scene(3, 60, 90)[0])
    save(folder / "masks" / f"{name}.png", mask)
    return str(folder)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


PHOTO, LABELS = make_scene(0, 64, 64)  # The first of the scenes that the tiny model has learned.
WIDE = PHOTO[:40]


def staged(*animals, seed=0, size=(48, 64)):
    """A photo for `StandIn`: on grey ground, a red box for each (left, top, side, score)."""
    coarse = np.random.default_rng(seed).integers(60, 200, (6, 8), np.uint8)
    photo = np.array(Image.fromarray(coarse).resize(size[::-1]).convert("RGB"))
    for left, top, side, score in animals:
        photo[top : top + side, left : left + side] = (255, 0, round(score * 200))
    return photo


class StandIn:
    """A Predictor with no network, for `staged` photos. A model with a `bias` scores otherwise."""

    batch_size = 1

    def __init__(self, bias=0.0, name="moth", threshold=0.5):
        self.bias, self.threshold, self.categories = bias, threshold, [(1, name)]
        self.source, self.seen = Path(__file__), []
        self.config = prediction_config({"MODEL": {"PIXEL_MEAN": [bias] * 3}})
        self.config.MODEL.CLASSES = self.categories

    def prepare(self, photo):
        return read_photo(photo)

    def predict(self, batch):
        self.seen += batch
        return [self._find(photo) for photo in batch]

    def _find(self, photo):
        red, green, blue = np.moveaxis(np.asarray(photo, int), 2, 0)
        labels, count = ndimage.label(red - green > 128)
        masks = labels == np.arange(1, count + 1)[:, None, None]
        scores = np.array([np.median(blue[mask]) / 200 + self.bias for mask in masks])
        kept = [n for n in np.argsort(-scores, kind="stable") if scores[n] >= self.threshold]
        masks, scores = masks[kept], scores[kept].round(3)
        boxes = np.array([Box.around(mask) for mask in masks], np.float32).reshape(-1, 4)
        foreground = (labels > 0).astype(np.float32) * (0.9 - abs(self.bias))
        classes = np.zeros(len(kept), int)
        return Result(
            masks, scores, boxes, classes, foreground.copy, False, LazyPhoto(photo), self.categories
        )


def run_job(out, *inputs, predictor=None, **options):
    """`predict` with a stand-in. Returns the store."""
    store = open_results(out, create=True)
    Job(predictor or StandIn(), store, **options).run(collect(inputs))
    return store


def table(folder, name="photos"):
    with (folder / f"{name}.csv").open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def column(folder, *keys, name="photos"):
    return [itemgetter(*keys)(row) for row in table(folder, name)]


def assert_same(first, second):
    assert np.array_equal(first.masks, second.masks) and np.array_equal(first.boxes, second.boxes)
    np.testing.assert_allclose(first.scores, second.scores, atol=1e-4)
    np.testing.assert_allclose(first.foreground, second.foreground, atol=1e-3)


def make_views(names, height, width, channels=5):
    halves = {"large": 3, "middle": 2, "small": 1}
    return {
        n: torch.randn(2, channels, (height * halves[n] + 1) // 2, (width * halves[n] + 1) // 2)
        for n in names
    }
