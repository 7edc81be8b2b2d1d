"""What a job has to do, settled before it starts, and each process's share of that."""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from typing import NamedTuple

from ..errors import InputError
from . import identity
from .entries import Entry, Place, file_stamp
from .inputs import Item
from .names import distinct_names
from .overlap import ahead
from .store import Store


class Step(NamedTuple):
    position: int  # Of its file among the inputs.
    done: str = ""  # The entry that holds its result already.
    name: str = ""  # For its pictures, should it get a new entry.
    length: int = 0  # A clip's bytes, which stand for its work. 0 for a photo.


def each_once(items: Iterable[Item]) -> list[Item]:
    """A folder may be reached by two paths, as through a link."""

    @cache
    def known_by(folder: str) -> str:
        return os.path.realpath(folder)

    first: dict[tuple[str, str], Item] = {}
    for item in items:
        folder, name = os.path.split(item.source)
        first.setdefault((known_by(folder), name), item)
    return list(first.values())


def _places(store: Store, items: Sequence[Item]) -> Iterator[tuple[int, Place]]:
    """Of the files that the record may know. Only one of a known size has to be read for that."""
    sizes = {entry.place.stamp[0] for entry in store.entries() if entry.place.stamp}
    unknown = []
    for position, item in enumerate(items if sizes else ()):
        with suppress(OSError):
            if (stamp := file_stamp(item.source))[0] not in sizes:
                continue
            if content := identity.known_content(store, item.source, stamp):
                yield position, identity.place_of(store, item, content, stamp)
            else:
                unknown.append((position, stamp))
    paths = (items[position].source for position, _ in unknown)
    with closing(ahead(identity.content_if_readable, paths)) as contents:
        for (position, stamp), content in zip(unknown, contents, strict=True):
            if content:
                yield position, identity.place_of(store, items[position], content, stamp)


def _length(item: Item) -> int:
    with suppress(OSError):
        return item.source.stat().st_size + 1 if item.is_video else 0
    return 1


def make_plan(
    store: Store,
    items: Sequence[Item],
    is_done: Callable[[Entry, Item], bool],
    goes_on: Callable[[], bool],
) -> list[Step]:
    """Files that have moved are recorded as such. `goes_on` is asked after each known file."""
    known: dict[int, Entry] = {}
    for position, place in _places(store, items):
        with suppress(InputError, FileNotFoundError):  # It went away just now.
            if entry := identity.recognise(store, items[position], place):
                known[position] = entry
        if not goes_on():
            return []
    new = [position for position in range(len(items)) if position not in known]
    names = dict(zip(new, distinct_names(store, [items[n].name for n in new]), strict=True))
    steps = []
    for position, item in enumerate(items):
        entry = known.get(position)
        done = entry.id if entry and is_done(entry, item) else ""
        steps.append(Step(position, done, entry.name if entry else names[position], _length(item)))
    return steps


def share(steps: Sequence[Step], rank: int, size: int) -> list[Step]:
    """An even part of the missing photos, of the missing clips, and of the files that are done."""
    own = []
    for done in (True, False):
        alike = [step for step in steps if bool(step.done) == done]
        own += [step for step in alike if not step.length][rank::size]
        # The longest clip goes first, each to whoever has least; the last rank has fewest photos.
        loads = [(0, turn) for turn in range(size)]
        for step in sorted((step for step in alike if step.length), key=lambda step: -step.length):
            load, turn = loads[0]
            heapq.heapreplace(loads, (load + step.length, turn))
            own += [step] * (size - 1 - turn == rank)
    return sorted(own)
