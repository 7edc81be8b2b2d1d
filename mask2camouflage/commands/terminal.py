"""A job and its results, as the terminal shows them."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ..errors import InputError
from ..survey.entries import Entry
from ..survey.folder import open_results
from ..survey.inputs import Inputs
from ..survey.store import Store
from ..survey.team import Team, check_common_folder

if TYPE_CHECKING:
    from ..inference.predictor import Predictor

NAMED = 5  # How many files or notes of one kind are spelt out.


def note(*lines: str) -> None:
    for line in lines[:NAMED]:
        print(f"note: {line}", file=sys.stderr)
    if len(lines) > NAMED:
        print(f"note: and {len(lines) - NAMED} more of this kind", file=sys.stderr)


def file_count(count: int) -> str:
    return f"{count} file{'s' * (count != 1)}"


def first_names(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMED]) + ", ..." * (len(names) > NAMED)


def summary(store: Store, entries: Sequence[Entry]) -> str:
    counts = Counter(map(store.status, entries))
    counts["checked"] = sum(entry.checked for entry in entries)
    parts = [f"{counts['found']} with finds", f"{counts['empty']} empty"]
    parts += [f"{counts[kind]} {kind}" for kind in ("failed", "damaged", "checked") if counts[kind]]
    if crowded := sum(entry.may_hold_more for entry in entries):
        parts.append(f"{crowded} crowded, where the count may be too low")
    contents = [entry.place.content or entry.id for entry in entries]
    if copies := len(contents) - len(set(contents)):
        parts.append(f"{copies} the same as another (see copy_of in photos.csv)")
    return ", ".join(parts)


def _open_together(team: Team, folder: Path, polygons: bool | None) -> Store:
    """The leader goes first, as it may have to start the folder or take it over."""
    store = open_results(folder, create=True) if team.leads else None
    if team.size > 1:
        check_common_folder(team, folder)
    if store and polygons is not None:
        store.change_setting("polygons", polygons)
    return store or Store(folder)


def predict_files(
    predictor: "Predictor",
    inputs: Inputs,
    folder: Path,
    polygons: bool | None = None,
    team: Team | None = None,
    **options: Any,
) -> Iterator[Path]:
    """Fill `folder`; return the overlays. Bad files are named, and raise after the rest."""
    from ..survey.job import Job, Progress  # It needs torch, which `results` does without.

    team = team or Team()
    store, named = _open_together(team, folder, polygons), 0

    def name_problems(progress: Progress) -> None:
        nonlocal named
        for problem in progress.problems[named:] if team.leads else ():
            bar.write(f"error: {problem}", file=sys.stderr)
        named = len(progress.problems)

    def report(progress: Progress) -> None:
        name_problems(progress)
        bar.total, remark = progress.total, ""
        if progress.clip:
            remark = f"{progress.clip} {progress.clip_share:.0%}"
        elif not progress.entries:
            remark = f"{progress.compared} compared with the folder's"
        bar.set_postfix_str(remark, False)
        bar.update(len(progress.entries) - bar.n)

    job = Job(predictor, store, report=report, team=team, **options)
    title = f"process 0 of {team.size}" if team.size > 1 else None
    with tqdm(
        None, title, len(inputs.items), unit="file", miniters=0, disable=not team.leads
    ) as bar:
        progress = job.run(inputs)
    if not team.leads:
        return iter(())
    name_problems(progress)
    if progress.done_before:
        note(f"{progress.done_before} of {progress.total} files were done already")
    if others := [item.within for item in inputs.passed_over]:
        note(
            f"passed over {file_count(len(others))} of other kinds: {first_names(others)}. "
            f"`mask2camouflage results {folder} --passed-over` lists them"
        )
    note(*progress.notes)
    entries = [store.entry(entry_id) for entry_id in progress.entries]
    print(f"Results for {file_count(len(entries))}, in {folder}: {summary(store, entries)}")
    if progress.problems:
        raise InputError(
            f"{len(progress.problems)} of {progress.total} files could not be read, or only in "
            f"part; the rest are in {folder}"
        )
    return filter(None, map(job.pictures.overlay, entries))
