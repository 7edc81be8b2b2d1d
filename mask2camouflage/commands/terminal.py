"""A job and its results, as the terminal shows them."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ..errors import InputError
from ..survey.entries import Entry
from ..survey.folder import open_results
from ..survey.inputs import Inputs
from ..survey.store import Store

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


def predict_files(
    predictor: "Predictor",
    inputs: Inputs,
    folder: Path,
    polygons: bool | None = None,
    **options: Any,
) -> list[Path]:
    """Fill `folder`; return the overlays. Bad files are named, and raise after the rest."""
    from ..survey.job import Job, Progress  # It needs torch, which `results` does without.

    store, named = open_results(folder, create=True), 0
    if polygons is not None:
        store.change_setting("polygons", polygons)

    def report(progress: Progress) -> None:
        nonlocal named
        for problem in progress.problems[named:]:
            bar.write(f"error: {problem}", file=sys.stderr)
        named, bar.total = len(progress.problems), progress.total
        bar.set_postfix_str(progress.clip and f"{progress.clip} {progress.clip_share:.0%}", False)
        bar.update(len(progress.entries) - bar.n)

    job = Job(predictor, store, report=report, **options)
    with tqdm(total=len(inputs.items), unit="file", miniters=0) as bar:
        progress = job.run(inputs)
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
    return [path for path in map(job.pictures.overlay, entries) if path]
