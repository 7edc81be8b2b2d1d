"""Predicting on files, folders and videos, decoding and writing while the network runs."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import InputError
from ..inference.pipeline import Prepared
from ..inference.predictor import Predictor
from ..inference.result import Result
from ..io.files import stamp, visible_files
from ..io.photos import PHOTO_SUFFIXES
from ..io.video import VIDEO_SUFFIXES, Video, video_writer
from .output_folder import Item, OutputFolder, save_picture

# Named as errors when met in a folder, rather than passed over as if they were no photos.
UNREADABLE_SUFFIXES = frozenset(
    {".heic", ".heif", ".cr2", ".cr3", ".nef", ".arw", ".dng", ".orf", ".raf", ".rw2"}
)


def collect(inputs: Sequence[Path]) -> list[Item]:
    items: dict[Path, Item] = {}
    for given in inputs:
        if not given.exists():
            raise InputError(f"{given}: no such file or folder")
        root = given.resolve() if given.is_dir() else given.parent.resolve()
        suffixes = PHOTO_SUFFIXES | VIDEO_SUFFIXES | UNREADABLE_SUFFIXES
        files = (
            visible_files(root, suffixes, recursive=True) if given.is_dir() else [root / given.name]
        )
        if not files:
            raise InputError(f"{given}: holds no photos or videos")
        items |= {file: Item(file, root) for file in files}
    return list(items.values())


def predictions(
    predictor: Predictor, prepared: Iterator[tuple[Any, Prepared]]
) -> Iterator[tuple[Any, Result]]:
    """Each tag with its result. A thread draws the next batch from `prepared` meanwhile."""
    with ThreadPoolExecutor(1) as reader:

        def read_ahead() -> Future[list[tuple[Any, Prepared]]]:
            return reader.submit(lambda: list(islice(prepared, predictor.batch_size)))

        coming = read_ahead()
        while batch := coming.result():
            coming = read_ahead()
            tags, inputs = zip(*batch, strict=True)
            yield from zip(tags, predictor.predict(inputs), strict=True)


@contextmanager
def in_background(write: Callable[..., None], backlog: int) -> Iterator[Callable[..., None]]:
    """Yields `write` as a call that returns at once, unless `backlog` calls are waiting."""
    waiting: deque[Future[None]] = deque()
    with ThreadPoolExecutor(1) as writer:

        def submit(*arguments: Any) -> None:
            if len(waiting) >= backlog:
                waiting.popleft().result()
            waiting.append(writer.submit(write, *arguments))

        yield submit
        for future in waiting:
            future.result()


def annotate_video(
    predictor: Predictor,
    video: Video,
    path: Path,
    record: Callable[[Result], None] = lambda _: None,
) -> None:
    """Write `video` with its instances drawn to `path`, and hand each result to `record`."""
    frames = ((None, predictor.prepare(frame)) for frame in video)
    with video_writer(path, video.rate) as append:

        def write(result: Result) -> None:
            append(result.draw())
            record(result)

        with in_background(write, predictor.batch_size) as submit:
            for _, result in tqdm(
                predictions(predictor, frames), path.name, video.length or None, unit="frame"
            ):
                submit(result)


def predict_files(
    predictor: Predictor, items: Sequence[Item], folder: Path, polygons: bool = False
) -> list[Path]:
    """Fill `folder`; return the overlays. Bad files are named, and raise after the rest."""
    settings = repr((stamp(predictor.source), predictor.threshold, predictor.config.dump()))
    output = OutputFolder(folder, settings, polygons)
    own = output.own_files()  # The output folder may lie inside an input folder.
    items = [item for item in items if item.source not in own and item.source.parent not in own]
    output.claim(items)
    pending = [item for item in items if not output.is_done(item)]
    if len(pending) < len(items):
        print(
            f"{len(items) - len(pending)} of {len(items)} files are done already.", file=sys.stderr
        )
    failed = []

    def fail(error: InputError) -> None:
        failed.append(error)
        tqdm.write(f"error: {error}", file=sys.stderr)

    def prepared(photos: Iterable[Item]) -> Iterator[tuple[Item, Prepared]]:
        for item in photos:
            try:
                yield item, predictor.prepare(item.source)
            except InputError as error:
                fail(error)

    def write(item: Item, result: Result) -> None:
        with output.recording(item) as record:
            save_picture(result.draw(), output.paths(item)[0])
            record(result)

    photos = [item for item in pending if not item.is_video]
    try:
        with in_background(write, predictor.batch_size) as submit:
            results = predictions(predictor, prepared(photos))
            for item, result in tqdm(results, total=len(photos), unit="photo", disable=not photos):
                submit(item, result)
        for item in (item for item in pending if item.is_video):
            try:
                video = Video(item.source)
                with output.recording(item) as record:
                    annotate_video(predictor, video, output.paths(item)[0], record)
            except InputError as error:
                fail(error)
    finally:
        output.write_coco(predictor.categories)
    if failed:
        raise InputError(
            f"{len(failed)} of {len(items)} files could not be read; the rest are in {folder}"
        )
    return [output.paths(item)[0] for item in items]
