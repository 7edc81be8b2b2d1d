"""Predicting on the frames of one clip."""

import math
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import chain
from pathlib import Path

from ..inference.predictor import Predictor
from ..inference.result import Result
from ..io.video import Video, VideoFrame
from .bundles import writing_bundle
from .entries import Outcome
from .outcomes import Encoded, encoded
from .overlap import ROOM, ahead, batches_ahead
from .tracks import name_tracks

_Seen = tuple[VideoFrame, Result]


def _pixels(frame: VideoFrame) -> int:
    return frame.pixels.size // 3


def _predicted(predictor: Predictor, video: Video) -> Generator[_Seen]:
    frames = iter(video)
    first = next(frames)
    size = max(1, min(predictor.batch_size, ROOM // _pixels(first)))
    prepared = ahead(
        lambda frame: (frame, predictor.prepare(frame.pixels)), chain([first], frames), 0, _pixels
    )
    with closing(prepared), closing(batches_ahead(prepared, size)) as batches:
        for batch in batches:
            shown, inputs = zip(*batch, strict=True)
            yield from zip(shown, predictor.predict(inputs), strict=True)


def _encoded(seen: _Seen) -> tuple[VideoFrame, Result, Encoded]:
    return *seen, encoded(seen[1])


def watch(
    predictor: Predictor, video: Video, home: Path, outcome: Outcome, tell: Callable[[float], None]
) -> Outcome:
    """`outcome` has the settings. `tell` gets the share that is done, and may raise to stop."""
    predictor.threshold, names, crowded = outcome.floor, [], False
    predicted = _predicted(predictor, video)
    results = ahead(_encoded, predicted, predictor.batch_size, lambda seen: _pixels(seen[0]))
    with writing_bundle(home) as bundle, closing(predicted), closing(results):
        for frame, result, (found, pictures, _) in results:
            bundle.add(frame.number, frame.seconds, found, pictures)
            names.append(result.names)
            crowded |= result.crowded
            tell(min(1, frame.seconds / (video.stated_seconds or math.inf)))
        objects = name_tracks(bundle.frames, names)
    return outcome._replace(
        bundle=bundle.name,
        problem=video.damage and f"is damaged; {video.damage}",
        objects=objects,
        crowded=bool(crowded),
        width=result.size[0],
        height=result.size[1],
        frames=len(names),
        rate=video.rate,
        seconds=video.seconds,
        **video.capture._asdict(),
    )
