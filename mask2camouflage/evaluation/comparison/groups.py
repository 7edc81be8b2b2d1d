"""Breaking a set down. A group is some of its photos, so every metric and interval applies."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence

import numpy as np

from ...errors import InputError
from ..truth import Truth

ALL = "all"
_NO_OBJECT, _UNKNOWN = "no object", "not known"
_SIZE_LIMITS = (0.02, 0.1)  # Of the photo's area.
_SIZES = ("under 2%", "2 to 10%", "10% or more")
_COUNTS = ("1 object", "2 objects", "3 or more")
_SUPERCLASS = re.compile(r"COD10K-CAM-\d+-([A-Za-z]+)-")
_ORDER = (*_SIZES, *_COUNTS, "Aquatic", "Terrestrial", "Flying", "Amphibian", "Other")


def _size(truth: Truth, photo: int) -> str:
    record = truth.records[photo]
    if not (areas := [item["area"] for item in record["annotations"] if not item["iscrowd"]]):
        return _UNKNOWN
    share = sum(areas) / len(areas) / (record["height"] * record["width"])
    return _SIZES[bisect_right(_SIZE_LIMITS, share)]


def _count(truth: Truth, photo: int) -> str:
    counted = truth.counted[photo]
    return _COUNTS[min(truth.objects[photo], len(_COUNTS)) - 1] if counted else _UNKNOWN


def _superclass(truth: Truth, photo: int) -> str:
    named = _SUPERCLASS.match(truth.photos[photo].name)
    return named[1] if named else _UNKNOWN


# Each breakdown's rule, what it means, and what it needs.
_BREAKDOWNS: dict[str, tuple[Callable[[Truth, int], str], str, str]] = {
    "size": (_size, "A photo's size is the mean share of it that one object covers.", "objects"),
    "count": (_count, "", "instance masks, since a binary mask may show several objects"),
    "superclass": (_superclass, "", "COD10K's file names, such as COD10K-CAM-1-Aquatic-..."),
}


def groups_of(truths: Sequence[Truth], breakdowns: Sequence[str]) -> dict[str, list[np.ndarray]]:
    """By its label, which photos of each set a group has."""
    groups = {ALL: [np.ones(len(truth.records), bool) for truth in truths]}
    for by in breakdowns:
        rule, _, needs = _BREAKDOWNS[by]
        labels = [
            np.array([_NO_OBJECT if empty else rule(t, n) for n, empty in enumerate(t.empty)])
            for t in truths
        ]
        if not (used := set(np.concatenate(labels).tolist()) - {_NO_OBJECT, _UNKNOWN}):
            raise InputError(f"no set can be broken down by {by}: that needs {needs}")
        for label in [name for name in _ORDER if name in used] + sorted(used - set(_ORDER)):
            groups[label] = [own == label for own in labels]
        # So that the groups of a set that is broken down add up to it.
        for label, shown in ((_UNKNOWN, f"{by} {_UNKNOWN}"), (_NO_OBJECT, _NO_OBJECT)):
            members = [(own == label) & np.isin(own, list(used)).any() for own in labels]
            if any(photos.any() for photos in members):
                groups[shown] = members
    return groups


def group_notes(breakdowns: Sequence[str]) -> list[str]:
    return [note for by in breakdowns if (note := _BREAKDOWNS[by][1])]
