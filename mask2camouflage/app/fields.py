"""A request's JSON body, read with its types checked."""

import json
import math
from typing import Any, TypeVar, overload

from ..errors import InputError

T = TypeVar("T")


def _is(value: Any, kind: type) -> bool:
    if kind is float:
        return type(value) is int or (type(value) is float and math.isfinite(value))
    return type(value) is kind


class Fields:
    def __init__(self, body: bytes) -> None:
        try:
            self._values = dict(json.loads(body or b"{}").items())
        except (ValueError, AttributeError) as error:
            raise InputError("the request is no JSON object") from error

    def need(self, key: str, kind: type[T]) -> T:
        if not _is(value := self._values.get(key), kind):
            raise InputError(f"the request needs {key!r} as {kind.__name__}")
        return value  # type: ignore[return-value]

    @overload
    def get(self, key: str, kind: type[T]) -> T | None: ...

    @overload
    def get(self, key: str, kind: type[T], default: T) -> T: ...

    def get(self, key: str, kind: type[T], default: T | None = None) -> T | None:
        return default if self._values.get(key) is None else self.need(key, kind)

    def frame(self) -> int:
        return self.get("frame", int, 0)

    def threshold(self) -> float | None:
        threshold = self.get("threshold", float)
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"the threshold must be between 0 and 1, not {threshold}")
        return threshold

    def numbers(self, key: str, count: int) -> list[float]:
        values = self.need(key, list)
        if len(values) != count or not all(_is(value, float) for value in values):
            raise InputError(f"the request needs {key!r} as {count} numbers")
        return values

    def run_lengths(self, key: str, total: int) -> list[int]:
        counts = self.need(key, list)
        if not all(_is(count, int) and count >= 0 for count in counts) or sum(counts) != total:
            raise InputError(f"the request needs {key!r} as run lengths that cover the photo")
        return counts
