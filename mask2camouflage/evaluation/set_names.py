"""What a set is called in a table, and which public benchmark it is."""

import re
from pathlib import Path
from typing import NamedTuple

from ..data.public_sets import JSON_NAMES, STANDARD_NAMES
from ..data.source import PHOTO_FOLDERS, TEST_SPLITS, TRAINING_SPLITS, TRUTH_FOLDERS

BENCHMARK_SIZES = {"COD10K": 2026, "NC4K": 4121, "CAMO": 250, "CHAMELEON": 76}
MENTIONED, ALIKE, SAME = 1, 2, 3  # For the set CAMO: SINet_CAMO, TE-CAMO and camo.

_TRAINING = {*TRAINING_SPLITS, "tr"}
# Words of a file's or folder's name that do not say which set it is.
_GENERAL = _TRAINING | {*TEST_SPLITS, *PHOTO_FOLDERS, *TRUTH_FOLDERS}
_GENERAL |= {"te", "cam", "object", "coco", "default", "data", "dataset", "sample"}
_VERSION = re.compile(r"(v|cviu|test|train|val)?\d*")
_STANDARD_FILES = {file: name for name, files in JSON_NAMES.items() for file in files}
_DEEPEST = 3  # As in CAMO/Images/Test.


class SetName(NamedTuple):
    title: str
    split: str = ""  # The folder below the set's own, such as "test".


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+\+*", name.casefold())  # CAMO++ is not CAMO.


def own_words(name: str) -> list[str]:
    return [word for word in words_of(name) if not (word in _GENERAL or _VERSION.fullmatch(word))]


def is_training(name: str) -> bool:
    return any(word.rstrip("0123456789") in _TRAINING for word in words_of(name))


def set_name(given: str) -> SetName:
    """From a standard name or a path: nc4k_test and TestDataset/NC4K/GT are both NC4K."""
    path = Path(given).expanduser().resolve()
    if given in STANDARD_NAMES or path.name in _STANDARD_FILES:
        parts = [_STANDARD_FILES.get(path.name, given)]
    else:
        parts = [path.stem if path.is_file() else path.name, *path.parts[-2:0:-1]][:_DEEPEST]
    depth = next((n for n, part in enumerate(parts) if own_words(part)), 0)
    own = " ".join(own_words(parts[depth])).upper()
    title = own if own in BENCHMARK_SIZES else parts[depth]
    if any(map(is_training, parts[: depth + 1])) and not is_training(title):
        title += " train"
    splits = (part for part in parts[:depth] if part.lower() in TEST_SPLITS + TRAINING_SPLITS)
    return SetName(title, next(splits, ""))


def closeness(entry: str, title: str) -> int:
    """How surely a file or folder of that name is about the set. 0 is not at all."""
    words, wanted = words_of(entry), words_of(title)
    if words == wanted:
        return SAME
    own = [word for word in wanted if word not in _TRAINING] or wanted
    for start in range(len(words)):
        if own and words[start : start + len(own)] == own:
            around = " ".join(words[max(0, start - 1) :])
            if is_training(around) == is_training(title):
                return ALIKE if own_words(entry) == own_words(title) else MENTIONED
    return MENTIONED if words == own else 0  # The split may be a folder further down.


def sample_notes(name: SetName, photos: int) -> list[str]:
    full = BENCHMARK_SIZES.get(name.title, photos)
    if photos > full:
        return [f"These {photos} photos are not the benchmark, which has {full}."]
    return [f"These {photos} photos are a sample, not the full benchmark of {full}."] * (
        photos < full
    )
