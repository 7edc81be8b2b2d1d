"""`mask2camouflage data`."""

import argparse
from pathlib import Path
from typing import Any

from ..config.zoo import DEFAULT_MODEL
from .arguments import DATA_HELP, add_command


def _check(args: argparse.Namespace) -> None:
    from ..data.check import check

    if check(args.paths):
        raise SystemExit(1)


def _show(args: argparse.Namespace) -> None:
    from ..data.samples import show

    show(args.path, args.output, args.config_file, args.count)
    print(f"Wrote {args.output}")


def _convert(args: argparse.Namespace) -> None:
    from ..data.tools import convert

    print(f"Wrote {convert(args.path, args.output)} photos to {args.output}")


def _synthetic(args: argparse.Namespace) -> None:
    from ..data.synthetic import write_scenes

    write_scenes(args.folder, args.count, args.size, args.seed)
    print(f"Wrote {args.count} scenes to {args.folder}")


def add_to(commands: Any) -> None:
    data = add_command(
        commands, "data", None, "check, show, convert or make data sets"
    ).add_subparsers(required=True, metavar="COMMAND")
    check = add_command(
        data, "check", _check, "report counts, problems, and test photos that copy training photos"
    )
    check.add_argument("paths", nargs="+", metavar="PATH", help=f"{DATA_HELP}, or a folder of sets")
    show = add_command(data, "show", _show, "draw samples as training sees them")
    show.add_argument("path", help=DATA_HELP)
    show.add_argument(
        "--output", "-o", type=Path, default=Path("samples.jpg"), help="default: %(default)s"
    )
    show.add_argument(
        "--config-file", default=DEFAULT_MODEL, help="whose augmentation; default: %(default)s"
    )
    show.add_argument("--count", type=int, default=16)
    convert = add_command(
        data, "convert", _convert, "write any set as COCO JSON, as training gets it"
    )
    convert.add_argument("path", help=DATA_HELP)
    convert.add_argument("--output", "-o", type=Path, required=True, help="the JSON file to write")
    synthetic = add_command(
        data, "synthetic", _synthetic, "make synthetic scenes with exact instance masks"
    )
    synthetic.add_argument("folder", type=Path)
    synthetic.add_argument("--count", type=int, default=64)
    synthetic.add_argument("--size", type=int, default=384, help="the side in pixels")
    synthetic.add_argument("--seed", type=int, default=0)
