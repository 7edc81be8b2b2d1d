"""A test set, as scoring sees it."""

from pathlib import Path

import numpy as np

from ..data.dataset import has_foreground
from ..data.finding import truth_source
from ..data.loading import checked, read_source
from ..errors import InputError
from .maps import find_maps
from .notes import score_notes
from .set_names import BENCHMARK_SIZES, SetName, sample_notes, set_name


class Truth:
    """`given` is a data set or a folder of masks. The arrays have a value for each photo."""

    def __init__(self, given: str, title: str | None = None) -> None:
        source = truth_source(given)
        self.given, self.name = given, set_name(given)
        if title and title.upper() in BENCHMARK_SIZES:
            self.name = SetName(title.upper())
        self.title = title or self.name.title
        self.dataset = checked(read_source(source, need_photos=False), given)
        self.has_photos = not {source.masks, source.instances} & set(source.photos)
        self.object_free = source.form == "object-free"
        self.records = records = self.dataset.records()
        self.photos = [Path(record["file_name"]) for record in records]
        # The photos whose every object has a mask, so that a map can be scored.
        self.outlined = [n for n, r in enumerate(records) if has_foreground(r, r["annotations"])]
        marked = np.array([len(record["annotations"]) for record in records])
        crowds = np.array([sum(item["iscrowd"] for item in r["annotations"]) for r in records])
        self.empty, self.objects = marked == 0, marked - crowds
        self.binary = np.array([bool(record.get("binary")) for record in records]) & ~self.empty
        self.counted = ~self.binary & (crowds == 0)  # Where `objects` is the true number.

    @property
    def is_sample(self) -> bool:
        return len(self.records) < BENCHMARK_SIZES.get(self.name.title, 0)

    @property
    def is_benchmark(self) -> bool:
        """Whether it is the whole of one."""
        return len(self.records) == BENCHMARK_SIZES.get(self.name.title)

    @property
    def heading(self) -> str:
        return f"{self.title} sample" if self.is_sample else self.title

    def notes(self, ap: bool, binary: bool, alarms: bool) -> list[str]:
        """For the kinds of score that are shown."""
        sample = sample_notes(self.name, len(self.records))
        return sample + score_notes(self.records, ap, binary, alarms)

    def maps_in(self, folder: Path) -> list[Path]:
        """One for each outlined photo."""
        if not self.outlined:
            raise InputError(f"{self.given}: every photo has an object with only a box")
        return find_maps(folder, [self.records[n] for n in self.outlined], self.has_photos)
