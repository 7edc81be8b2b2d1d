"""What demo/demo.py does: Detectron2's demo flags on the Predictor."""

import argparse
import glob
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from threading import Event

import cv2
from tqdm import tqdm

from ..config import import_modules
from ..errors import InputError
from ..inference.predictor import Predictor
from ..io.own_files import OwnFiles
from ..io.photos import PHOTO_SUFFIXES
from ..io.video import USUAL_RATE, VIDEO_SUFFIXES, Video, VideoFrame, video_writer
from ..survey.inputs import collect
from ..survey.overlap import batches_ahead, in_background
from ..survey.pictures import save_picture
from .terminal import predict_files


def _webcam() -> Iterator[VideoFrame]:
    """The first camera's frames until Ctrl-C. OpenCV finds it by number on every system."""
    camera, stop = cv2.VideoCapture(0), Event()
    if not camera.isOpened():
        raise InputError("camera 0: cannot be opened")
    signal.signal(signal.SIGINT, lambda *_: stop.set())
    print("Recording; press Ctrl-C to stop.")

    def frames() -> Iterator[VideoFrame]:
        try:
            for number in count():
                if stop.is_set() or (frame := camera.read()[1]) is None:
                    return
                yield VideoFrame(number, time.monotonic(), cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
        finally:
            camera.release()

    return frames()


def _annotate(predictor: Predictor, frames: Iterable[VideoFrame], rate: float, path: Path) -> None:
    prepared = ((frame.seconds, predictor.prepare(frame.pixels)) for frame in frames)
    size, start = predictor.batch_size, None
    with (
        video_writer(path, rate) as append,
        in_background(size) as submit,
        closing(batches_ahead(iter(tqdm(prepared, unit="frame")), size)) as batches,
    ):
        for batch in batches:
            times, photos = zip(*batch, strict=True)
            start = times[0] if start is None else start
            for seconds, result in zip(times, predictor.predict(photos), strict=True):
                submit(lambda found, at: append(found.draw(), at), result, seconds - start)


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
    inputs = collect([path for pattern in patterns for path in _expanded(pattern)])
    items = inputs.items
    if one_file and len(items) > 1:
        raise InputError(f"{output}: several inputs need a folder as --output")
    if any(item.source.resolve() == output.resolve() for item in items):
        raise InputError(f"{output}: is the input; choose another --output")
    if args.webcam and not one_file:
        output, one_file = output / f"webcam_{time.strftime('%Y%m%d_%H%M%S')}.mp4", True
    files, moving = OwnFiles(output.parent, "demo"), args.webcam or items[0].is_video
    if one_file:
        files.check(output.name)
        if moving != (output.suffix.lower() in VIDEO_SUFFIXES):
            example = (
                "a video's name, such as out.mp4" if moving else "a picture's name, such as out.jpg"
            )
            raise InputError(f"{output}: this result needs {example}")
    import_modules(args.modules)
    predictor = Predictor(
        args.config_file,
        threshold=args.confidence_threshold,
        options=args.opts,
        smallest=args.smallest,
    )
    if not one_file:
        return list(predict_files(predictor, inputs, output, threshold=args.confidence_threshold))
    video = Video(items[0].source) if moving and items else None
    with files.writing(output.name) as scratch:
        if video:
            _annotate(predictor, video, video.rate, scratch)
        elif moving:
            _annotate(predictor, _webcam(), USUAL_RATE, scratch)
        else:
            save_picture(predictor(items[0].source).draw(), scratch)
    if video and video.damage:
        raise InputError(f"{video.path}: is damaged; {video.damage}. The rest is in {output}")
    return [output]
