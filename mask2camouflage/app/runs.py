"""Jobs that the page starts, one after another in the background."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..survey.inputs import collect
from ..survey.store import Store
from .models import Choice, Models

if TYPE_CHECKING:
    from ..survey.job import Job


def explain(error: Exception) -> str:
    """For the page. What is no fault of the input also goes to the terminal, in full."""
    if isinstance(error, InputError | OSError):
        return str(error)
    logging.getLogger(__name__).error("unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"


@dataclass
class _Run:
    inputs: Callable[[], list[Path]]
    choice: Choice
    every: float | None
    job: "Job | None" = None
    stopped: bool = False
    over: bool = False
    error: str = ""


class Runs:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._models = store, models
        self._worker = ThreadPoolExecutor(1)
        self._runs: list[_Run] = []  # All that were started since the worker was last idle.
        self._round = 0

    def start(self, inputs: Callable[[], list[Path]], choice: Choice, every: float | None) -> None:
        run = _Run(inputs, choice, every)
        if all(other.over for other in self._runs):
            self._runs, self._round = [], self._round + 1
        self._runs.append(run)
        self._worker.submit(self._work, run)

    def resume(self, choice: Choice, every: float | None) -> None:
        """Those that were stopped or failed, with the model that is chosen now."""
        for run in [run for run in self._runs if run.over and (run.stopped or run.error)]:
            self.start(run.inputs, choice, every)

    def stop(self) -> None:
        for run in self._runs:
            if not run.over:
                run.stopped = True
                if run.job:
                    run.job.stop()

    def close(self) -> None:
        self.stop()
        # A model that is still downloading has nothing to save.
        self._worker.shutdown(wait=any(run.job and not run.over for run in self._runs))

    def status(self) -> dict[str, Any] | None:
        if not (runs := list(self._runs)):
            return None
        parts = [run.job.progress for run in runs if run.job]
        return {
            "round": self._round,
            "running": not all(run.over for run in runs),
            "stopped": any(run.stopped for run in runs),
            "error": next((run.error for run in runs if run.error), ""),
            "total": sum(part.total for part in parts),
            "done": sum(len(part.entries) for part in parts),
            "known": sum(part.done_before for part in parts),
            "problems": sum(len(part.problems) for part in parts),
            "notes": parts[-1].notes if parts else [],
            "clip": parts[-1].clip if parts else "",
            "share": parts[-1].clip_share if parts and parts[-1].clip else 0,
        }

    def _work(self, run: _Run) -> None:
        try:
            if run.stopped:
                return
            if not (paths := run.inputs()):
                raise InputError("there is no photo or clip within reach to look at")
            predictor = self._models.get(run.choice)
            from ..survey.job import Job  # It needs torch, which the gallery does without.

            run.job = Job(predictor, self._store, every=run.every)
            if not run.stopped:
                run.job.run(collect(paths))
        except Exception as error:
            run.error = explain(error)
        finally:
            run.over = True
