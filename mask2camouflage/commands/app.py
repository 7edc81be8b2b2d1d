"""`mask2camouflage app`."""

import argparse
import threading
import webbrowser
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..config.zoo import DEFAULT_MODEL, DEFAULT_THRESHOLD, trained_names
from ..errors import InputError, installed
from .arguments import add_command, add_model_arguments, predictor_from

if TYPE_CHECKING:
    from ..app.models import Models
    from ..inference.predictor import Predictor
    from ..survey.store import Store

# The options that say how to run, and so stay when the page chooses another model.
_OF_ANY_MODEL = ("TEST.", "MODEL.DEVICE", "MODEL.COMPILE")


def _models(args: argparse.Namespace) -> "Models":
    """The shipped ones, smallest first, and the one that the command line names."""
    from ..app.models import Choice, Models

    def load(
        model: str | None, weights: str | None, opts: list[str], smallest: float | None
    ) -> "Predictor":
        chosen = {"model": model, "weights": weights, "opts": opts, "smallest": smallest}
        return predictor_from(argparse.Namespace(**vars(args) | chosen), DEFAULT_THRESHOLD)

    pairs = zip(args.opts[::2], args.opts[1::2], strict=False)
    for_all = [word for pair in pairs if pair[0].startswith(_OF_ANY_MODEL) for word in pair]
    loaders = {name: partial(load, name, None, for_all) for name in trained_names()}
    named = args.weights or args.model or DEFAULT_MODEL
    loaders[named] = partial(load, args.model, args.weights, args.opts)
    return Models(loaders, Choice(named, args.smallest))


def _open(folder: Path) -> "Store":
    from ..io.files import is_result_folder
    from ..survey.folder import open_results

    if folder.is_dir() and not is_result_folder(folder) and any(folder.glob("[!.]*")):
        raise InputError(
            f"{folder}: holds files but no results. Name a new folder, or if these are photos, "
            f"run `mask2camouflage predict {folder} --output OUT` and `mask2camouflage app OUT`"
        )
    return open_results(folder, create=True)


def _app(args: argparse.Namespace) -> None:
    if not (installed("starlette") and installed("uvicorn")):
        raise InputError("the app needs a web server: run `pip install starlette uvicorn`")
    from ..app.server import Server
    from ..app.workspace import Workspace
    from .terminal import note

    space = Workspace(_open(args.folder), _models(args))
    server = Server(space, args.port)
    print(f"{args.folder} is open at {server.url}\nPress Ctrl+C to end.", flush=True)
    if args.browser:  # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()
    note(*space.upkeep.notes)
    if space.upkeep.busy:
        note(f"some pictures are out of date; `mask2camouflage results {args.folder}` redoes them")


def add_to(commands: Any) -> None:
    app = add_command(commands, "app", _app, "find, browse and check in your browser")
    app.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("output/predict"),
        help="the output of `predict`, or a new folder; default: %(default)s",
    )
    add_model_arguments(app)
    app.add_argument("--port", type=int, help="default: 8642, or else any free one")
    app.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the address"
    )
