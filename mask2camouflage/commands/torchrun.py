"""A command that `torchrun` has started as several processes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from ..errors import InputError
from ..survey.team import Team

_Value = TypeVar("_Value")

# One process may wait for as long as another's share takes. One that dies is noticed at once.
PATIENCE = timedelta(days=365)


class _TeamError(Exception):
    """The job is over for every process, and each of them knows."""


class _TorchTeam(Team):
    def __init__(self) -> None:
        distributed.init_process_group("gloo", timeout=PATIENCE)
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()
        self.local_rank = int(os.environ["LOCAL_RANK"])

    def gather(self, value: _Value, error: str = "") -> list[_Value]:
        """An `error` reaches the others in whichever step they are, and ends them."""
        every: list[Any] = [None] * self.size
        try:
            distributed.all_gather_object(every, (value, error))
        except RuntimeError as lost:
            raise _TeamError(
                "another process of this job was lost; run it again to do what is missing"
            ) from lost
        if error := next((error for _, error in every if error), ""):
            raise _TeamError(error)
        return [value for value, _ in every]

    def device(self, wanted: str | None) -> str | None:
        """With more processes than GPUs, they take turns."""
        if wanted not in (None, "cuda") or not torch.cuda.is_available():
            return wanted
        torch.cuda.set_device(number := self.local_rank % torch.cuda.device_count())
        return f"cuda:{number}"


@contextmanager
def joined() -> Iterator[Team]:
    """All processes end with one status, and each machine prints an error once."""
    team = _TorchTeam()
    try:
        error = ""
        try:
            yield team
        except (InputError, OSError) as own:
            error = str(own) if team.leads else f"{team.name}: {own}"
        sys.stdout.flush()
        team.gather(None, error)
    except _TeamError as shared:
        if not team.local_rank:
            print(f"error: {shared}", file=sys.stderr, flush=True)
        with suppress(RuntimeError):  # torchrun ends the rest as soon as one has failed.
            if not shared.__cause__:
                distributed.barrier()
        raise SystemExit(1) from None
    finally:
        distributed.destroy_process_group()
