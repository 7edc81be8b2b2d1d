"""`mask2camouflage export`."""

import argparse
from pathlib import Path
from typing import Any

from ..config import import_modules
from .arguments import WEIGHTS_HELP, add_command, add_import_argument


def _export(args: argparse.Namespace) -> None:
    from ..inference.export import export_model
    from ..io.model_files import SHARED_WEIGHTS

    import_modules(args.modules)
    checked = export_model(
        args.model, args.weights, args.output, args.int8, args.half, args.terms, args.scores
    )
    file = args.output / SHARED_WEIGHTS if args.output.is_dir() else args.output
    print(f"Done: {args.output}, {file.stat().st_size / 1e6:.1f} MB; {checked}")


def add_to(commands: Any) -> None:
    export = add_command(
        commands, "export", _export, "write a model as ONNX, safetensors or a folder to share"
    )
    export.add_argument(
        "model",
        help="a name such as dinov2_small, a config, a weight file, a run's folder or hf://OWNER/REPO",
    )
    export.add_argument("--weights", help=WEIGHTS_HELP)
    export.add_argument(
        "--output",
        "-o",
        type=Path,
        required=True,
        help="NAME.onnx, NAME.safetensors, or a folder for the weights and a model card",
    )
    add_import_argument(export)
    export.add_argument("--int8", action="store_true", help="ONNX with 8-bit matrix products")
    export.add_argument("--half", action="store_true", help="safetensors stored as float16")
    export.add_argument("--terms", help="the terms of use to record in the file")
    export.add_argument(
        "--scores",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="the OUTPUT_DIR of an --eval-only, for the card; the run's own folder is always read",
    )
