"""The processes that share one job, and the proof that they mean the same one."""

import socket
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from ..errors import InputError
from ..io.files import digest, scratch_for
from .entries import file_stamp
from .identity import content_if_readable
from .inputs import Item

_Value = TypeVar("_Value")


class Team:
    """One process alone. A subclass speaks to others, and each of them runs the same steps."""

    rank, size = 0, 1

    @property
    def leads(self) -> bool:
        """The leader plans the job, and writes the tables."""
        return self.rank == 0

    @property
    def name(self) -> str:
        return f"process {self.rank} on {socket.gethostname()}"

    def gather(self, value: _Value) -> list[_Value]:
        """Every process's `value`, by rank, once all have given theirs."""
        return [value]

    def device(self, wanted: str | None) -> str | None:
        """This process's own, if the user names none in particular."""
        return wanted


def check_same(team: Team, facts: Mapping[str, object]) -> None:
    """Each key completes "they differ in ..."."""
    (first, expected), *others = team.gather((team.name, facts))
    for name, theirs in others:
        for key, value in expected.items():
            if theirs[key] != value:
                raise InputError(
                    f"{first} and {name} differ in {key}: {value} against {theirs[key]}"
                )


def _differing(team: Team, own: Mapping[str, object]) -> dict[str, list[object]]:
    """For each key on which the processes disagree, what each has; None if it lacks the key."""
    if len(set(team.gather(digest(*own.items())))) == 1:
        return {}
    every = team.gather(own)
    values = {key: [theirs.get(key) for theirs in every] for one in every for key in one}
    return {key: seen for key, seen in values.items() if len(set(seen)) > 1}


def _size_and_time(path: Path) -> tuple[int, int]:
    with suppress(OSError):
        size, time, *_ = file_stamp(path)
        return size, time
    return -1, 0


def check_same_inputs(team: Team, items: Sequence[Item]) -> None:
    """Size and time vouch for a file. Where the machines' copies differ in time, it is read."""
    stamps = {str(item.source): _size_and_time(item.source) for item in items}
    names = team.gather(team.name)
    differing = _differing(team, {path: size for path, (size, _) in stamps.items()})
    if not differing:
        retimed = _differing(team, stamps)
        differing = _differing(team, {path: content_if_readable(Path(path)) for path in retimed})
    for path, seen in differing.items():
        odd = next(rank for rank, value in enumerate(seen) if value != seen[0])
        raise InputError(
            f"{path}: "
            + (
                f"is missing for {names[seen.index(None)]}"
                if None in seen
                else f"is not the same file for {names[0]} and {names[odd]}"
            )
            + f", and {len(differing) - 1} more inputs differ" * (len(differing) > 1)
            + ". All machines must see the same inputs at the same paths"
        )
    check_same(team, {"the order of their inputs": digest(*map(repr, items))})


def check_common_folder(team: Team, folder: Path) -> None:
    """The leader has made `folder`. The others must see a file that it puts there."""
    check_same(team, {"their output folder": folder.resolve()})
    with ExitStack() as stack:
        sign = stack.enter_context(scratch_for(folder / "sign")) if team.leads else folder
        if team.leads:
            sign.touch()
        shown = folder / team.gather(sign.name)[0]
        for name, sees in team.gather((team.name, shown.exists())):
            if not sees:
                raise InputError(
                    f"{folder}: is another folder for {name}; it must be on a disk that all "
                    "machines share"
                )
