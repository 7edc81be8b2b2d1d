"""`mask2camouflage predict`."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..config.zoo import DEFAULT_THRESHOLD
from .arguments import add_command, add_model_arguments, predictor_from

if TYPE_CHECKING:
    from ..survey.team import Team


def _predict(args: argparse.Namespace) -> None:
    from ..survey.team import Team

    if "TORCHELASTIC_RUN_ID" not in os.environ:
        _predict_share(args, Team())
        return
    from .torchrun import joined

    with joined() as team:
        _predict_share(args, team)


def _predict_share(args: argparse.Namespace, team: "Team") -> None:
    from ..survey.folder import check_output
    from ..survey.inputs import collect
    from .terminal import predict_files

    inputs = collect(args.inputs)
    check_output(args.output, inputs.items)
    args.device = team.device(args.device)
    predictor = predictor_from(
        args, DEFAULT_THRESHOLD if args.threshold is None else args.threshold
    )
    options = {"threshold": args.threshold, "every": args.every, "skip_empty": args.skip_empty}
    predict_files(predictor, inputs, args.output, args.polygons, team, **options)


def add_to(commands: Any) -> None:
    predict = add_command(
        commands, "predict", _predict, "write tables, overlays and masks for photos and videos"
    )
    predict.add_argument("inputs", nargs="+", type=Path, help="photos, videos, or folders of them")
    predict.add_argument(
        "--output", "-o", type=Path, default=Path("output/predict"), help="default: %(default)s"
    )
    add_model_arguments(predict)
    predict.add_argument(
        "--threshold",
        type=float,
        help=f"the lowest score that counts; default: {DEFAULT_THRESHOLD}, or the folder's own",
    )
    predict.add_argument(
        "--every", type=float, metavar="SECONDS", help="look at one frame of a video this often"
    )
    add_folder_arguments(predict)


def add_folder_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--skip-empty",
        action=argparse.BooleanOptionalAction,
        help="leave out the pictures of photos and videos with no find",
    )
    command.add_argument(
        "--polygons",
        action=argparse.BooleanOptionalAction,
        help="outlines in COCO files, for tools that take no RLE",
    )
