"""The models that the page may choose from, by name and never by path."""

import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..errors import check_choice

if TYPE_CHECKING:
    from ..inference.predictor import Predictor


class Choice(NamedTuple):
    model: str
    smallest: float | None = None  # The length in pixels of the smallest object to search for.


class Models:
    """`loaders` make each model's Predictor for a smallest length. The last one made is kept."""

    def __init__(
        self, loaders: Mapping[str, Callable[[float | None], "Predictor"]], default: Choice
    ) -> None:
        self._loaders, self.default = loaders, default
        self.names = list(loaders)
        self.loading = ""
        self._lock = threading.Lock()
        self._kept: dict[Choice, Predictor] = {}

    def check(self, choice: Choice) -> Choice:
        check_choice("the model", choice.model, self.names)
        return choice

    def get(self, choice: Choice) -> "Predictor":
        with self._lock:
            if choice not in self._kept:
                self._kept.clear()  # Before the next takes its memory.
                self.loading = choice.model
                try:
                    self._kept[choice] = self._loaders[choice.model](choice.smallest)
                finally:
                    self.loading = ""
            return self._kept[choice]
