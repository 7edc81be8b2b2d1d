"""`mask2camouflage evaluate`."""

import argparse
from pathlib import Path
from typing import Any

from .arguments import DATA_HELP, add_command


def _evaluate(args: argparse.Namespace) -> None:
    from ..evaluation.report import as_json, report_folder, table, write_report
    from ..evaluation.saved_results import evaluate

    files = report_folder(args.output) if args.output else None
    report = evaluate(args.predictions, args.truth, args.allow_empty)
    print(as_json(report) if args.json else table(report))
    if files:
        write_report(report, files)


def add_to(commands: Any) -> None:
    evaluate = add_command(commands, "evaluate", _evaluate, "score any method's saved results")
    evaluate.add_argument("predictions", type=Path, help="a folder of maps, or a COCO results file")
    evaluate.add_argument("truth", help=f"a folder of masks, or a data set: {DATA_HELP}")
    evaluate.add_argument("--json", action="store_true", help="print JSON, not a table")
    evaluate.add_argument(
        "--output",
        "-o",
        type=Path,
        help="a folder for per-photo scores, curves and the worst photos",
    )
    add_allow_empty(evaluate)


def add_allow_empty(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--allow-empty",
        action="store_true",
        help="a photo absent from COCO results had no detection",
    )
