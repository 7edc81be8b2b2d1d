"""What tests in several folders use."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mask2camouflage.data.synthetic import make_scene

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
TINY = str(ROOT / "tests" / "tiny.yaml")


def shared(part):
    if not (SHARED / part).exists():
        pytest.skip(f"the reference files ../shared/{part} are not beside this clone")
    return SHARED / part


def run_python(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def train_net(*arguments):
    """train_net.py, in this process."""
    from mask2camouflage.engine.command import main

    return main([str(argument) for argument in arguments])


def command(*arguments):
    """The mask2camouflage command, in this process."""
    from mask2camouflage.cli import main

    main([str(argument) for argument in arguments])


def randomise(module, scale=0.1):
    """Move every weight and statistic off its initial value, which is often zero or one."""
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                noise = (
                    torch.randn_like(tensor)
                    * scale
                    / max(1, tensor[0].numel() if tensor.ndim > 1 else 1) ** 0.5
                )
                tensor += noise.abs() if "running_var" in name else noise
    return module


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **options)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif}


def pair(folder, mask, name="a"):
    save(folder / "images" / f"{name}.jpg", make_scene(3, 60, 90)[0])
    save(folder / "masks" / f"{name}.png", mask)
    return str(folder)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


PHOTO, LABELS = make_scene(0, 64, 64)  # The first of the scenes that the tiny model has learned.
WIDE = PHOTO[:40]


def assert_same(first, second):
    assert np.array_equal(first.masks, second.masks) and np.array_equal(first.boxes, second.boxes)
    np.testing.assert_allclose(first.scores, second.scores, atol=1e-4)
    np.testing.assert_allclose(first.foreground, second.foreground, atol=1e-3)


def make_views(names, height, width, channels=5):
    halves = {"large": 3, "middle": 2, "small": 1}
    return {
        n: torch.randn(2, channels, (height * halves[n] + 1) // 2, (width * halves[n] + 1) // 2)
        for n in names
    }
