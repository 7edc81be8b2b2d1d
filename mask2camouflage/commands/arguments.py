"""What several subcommands' arguments share."""

import argparse
from collections.abc import Callable
from typing import Any

MODEL_HELP = "a name such as dinov2_base, a config, or a .safetensors, .pth or .onnx file"
WEIGHTS_HELP = "a weight file for that name or config"
DATA_HELP = "a folder, a COCO JSON file, or a standard name such as nc4k_test"


def add_command(
    group: Any, name: str, action: Callable[[argparse.Namespace], None] | None, summary: str
) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = group.add_parser(name, help=summary, description=summary)
    command.set_defaults(action=action)
    return command
