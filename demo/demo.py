#!/usr/bin/env python
"""Draw the camouflaged objects in photos, a video or a webcam's picture."""

import argparse
from pathlib import Path

from mask2camouflage.commands.arguments import add_search_arguments
from mask2camouflage.config.zoo import DEFAULT_THRESHOLD
from mask2camouflage.errors import run_command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--config-file",
        help="a model's name, config, file, folder or hf:// address; by default dinov2_small",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--input", nargs="+", help="photos, folders or patterns; by default a synthetic sample"
    )
    source.add_argument("--video-input", help="a video file")
    source.add_argument(
        "--webcam", action="store_true", help="record the first camera until Ctrl-C"
    )
    parser.add_argument("--output", default="output/demo", help="a folder, or a file for one input")
    parser.add_argument("--confidence-threshold", type=float, default=DEFAULT_THRESHOLD)
    add_search_arguments(parser)
    parser.add_argument(
        "--opts", nargs=argparse.REMAINDER, default=[], help="config overrides: KEY VALUE ..."
    )
    args = parser.parse_args()

    from mask2camouflage.commands.demo import run_demo
    from mask2camouflage.data.synthetic import write_sample

    if not (args.input or args.video_input or args.webcam):
        args.input = [str(write_sample())]
    written: list[Path] = run_demo(args)
    print("Wrote", *written[:3], *["..."] * (len(written) > 3))


if __name__ == "__main__":
    run_command(main)
