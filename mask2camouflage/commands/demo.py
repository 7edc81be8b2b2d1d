"""What demo/demo.py does: Detectron2's demo flags on the Predictor."""

import argparse
import glob
import signal
import time
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from threading import Event

import numpy as np

from ..errors import InputError
from ..inference.predictor import Predictor
from ..io.photos import PHOTO_SUFFIXES
from ..io.video import VIDEO_SUFFIXES, Video
from ..survey.job import annotate_video, collect, predict_files
from ..survey.output_folder import save_picture


class Webcam(Video):
    """Ends at Ctrl-C, so that the recording is kept."""

    def __init__(self) -> None:
        super().__init__(0)
        self.stop = Event()
        signal.signal(signal.SIGINT, lambda *_: self.stop.set())

    def __iter__(self) -> Iterator[np.ndarray]:
        return takewhile(lambda _: not self.stop.is_set(), super().__iter__())


def _expanded(pattern: str) -> list[Path]:
    """A name that exists stands for itself, brackets and all."""
    path = Path(pattern).expanduser()
    matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
    return [Path(name) for name in matches] or [path]


def run_demo(args: argparse.Namespace) -> list[Path]:
    """The pictures or videos written."""
    output = Path(args.output)
    one_file = output.suffix.lower() in PHOTO_SUFFIXES | VIDEO_SUFFIXES and not output.is_dir()
    patterns = [args.video_input] if args.video_input else args.input or []
    items = collect([path for pattern in patterns for path in _expanded(pattern)])
    if one_file and len(items) > 1:
        raise InputError(f"{output}: several inputs need a folder as --output")
    if any(item.source.resolve() == output.resolve() for item in items):
        raise InputError(f"{output}: is the input; choose another --output")
    predictor = Predictor(args.config_file, threshold=args.confidence_threshold, options=args.opts)
    if args.webcam:
        path = output if one_file else output / f"webcam_{time.strftime('%Y%m%d_%H%M%S')}.mp4"
        print("Recording; press Ctrl-C to stop.")
        annotate_video(predictor, Webcam(), path)
        return [path]
    if not one_file:
        return predict_files(predictor, items, output)
    if items[0].is_video:
        annotate_video(predictor, Video(items[0].source), output)
    elif output.suffix.lower() in VIDEO_SUFFIXES:
        raise InputError(f"{output}: a photo's result needs a picture's name, such as out.jpg")
    else:
        save_picture(predictor(items[0].source).draw(), output)
    return [output]
