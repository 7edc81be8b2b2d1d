"""`mask2camouflage predict`."""

import argparse
from pathlib import Path
from typing import Any

from ..config.zoo import DEFAULT_THRESHOLD
from .arguments import add_command, add_model_arguments, predictor_from


def _predict(args: argparse.Namespace) -> None:
    from ..survey.job import collect, predict_files

    items = collect(args.inputs)
    predictor = predictor_from(args, args.threshold)
    done = predict_files(predictor, items, args.output, args.polygons)
    print(f"Results for {len(done)} files are in {args.output}")


def add_to(commands: Any) -> None:
    predict = add_command(
        commands, "predict", _predict, "write overlays, masks and COCO JSON for photos and videos"
    )
    predict.add_argument("inputs", nargs="+", type=Path, help="photos, videos, or folders of them")
    predict.add_argument(
        "--output", "-o", type=Path, default=Path("output/predict"), help="default: %(default)s"
    )
    add_model_arguments(predict)
    predict.add_argument(
        "--threshold",
        type=float,
        default=DEFAULT_THRESHOLD,
        help="the lowest score kept; default: %(default)s",
    )
    predict.add_argument(
        "--polygons", action="store_true", help="outlines in the JSON, for tools that take no RLE"
    )
