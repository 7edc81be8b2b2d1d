"""Which saved prediction belongs to which photo of the truth."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ..data.result_folders import ReleasedResult
from ..errors import InputError
from ..io.files import content_hash, portable_name

_ABSOLUTE = re.compile("([A-Za-z]:)?/")


class Prediction(NamedTuple):
    name: str  # The photo's path or the end of it, less the suffix.
    value: Any
    # What `predict` recorded of the photo's content, in this version or in 0.1.
    content_hash: str | None = None
    released: ReleasedResult | None = None

    @property
    def knows_photo(self) -> bool:
        return bool(self.content_hash or self.released)


def name_of(file: object) -> str:
    return PurePosixPath(portable_name(str(file))).with_suffix("").as_posix()


def missing(source: Path, photos: list[Path], total: int, hint: str = "") -> InputError:
    listed = ", ".join(photo.name for photo in photos[:5]) + ", ..." * (len(photos) > 5)
    return InputError(
        f"{source}: no prediction for {len(photos)} of {total} photos: {listed}{hint}"
    )


def pair(
    images: Sequence[dict[str, Any]],
    predictions: Sequence[Prediction],
    source: Path,
    has_photos: bool,
) -> list[Any]:
    """For each photo, its prediction's value or None: by content where known, else by name."""
    by_hash, by_stem = {}, defaultdict(list)
    for prediction in predictions:
        by_hash[prediction.content_hash] = prediction
        by_stem[PurePosixPath(prediction.name).name].append(prediction)
    by_hash.pop(None, None)
    paired, by_name = [], set[str]()
    for photo in (Path(image["file_name"]) for image in images):
        fitting = by_stem[PurePosixPath(name_of(photo)).name]
        if has_photos and photo.is_file():
            if by_hash and (same := by_hash.get(content_hash(photo))):
                paired.append(same.value)
                continue
            fitting = [
                p for p in fitting if not p.knows_photo or (p.released and p.released.is_of(photo))
            ]
        best = _closest(name_of(photo), fitting)
        if len(best) > 1 or (best and best[0].name in by_name):
            raise InputError(
                f"{source}: names do not tell which prediction is for {photo}; keep the photos' "
                "subfolders, or give a set with its photos as truth"
            )
        by_name.update(prediction.name for prediction in best)
        paired.append(best[0].value if best else None)
    return paired


def _closest(name: str, predictions: list[Prediction]) -> list[Prediction]:
    """Those whose names end in the most of the same folders."""

    def agreement(prediction: Prediction) -> tuple[int, bool]:
        ours, theirs = name.split("/")[::-1], prediction.name.split("/")[::-1]
        same = [a == b for a, b in zip(ours, theirs, strict=False)]
        return [*same, False].index(False), all(same)

    # A relative name must fit whole. One that was recorded on another machine cannot.
    predictions = [
        p for p in predictions if agreement(p)[1] or p.knows_photo or _ABSOLUTE.match(p.name)
    ]
    best = max(map(agreement, predictions), default=None)
    return [prediction for prediction in predictions if agreement(prediction) == best]


def _subfolder_hint(photo: Path, predictions: Sequence[Prediction]) -> str:
    stem = PurePosixPath(name_of(photo)).name
    names = sorted(p.name for p in predictions if p.name.endswith(f"/{stem}"))
    hint = f". It has {' and '.join(names[:3])}, but subfolders count: name the one that is meant"
    return hint * bool(names)


def pair_all(
    images: Sequence[dict[str, Any]],
    predictions: Sequence[Prediction],
    source: Path,
    has_photos: bool,
) -> list[Any]:
    paired = pair(images, predictions, source, has_photos)
    rows = zip(images, paired, strict=True)
    if absent := [Path(image["file_name"]) for image, value in rows if value is None]:
        hint = ". Only results for the very same files count; to pair by name, give the mask folder"
        by_content = has_photos and any(prediction.knows_photo for prediction in predictions)
        hint = hint if by_content else _subfolder_hint(absent[0], predictions)
        raise missing(source, absent, len(images), hint)
    return paired
