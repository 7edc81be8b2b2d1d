"""Large photos with a known answer: a wall of empty photos, with one real photo blended in."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from mask2camouflage.io.photos import read_photo

INSET_LENGTH = 560
FEATHER = 40  # Pixels over which the inset fades into the wall.
CELL_WIDTHS = (400, 640)


def wall(grounds: Sequence[Path], size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    width = int(rng.integers(*CELL_WIDTHS))
    cell = (width, width * 3 // 4)
    corners = [(x, y) for y in range(0, size[1], cell[1]) for x in range(0, size[0], cell[0])]
    picture = Image.new("RGB", size)
    for corner, index in zip(corners, rng.permutation(len(grounds)), strict=False):
        picture.paste(ImageOps.fit(read_photo(grounds[index]), cell), corner)
    return picture


def with_inset(
    ground: Image.Image, photo: Path, mask: Path, rng: np.random.Generator
) -> tuple[Image.Image, np.ndarray]:
    """The scene, and where its objects are."""
    inset = ImageOps.contain(read_photo(photo), (INSET_LENGTH, INSET_LENGTH))
    objects = np.asarray(Image.open(mask).convert("L").resize(inset.size)) > 127
    interior = np.pad(np.ones_like(objects, np.uint8), 1)
    depth = cv2.distanceTransform(interior, cv2.DIST_L2, 3)[1:-1, 1:-1]
    opacity = np.maximum(np.minimum(1, depth / FEATHER), objects)
    x, y = (int(rng.integers(a - b + 1)) for a, b in zip(ground.size, inset.size, strict=True))
    scene, truth = ground.copy(), np.zeros(ground.size[::-1], bool)
    scene.paste(inset, (x, y), Image.fromarray((opacity * 255).astype(np.uint8)))
    truth[y : y + inset.height, x : x + inset.width] = objects
    return scene, truth
