"""The `mask2camouflage` command. Each action imports what it needs, so --help is instant."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import __version__
from .config.zoo import DEFAULT_MODEL, DEFAULT_THRESHOLD
from .errors import run_command

MODEL_HELP = "a name such as dinov2_base, a config, or a .safetensors, .pth or .onnx file"
WEIGHTS_HELP = "a weight file for that name or config"
DATA_HELP = "a folder, a COCO JSON file, or a standard name such as nc4k_test"


def _predict(args: argparse.Namespace) -> None:
    from .inference.predictor import Predictor
    from .survey.job import collect, predict_files

    items = collect(args.inputs)
    predictor = Predictor(args.model, args.weights, args.threshold, args.device)
    done = predict_files(predictor, items, args.output, args.polygons)
    print(f"Results for {len(done)} files are in {args.output}")


def _evaluate(args: argparse.Namespace) -> None:
    from .evaluation.report import table, write_report
    from .evaluation.saved_results import evaluate

    report = evaluate(args.predictions, args.truth, args.allow_empty)
    print(json.dumps(report.summary) if args.json else table(report))
    if args.output:
        write_report(report, args.output)


def _export(args: argparse.Namespace) -> None:
    from .inference.export import export_model

    checked = export_model(args.model, args.weights, args.output, args.int8, args.half, args.terms)
    print(f"Done: {args.output}, {args.output.stat().st_size / 1e6:.1f} MB; {checked}")


def _check(args: argparse.Namespace) -> None:
    from .data.check import check

    if check(args.paths):
        raise SystemExit(1)


def _show(args: argparse.Namespace) -> None:
    from .data.tools import show

    show(args.path, args.output, args.config_file, args.count)
    print(f"Wrote {args.output}")


def _convert(args: argparse.Namespace) -> None:
    from .data.tools import convert

    print(f"Wrote {convert(args.path, args.output)} photos to {args.output}")


def _synthetic(args: argparse.Namespace) -> None:
    from .data.synthetic import write_scenes

    write_scenes(args.folder, args.count, args.size, args.seed)
    print(f"Wrote {args.count} scenes to {args.folder}")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "mask2camouflage", description="Find camouflaged objects in photos."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(group: Any, name: str, action: Callable[..., None] | None, summary: str) -> Any:
        command = group.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=action)
        return command

    predict = add(
        commands, "predict", _predict, "write overlays, masks and COCO JSON for photos and videos"
    )
    predict.add_argument("inputs", nargs="+", type=Path, help="photos, videos, or folders of them")
    predict.add_argument(
        "--output", "-o", type=Path, default=Path("output/predict"), help="default: %(default)s"
    )
    predict.add_argument("--model", help=f"{MODEL_HELP}; default: {DEFAULT_MODEL}")
    predict.add_argument("--weights", help=WEIGHTS_HELP)
    predict.add_argument(
        "--threshold",
        type=float,
        default=DEFAULT_THRESHOLD,
        help="the lowest score kept; default: %(default)s",
    )
    predict.add_argument(
        "--device", help="cpu, cuda, cuda:1, ...; default: the GPU if there is one"
    )
    predict.add_argument(
        "--polygons", action="store_true", help="outlines in the JSON, for tools that take no RLE"
    )

    evaluate = add(commands, "evaluate", _evaluate, "score any method's saved results")
    evaluate.add_argument("predictions", type=Path, help="a folder of maps, or a COCO results file")
    evaluate.add_argument("truth", help=f"a folder of masks, or a data set: {DATA_HELP}")
    evaluate.add_argument("--json", action="store_true", help="print JSON, not a table")
    evaluate.add_argument(
        "--output",
        "-o",
        type=Path,
        help="a folder for per-photo scores, curves and the worst photos",
    )
    evaluate.add_argument(
        "--allow-empty",
        action="store_true",
        help="a photo absent from COCO results had no detection",
    )

    export = add(commands, "export", _export, "write a model as one ONNX or safetensors file")
    export.add_argument("model", help="a name such as dinov2_small, a config, or a weight file")
    export.add_argument("--weights", help=WEIGHTS_HELP)
    export.add_argument(
        "--output", "-o", type=Path, required=True, help="NAME.onnx or NAME.safetensors"
    )
    export.add_argument("--int8", action="store_true", help="ONNX with 8-bit matrix products")
    export.add_argument("--half", action="store_true", help="safetensors stored as float16")
    export.add_argument("--terms", help="the terms of use to record in the file")

    data = add(commands, "data", None, "check, show, convert or make data sets").add_subparsers(
        required=True, metavar="COMMAND"
    )
    check = add(
        data, "check", _check, "report counts, problems, and test photos that copy training photos"
    )
    check.add_argument("paths", nargs="+", metavar="PATH", help=f"{DATA_HELP}, or a folder of sets")
    show = add(data, "show", _show, "draw samples as training sees them")
    show.add_argument("path", help=DATA_HELP)
    show.add_argument(
        "--output", "-o", type=Path, default=Path("samples.jpg"), help="default: %(default)s"
    )
    show.add_argument(
        "--config-file", default=DEFAULT_MODEL, help="whose augmentation; default: %(default)s"
    )
    show.add_argument("--count", type=int, default=16)
    convert = add(data, "convert", _convert, "write COCO JSON from mask folders")
    convert.add_argument("path", help=DATA_HELP)
    convert.add_argument("--output", "-o", type=Path, required=True, help="the JSON file to write")
    synthetic = add(
        data, "synthetic", _synthetic, "make synthetic scenes with exact instance masks"
    )
    synthetic.add_argument("folder", type=Path)
    synthetic.add_argument("--count", type=int, default=64)
    synthetic.add_argument("--size", type=int, default=384, help="the side in pixels")
    synthetic.add_argument("--seed", type=int, default=0)
    return parser


def main(argv: list[str] | None = None) -> None:
    args = build_parser().parse_args(argv)
    run_command(lambda: args.action(args))
