"""`mask2camouflage compare`."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..evaluation.metrics import METRICS
from .arguments import (
    DATA_HELP,
    add_command,
    add_device_arguments,
    add_search_arguments,
    predictor_from,
)
from .evaluate import add_allow_empty

if TYPE_CHECKING:
    from ..evaluation.comparison.methods import Method, Saved
    from ..evaluation.truth import Truth


def _run_model(
    args: argparse.Namespace, method: "Method", truths: Sequence["Truth"]
) -> list["Saved"]:
    """`predict`, at the threshold that AP needs. It passes over the photos that it has done."""
    from ..evaluation.comparison.methods import Saved
    from ..evaluation.comparison.output import file_name_for
    from ..survey.inputs import collect
    from ..survey.job import model_identity
    from .terminal import predict_files

    if bare := [truth.given for truth in truths if not truth.has_photos]:
        raise InputError(f"{bare[0]}: holds only masks; to run {method.name}, name the whole set")
    inputs = [collect(truth.photos) for truth in truths]
    choice = argparse.Namespace(**vars(args), model=method.given, weights=method.weights)
    predictor, results = predictor_from(choice, threshold=0), []
    home = args.keep / f"{file_name_for(predictor.source.stem)}-{model_identity(predictor)}"
    for truth, photos in zip(truths, inputs, strict=True):
        folder = home / file_name_for(truth.name.title)
        with contextlib.redirect_stdout(sys.stderr):  # The table alone goes there.
            predict_files(predictor, photos, folder, False, threshold=0, skip_empty=False)
        results.append(Saved.by_predict(folder))
    return results


def _compare(args: argparse.Namespace) -> None:
    from ..evaluation.comparison.comparison import compare, read_truths
    from ..evaluation.comparison.figures import chosen_photos
    from ..evaluation.comparison.formats import formatted
    from ..evaluation.comparison.methods import find_methods
    from ..evaluation.comparison.output import comparison_folder, write_comparison
    from ..evaluation.comparison.scoring import Options

    if args.photos and not args.output:
        raise InputError("--photos chooses what the figures show; give --output for them too")
    truths = read_truths(args.truth)
    methods = find_methods(args.methods, truths)
    files = comparison_folder(args.output, truths) if args.output else None
    chosen = chosen_photos(truths, args.photos) if args.photos else None
    metrics, breakdowns = (list(dict.fromkeys(names)) for names in (args.metrics, args.by))
    options = Options(metrics, args.baseline, args.resamples, args.no_classes, args.allow_empty)
    run_model = partial(_run_model, args)
    comparison = compare(methods, truths, run_model, options, breakdowns, args.published)
    print(formatted(comparison, args.format), end="", flush=True)
    remarks = comparison.notes if args.format == "csv" else []
    for line in remarks + (write_comparison(comparison, files, chosen) if files else []):
        print(f"note: {line}", file=sys.stderr)


def add_to(commands: Any) -> None:
    command = add_command(commands, "compare", _compare, "a paper's tables and figures")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    command.add_argument(
        "methods",
        nargs="+",
        metavar="[NAME=]METHOD",
        help="saved maps or COCO results, or a folder of them with an entry for each set; "
        "or a model, weight file or run folder of ours",
    )
    command.add_argument(
        "--truth",
        required=True,
        metavar="[NAME=]SET",
        help=f"folders of masks, or data sets: {DATA_HELP}",
        **several,
    )
    command.add_argument("--format", choices=("text", "markdown", "csv", "latex"), default="text")
    command.add_argument(
        "--metrics",
        choices=METRICS,
        metavar="NAME",
        help=f"any of {', '.join(METRICS)}; default: the usual ones",
        **several,
    )
    command.add_argument(
        "--by", choices=("size", "count", "superclass"), help="break the sets down", **several
    )
    command.add_argument(
        "--published",
        nargs="?",
        const="main",
        choices=("main", "ablations", "backbones"),
        help="add the rows of the two papers' tables",
    )
    command.add_argument(
        "--baseline", metavar="NAME", help="the row that others differ from; default: the first"
    )
    command.add_argument(
        "--resamples", type=int, default=1000, help="for the intervals, or 0; default: %(default)s"
    )
    command.add_argument("--no-classes", action="store_true", help="AP takes all classes as one")
    add_allow_empty(command)
    command.add_argument(
        "--output", "-o", type=Path, help="a folder for the figures, and the tables in every format"
    )
    command.add_argument(
        "--photos",
        metavar="NAME",
        help="those for the figures; default: where the methods differ most",
        **several,
    )
    command.add_argument(
        "--keep",
        type=Path,
        default=Path("output/compare"),
        metavar="FOLDER",
        help="where our models' predictions are kept for later tables; default: %(default)s",
    )
    add_device_arguments(command)
    add_search_arguments(command)
