"""Reading video frames as a player shows them, and writing clips that browsers play."""

import heapq
import logging
import math
import re
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image

from ..errors import InputError
from .capture import Capture
from .files import atomic
from .photos import MAX_PIXELS

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".asf", ".flv"}
    | {".mts", ".m2ts", ".ts", ".3gp", ".3g2", ".ogv", ".mxf", ".mod", ".vob"}
)
USUAL_RATE = 25.0  # For a clip that states none.
TICK = Fraction(1, 1000)  # The unit of the timestamps that we write.
SLACK_FRAMES = 1.5  # By which a whole clip may fall short of the length that it states.
SLACK_SECONDS = 0.5  # The same, where only the longest of its streams states one.
TRANSPORT_PACKETS = (188, 192, 204)  # Bytes. Such a stream states no length, but has whole ones.
LISTED_FRAMES = 10
BT601 = 6  # FFmpeg's number for the colour matrix that it converts RGB with.

# Damage is named in our own words; without a handler, Python would print FFmpeg's too.
logging.getLogger("libav").addHandler(logging.NullHandler())


class VideoFrame(NamedTuple):
    number: int  # From 0, counting frames that cannot be read.
    seconds: float  # Since the first frame.
    pixels: np.ndarray  # Upright RGB.


class Video:
    """A file's frames: all, one `every` so many seconds from the first, or those with `numbers`.

    Damage ends nothing while frames follow. Once they are read, `damage` describes it.
    """

    def __init__(
        self, path: Path, every: float | None = None, numbers: Container[int] | None = None
    ) -> None:
        self.path, self.every, self.numbers = path, every, numbers
        self.damage = ""
        self.known_whole = False  # Allows threads, which are faster but blur where damage lies.
        self.seconds = 0.0  # The time of the last frame so far, sampled or not.
        with self._open() as file:
            stream = file.streams.best("video")
            rate = stream.average_rate or stream.guessed_rate or 0
            self.rate = float(rate) if 0 < rate <= 1 / TICK else USUAL_RATE
            self.stated_seconds = (file.duration or 0) / av.time_base
            self.capture = _capture(stream.metadata | file.metadata)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            # A playlist under a clip's name must not send FFmpeg to the network.
            options = {"protocol_whitelist": "file"}
            file = av.open(str(self.path.resolve()), options=options)
        except av.FFmpegError as error:
            cause = error.strerror
            raise InputError(f"{self.path}: cannot be opened as a video ({cause})") from error
        with file:
            stream: Any = file.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError(f"{self.path}: cannot be opened as a video (no picture to decode)")
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise InputError(f"{self.path}: its frames exceed {MAX_PIXELS // 10**6} megapixels")
            yield file

    def __iter__(self) -> Iterator[VideoFrame]:
        due, show = 0.0, None
        with self._open() as file:
            stream = file.streams.best("video")
            if self.known_whole:
                stream.codec_context.thread_type = "AUTO"
            for number, frame in self._timed(self._decoded(file, stream)):
                show = show or _as_shown(frame, float(stream.sample_aspect_ratio or 1))
                if self.numbers is not None and number not in self.numbers:
                    continue
                # A container may round a timestamp down to the millisecond.
                if self.every and self.seconds + TICK < due:
                    continue
                if self.every:
                    due = (math.floor((self.seconds + TICK) / self.every) + 1) * self.every
                yield VideoFrame(number, round(self.seconds, 6), show(frame))
        if not show:
            raise InputError(f"{self.path}: is damaged; no frame can be read")

    def _timed(self, frames: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        """Keeps `seconds` rising where timestamps are absent, or start again as in joined clips."""
        origin, self.seconds = None, -1 / self.rate
        for number, frame in frames:
            if origin is not None and frame.time is not None and frame.time - origin > self.seconds:
                self.seconds = frame.time - origin
            else:
                self.seconds += 1 / self.rate
                if frame.time is not None and (
                    origin is None or frame.time - origin < self.seconds - SLACK_SECONDS
                ):
                    origin = frame.time - self.seconds
            yield number, frame

    def _decoded(self, file: Any, stream: Any) -> Iterator[tuple[int, Any]]:
        """Numbered frames. A packet that fails takes the number that its frame would have had."""
        bad: list[int] = []
        lost: list[float] = []  # The times of failed packets, which come before their turn.
        number, packets, end, broken = 0, 0, 0.0, False

        def packets_to_decode() -> Iterator[Any]:
            nonlocal packets, end, broken
            try:
                for packet in file.demux():
                    if packet.pts is not None:
                        ticks = packet.pts + (packet.duration or 0)
                        end = max(end, float(ticks * packet.time_base))
                    if packet.stream.index == stream.index and packet.size:
                        packets += 1
                        broken |= packet.is_corrupt
                        yield packet
            except (av.FFmpegError, IndexError):  # The latter is a stream that the header lacks.
                broken = True
            flush = av.Packet()
            flush.time_base = stream.time_base
            yield flush

        for packet in packets_to_decode():
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                heapq.heappush(lost, -math.inf if packet.pts is None else packet.pts)
                continue
            for frame in frames:
                while lost and (frame.pts is None or lost[0] <= frame.pts):
                    heapq.heappop(lost)
                    bad.append(number)
                    number += 1
                if frame.is_corrupt:
                    bad.append(number)
                yield number, frame
                number += 1
        bad += range(number, number + len(lost))
        if file.format.name == "mpegts":
            broken |= all(file.size % size for size in TRANSPORT_PACKETS)
        self.damage = self._describe(bad, self._cut(stream, packets, end), broken)

    def _cut(self, stream: Any, packets: int, end: float) -> str:
        """Frame counts alone mislead: a trimmed clip stores more frames than it shows."""
        stated, slack = self.stated_seconds, SLACK_SECONDS + SLACK_FRAMES / self.rate
        if stream.frames:
            if packets >= stream.frames:
                return ""
            # An AVI file's count is its length, in its time base.
            stated = float(max(stream.duration or 0, stream.frames) * stream.time_base)
            slack = SLACK_FRAMES / self.rate
        return f"it ends after {end:.1f} of {stated:.1f} seconds" if end < stated - slack else ""

    @staticmethod
    def _describe(bad: list[int], cut: str, broken: bool) -> str:
        listed = ", ".join(map(str, bad[:LISTED_FRAMES])) + ", ..." * (len(bad) > LISTED_FRAMES)
        frames = f"frame {listed} is bad" if len(bad) == 1 else f"frames {listed} are bad"
        causes = "; ".join(filter(None, [cut, frames * bool(bad)]))
        return causes or "some of its data is missing" * broken


def _capture(metadata: dict[str, str]) -> Capture:
    tags, taken = {key.lower(): value for key, value in metadata.items()}, None
    # The last one holds. Apple's keeps the local time, where the usual one has UTC.
    for key in ("date", "creation_time", "com.apple.quicktime.creationdate"):
        with suppress(KeyError, ValueError):
            if len(tags[key]) > len("YYYY-MM-DD"):  # A day alone would be read as midnight.
                taken = datetime.fromisoformat(tags[key]).isoformat(timespec="seconds")
    place = tags.get("com.apple.quicktime.location.iso6709") or tags.get("location", "")
    degrees = re.match(r"([+-]\d\d(?:\.\d+)?)([+-]\d{3}(?:\.\d+)?)(?!\d)", place)  # ISO 6709.
    return Capture(taken, *map(float, degrees.groups() if degrees else ()))


def _as_shown(first: Any, pixel_shape: float) -> Callable[[Any], np.ndarray]:
    """A conversion to square pixels at the first frame's size, turned and mirrored as tagged."""
    size = {"width": max(1, round(first.width * pixel_shape)), "height": first.height}
    tag = first.side_data.get("DISPLAYMATRIX")
    # FFmpeg's matrix takes (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(tag), np.int32)[:5].tolist() if tag else (1, 0, 0, 0, 1)
    swapped = abs(b) > abs(a)
    across, down = (-1 if factor < 0 else 1 for factor in ((c, b) if swapped else (a, d)))

    def show(frame: Any) -> np.ndarray:
        pixels = frame.to_ndarray(format="rgb24", **size)
        return np.ascontiguousarray(
            (pixels.swapaxes(0, 1) if swapped else pixels)[::down, ::across]
        )

    return show


@contextmanager
def video_writer(path: Path, rate: float) -> Iterator[Callable[..., None]]:
    """Yields `append(picture, seconds=None)`. The file appears once it is complete."""
    suffix = path.suffix.lower()
    codec, settings = (
        ("libvpx-vp9", {"crf": "32", "deadline": "realtime"})
        if suffix == ".webm"
        else ("h264", {"crf": "21", "preset": "veryfast"})
    )
    # With its index first, a browser can play the file while it loads.
    options = {"movflags": "faststart"} if suffix in (".mp4", ".m4v", ".mov") else {}
    with atomic(path) as scratch:
        try:
            with av.open(str(scratch.resolve()), "w", options=options) as file:
                stream: Any = file.add_stream(
                    codec, Fraction(rate).limit_denominator(1001), settings
                )
                stream.codec_context.pix_fmt = "yuv420p"
                stream.codec_context.time_base, stream.codec_context.colorspace = TICK, BT601
                count, last = 0, -1

                def mux(packets: list[Any]) -> None:
                    for packet in packets:
                        packet.duration = round(1 / rate / TICK)  # Or the last frame has none.
                        file.mux(packet)

                def append(picture: Image.Image | np.ndarray, seconds: float | None = None) -> None:
                    nonlocal count, last
                    pixels: Any = np.asarray(picture)
                    height, width = pixels.shape[:2]
                    if height % 2 or width % 2:  # 4:2:0 needs even sides.
                        pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
                    frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                    if not count:
                        stream.codec_context.width, stream.codec_context.height = (
                            frame.width,
                            frame.height,
                        )
                    last = max(
                        last + 1, round((count / rate if seconds is None else seconds) / TICK)
                    )
                    frame.pts, frame.time_base = last, TICK
                    mux(stream.encode(frame))
                    count += 1

                yield append
                if not count:
                    raise InputError(f"{path}: there is no frame to write")
                mux(stream.encode())
        except av.FFmpegError as error:
            cause = f"cannot be written as a video ({error.strerror})"
            raise OSError(abs(error.errno or 1), cause, str(path)) from error
