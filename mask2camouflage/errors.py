"""The one exception that commands print without a traceback."""

import importlib.util
import io
import sys
from collections.abc import Callable, Collection


class InputError(ValueError):
    """Something the user gave or lacks. The message names the file and the cause."""


def check_choice(key: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{key} is {value!r}; choose from {', '.join(choices)}")


_HOW_TO_GET = {
    "detectron2": "run `make install` in a clone, or `conda install -c conda-forge detectron2`",
    "onnxscript": "run `pip install onnx onnxscript onnxruntime`",
    "onnxruntime": "run `pip install onnxruntime`",
    "matplotlib": "run `pip install matplotlib`",
    "triton": "run `pip install triton`",
    "MultiScaleDeformableAttention": "compile Mask2Former's `pixel_decoder/ops`",
}


def installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ValueError:  # Already imported, from something other than a file.
        return True


def require(module: str, purpose: str) -> None:
    """Say in one line which optional package `purpose` lacks, and how to get it."""
    if not installed(module):
        raise InputError(f"{purpose} needs {module}: {_HOW_TO_GET[module]}")


def run_command(action: Callable[[], object]) -> None:
    """Run a command's work. What the user can mend ends it with one message, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # File names need not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        action()
    except (InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
