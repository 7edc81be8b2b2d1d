"""Synthetic camouflage scenes with exact instance masks. They need no download."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..errors import InputError
from ..io.files import atomic, cache_dir

SAMPLE_SEED = 0

# Dark and light tones of sand, moss, bark and stone.
PALETTES = [
    ((105, 82, 52), (214, 192, 150)),
    ((38, 62, 30), (150, 172, 96)),
    ((56, 42, 34), (168, 140, 110)),
    ((66, 70, 72), (190, 190, 180)),
]


def _noise(rng: np.random.Generator, height: int, width: int, grain: float) -> np.ndarray:
    """Fractal noise of unit variance, whose coarsest blobs are `grain` pixels wide."""
    total = np.zeros((height, width), np.float32)
    for octave in range(4):
        cell = max(1.0, grain / 2**octave)
        coarse = rng.standard_normal((int(height / cell) + 2, int(width / cell) + 2), np.float32)
        total += cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC) * 0.75**octave
    return total / total.std()


def _animal(rng: np.random.Generator, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The mask of a fish or a beetle, and of its eyes."""
    length = min(height, width) * rng.uniform(0.13, 0.19)
    centre = rng.uniform(1.3 * length, [width - 1.3 * length, height - 1.3 * length])
    angle = rng.uniform(0, 2 * np.pi)
    axes = length * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    turn = np.linspace(0, 2 * np.pi, 48)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    if rng.random() < 0.5:
        parts = [
            circle * [0.9, 0.48] + [0.2, 0],
            np.array([[-0.5, 0], [-1.2, 0.45], [-1.05, 0], [-1.2, -0.45]]),
            np.array([[0.5, 0.3], [-0.25, 0.72], [-0.3, 0], [-0.25, -0.72], [0.5, -0.3]]),
        ]
    else:
        parts = [circle * [0.8, 0.55] - [0.15, 0], circle * [0.35, 0.33] + [0.75, 0]]
        parts += [
            np.array([[hip + 0.12, 0], [1.7 * hip, side], [hip - 0.12, 0]]) * [1, 0.95]
            for hip in (-0.45, 0, 0.4)
            for side in (-1, 1)
        ]
    eyes = [circle * 0.06 + [0.82, side] for side in (-0.14, 0.14)]

    def fill(polygons: list[np.ndarray]) -> np.ndarray:
        canvas = np.zeros((height, width), np.uint8)
        for polygon in polygons:
            cv2.fillPoly(canvas, [(polygon @ axes + centre).round().astype(np.int32)], 1)
        return canvas.view(bool)

    body = fill(parts)
    return body, fill(eyes) & body


def make_scene(
    seed: int, height: int = 384, width: int = 512, objects: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """An RGB photo, and its instance map: 0 on the background, and 1, 2, ... on the animals.

    Animals wear the ground's colours in a finer pattern. A crowded scene may hold fewer.
    """
    rng = np.random.default_rng(seed)
    dark, light = np.array(PALETTES[rng.integers(len(PALETTES))], np.float32)
    grain = min(height, width) / 14
    tone = 0.45 + 0.17 * _noise(rng, height, width, grain)
    shade = np.ones_like(tone)
    labels = np.zeros((height, width), np.uint8)
    for _ in range(50 * objects):
        if labels.max() == objects:
            break
        body, eyes = _animal(rng, height, width)
        halo = cv2.GaussianBlur(body.astype(np.float32), (0, 0), grain / 6)
        if labels[halo > 0.02].any():
            continue
        labels[body] = labels.max() + 1
        tone[body] = (0.55 + 0.15 * _noise(rng, height, width, grain / 4))[body]
        shade *= np.where(
            body, 0.7 + 0.35 * halo, 1 - 0.7 * halo
        )  # Roundness, and a contact shadow.
        shade[eyes] = 0.2
    photo = (dark + tone[..., None] * (light - dark)) * shade[..., None]
    return photo.clip(0, 255).astype(np.uint8), labels


def write_scenes(folder: Path, count: int, size: int = 384, seed: int = 0) -> None:
    """A data set of scenes with one to three animals, as `images/` beside `instances/`."""
    if count < 1 or not 32 <= size <= 4096:
        raise InputError("synthetic data needs at least one scene, of 32 to 4096 pixels")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty")
    for index in range(count):
        scene = make_scene(seed * 1_000_000 + index, size, size, objects=1 + (index + 1) % 3)
        for kind, array in zip(("images", "instances"), scene, strict=True):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(folder / kind / f"scene_{index:04d}.png")


def write_sample() -> Path:
    """The demo's picture."""
    path = cache_dir() / "synthetic_sample.png"
    with atomic(path) as scratch:
        Image.fromarray(make_scene(SAMPLE_SEED)[0]).save(scratch)
    return path
