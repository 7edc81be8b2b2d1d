"""What several subcommands' arguments share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..config import IMPORT_HELP, import_modules
from ..config.zoo import DEFAULT_MODEL

if TYPE_CHECKING:
    from ..inference.predictor import Predictor

MODEL_HELP = (
    "a name such as dinov2_base, a config, a .safetensors, .pth or .onnx file, a run's folder, "
    "or hf://OWNER/REPO[@REVISION][/FILE]"
)
WEIGHTS_HELP = "a weight file, run's folder or hf:// address for that name or config"
DATA_HELP = (
    "a folder or zip (masks, COCO, LabelMe, YOLO, object-free photos, checked results), "
    "a COCO file, or a name such as nc4k_test"
)


def add_command(
    group: Any, name: str, action: Callable[[argparse.Namespace], None] | None, summary: str
) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = group.add_parser(name, help=summary, description=summary)
    command.set_defaults(action=action)
    return command


def add_model_arguments(command: argparse.ArgumentParser) -> None:
    """The flags that `predictor_from` reads."""
    command.add_argument("--model", help=f"{MODEL_HELP}; default: {DEFAULT_MODEL}")
    add_running_arguments(command)
    add_search_arguments(command)


def add_running_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("--weights", help=WEIGHTS_HELP)
    add_device_arguments(command)


def add_device_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--device", help="cpu, cuda, cuda:1, mps, ...; default: the GPU if there is one"
    )
    command.add_argument(
        "--opts",
        nargs="+",
        default=[],
        metavar="KEY VALUE",
        help="config overrides, such as TEST.PRECISION float32",
    )


def add_search_arguments(command: argparse.ArgumentParser) -> None:
    """Those that the demo takes too."""
    command.add_argument(
        "--smallest",
        type=int,
        metavar="PIXELS",
        help="the length of the smallest animal to search for; halving it takes four times as long",
    )
    add_import_argument(command)


def add_import_argument(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--import", dest="modules", action="append", metavar="MODULE", help=IMPORT_HELP
    )


def predictor_from(args: argparse.Namespace, threshold: float) -> "Predictor":
    from ..inference.predictor import Predictor

    import_modules(args.modules)
    return Predictor(args.model, args.weights, threshold, args.device, args.opts, args.smallest)
