#!/usr/bin/env python
"""Train or score Mask2Camouflage and STANet. See docs/training.md, or run with --help."""

from mask2camouflage.errors import require, run_command


def main() -> None:
    require("detectron2", "train_net.py")
    from mask2camouflage.engine import command

    command.main()


if __name__ == "__main__":
    run_command(main)
