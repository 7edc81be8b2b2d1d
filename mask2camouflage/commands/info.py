"""`mask2camouflage info`."""

import argparse
from pathlib import Path
from typing import Any

from ..config import import_modules
from ..config.zoo import DEFAULT_MODEL
from ..errors import InputError
from .arguments import MODEL_HELP, add_command, add_import_argument, add_running_arguments

SAMPLE_HEIGHT, SAMPLE_WIDTH = 480, 640


def _info(args: argparse.Namespace) -> None:
    from ..data.synthetic import SAMPLE_SEED, make_scene
    from ..inspection import report
    from ..inspection.drawing import draw
    from ..inspection.subject import Subject
    from ..inspection.timing import time_photo

    if args.layer is not None and not args.photo:
        raise InputError("--layer chooses what the figures show; give --photo for them too")
    import_modules(args.modules)
    subject = Subject.named(args.model, args.weights, args.opts)
    print(*report.about(subject), "", sep="\n", flush=True)
    # First, as it is what bad input would stop.
    drawn = args.photo and draw(subject, args.photo, args.output, args.format, args.layer)
    photo = args.photo or make_scene(SAMPLE_SEED, SAMPLE_HEIGHT, SAMPLE_WIDTH)[0]
    print(*report.cost_lines(subject, photo), "", sep="\n", flush=True)
    if args.time:
        name = args.photo.name if args.photo else f"a {SAMPLE_WIDTH} x {SAMPLE_HEIGHT} sample"
        print(report.time_line(subject, time_photo(subject, photo, args.device), name))
    if drawn:
        print("Wrote", *drawn)


def add_to(commands: Any) -> None:
    info = add_command(commands, "info", _info, "show a model's size and speed, and what it sees")
    info.add_argument("model", nargs="?", help=f"{MODEL_HELP}; default: {DEFAULT_MODEL}")
    add_running_arguments(info)
    add_import_argument(info)
    info.add_argument("--no-time", dest="time", action="store_false", help="do not time the model")
    info.add_argument("--photo", type=Path, help="draw its features and attention, and time it")
    info.add_argument(
        "--output", "-o", type=Path, default=Path("output/info"), help="default: %(default)s"
    )
    info.add_argument("--format", choices=("png", "pdf"), default="png", help="of the figures")
    info.add_argument("--layer", type=int, help="the decoder layer to draw; default: the last")
