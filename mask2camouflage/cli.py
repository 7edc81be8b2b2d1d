"""The `mask2camouflage` command. Each action imports what it needs, so --help is instant."""

import argparse

from . import __version__
from .commands import app, compare, data, evaluate, export, info, predict, results
from .errors import run_command


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "mask2camouflage", description="Find camouflaged objects in photos."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    for command in (predict, results, app, evaluate, compare, info, export, data):
        command.add_to(commands)
    return parser


def main(argv: list[str] | None = None) -> None:
    args = build_parser().parse_args(argv)
    run_command(lambda: args.action(args))
