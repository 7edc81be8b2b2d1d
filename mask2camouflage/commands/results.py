"""`mask2camouflage results`."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..survey.defaults import EVENT_GAP, FORMATS
from .arguments import add_command
from .predict import add_folder_arguments

if TYPE_CHECKING:
    from ..survey.store import Store


def _change_settings(store: "Store", args: argparse.Namespace) -> None:
    from ..survey.identity import relocate
    from .terminal import note

    if args.threshold is not None:
        store.set_threshold(args.threshold)
        floors = (entry.outcome.floor for entry in store.entries())
        if short := [floor for floor in floors if floor > args.threshold]:
            note(
                f"{len(short)} files keep no finds below {max(short):.2g}; "
                f"`predict --threshold {args.threshold:g}` would find those"
            )
    for key in ("skip_empty", "polygons", "event_gap"):
        if getattr(args, key) is not None:
            store.change_setting(key, getattr(args, key))
    if args.originals:
        found = relocate(store, args.originals)
        missing = sum(not store.original(entry) for entry in store.entries())
        print(f"Found {found} originals in {args.originals}; {missing} are still missing")


def _hand_on(store: "Store", args: argparse.Namespace) -> None:
    from ..survey import exports
    from .terminal import first_names, note

    tests = {"found": store.counted, "checked": lambda entry: entry.checked, None: bool}
    entries, files = list(filter(tests[args.only], store.entries())), store.files()

    def gone(missing: list[Any]) -> str:
        names = sorted({files[entry.id] for entry in missing})
        return (
            f"{len(names)} originals are gone, so their pictures are left out: "
            f"{first_names(names)}. Say where they are now with --originals"
        )

    if args.format:
        if missing := exports.export(store, args.format, args.output, entries):
            note(gone(missing))
        print(f"Wrote {args.format} to {args.output}")
    missing = []
    for write, folder in ((exports.cut_out, args.cutouts), (exports.copy_photos, args.copy_photos)):
        if folder:
            missing += write(store, folder, entries)
            print(f"Filled {folder}")
    if missing:
        raise InputError(gone(missing))


def _results(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from ..survey.derived import update_all
    from ..survey.folder import open_results
    from .terminal import file_count, note, summary

    if bool(args.format) != bool(args.output):
        raise InputError("--format and --output go together")
    if args.only and not (args.format or args.cutouts or args.copy_photos):
        raise InputError("--only chooses what --format, --cutouts and --copy-photos take")
    if args.event_gap is not None and not 0 <= args.event_gap < math.inf:
        raise InputError(f"--event-gap must be 0 or more seconds, not {args.event_gap}")
    store = open_results(args.folder)
    if args.passed_over:
        for file in store.passed_over_files():
            print(Path(file))
        return
    _change_settings(store, args)
    note(*update_all(store, lambda entries: tqdm(entries, unit="file", delay=1)))
    entries, others = store.entries(), len(store.passed_over_files())
    print(
        f"{args.folder} holds {file_count(len(entries))}: {summary(store, entries)}"
        + f"; {others} more were passed over" * bool(others)
    )
    _hand_on(store, args)


def add_to(commands: Any) -> None:
    results = add_command(
        commands, "results", _results, "redo tables and pictures, or export, with no network run"
    )
    results.add_argument("folder", type=Path, help="the output of `predict`")
    results.add_argument("--threshold", type=float, help="the lowest score that counts from now on")
    results.add_argument(
        "--event-gap",
        type=float,
        metavar="SECONDS",
        help=f"the longest pause within an event; at first {EVENT_GAP:g}",
    )
    add_folder_arguments(results)
    results.add_argument(
        "--originals", type=Path, metavar="FOLDER", help="where the photos and videos are now"
    )
    results.add_argument(
        "--passed-over",
        action="store_true",
        help="only list the files that were no photos or videos",
    )
    results.add_argument("--format", choices=FORMATS, help="export for another tool")
    results.add_argument(
        "--output",
        "-o",
        type=Path,
        help="for --format: a JSON file; for yolo and labelme, a folder",
    )
    results.add_argument(
        "--cutouts", type=Path, metavar="FOLDER", help="write each object on a transparent ground"
    )
    results.add_argument(
        "--copy-photos", type=Path, metavar="FOLDER", help="copy the photos and videos with finds"
    )
    results.add_argument(
        "--only", choices=("found", "checked"), help="export, cut out or copy only these files"
    )
