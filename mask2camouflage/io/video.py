"""Reading and writing video frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..errors import InputError
from .files import atomic

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"}
)


class Video:
    """The upright RGB frames of a file, or of a camera by its number."""

    def __init__(self, source: Path | int) -> None:
        self.name = f"camera {source}" if isinstance(source, int) else str(source)
        self.capture = cv2.VideoCapture(
            source if isinstance(source, int) else str(source.resolve())
        )
        if not self.capture.isOpened():
            raise InputError(f"{self.name}: cannot be opened as a video")
        rate = self.capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate <= 1000 else 25.0
        self.length = max(0, int(self.capture.get(cv2.CAP_PROP_FRAME_COUNT)))

    def __iter__(self) -> Iterator[np.ndarray]:
        count = 0
        try:
            while (frame := self.capture.read()[1]) is not None:
                count += 1
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        finally:
            self.capture.release()
        # Containers only estimate their length, so a few frames may be lacking.
        if not count or count < 0.9 * self.length - 2:
            raise InputError(
                f"{self.name}: is damaged; only {count} of {self.length} frames can be read"
            )


@contextmanager
def video_writer(path: Path, rate: float) -> Iterator[Any]:
    """Yields a function that appends a picture. The file appears once it is complete."""
    writer = cv2.VideoWriter()
    with atomic(path) as scratch:

        def append(picture: Image.Image) -> None:
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            if not writer.isOpened() and not writer.open(str(scratch), codec, rate, picture.size):
                raise InputError(f"{path}: cannot be written as an MPEG-4 video")
            writer.write(cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR))

        try:
            yield append
        finally:
            writer.release()
