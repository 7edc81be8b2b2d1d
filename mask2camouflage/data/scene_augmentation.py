"""Augmentation that teaches instances and empty scenes from photos with one binary mask each."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

TWIN_SHARE, EMPTY_SHARE = 0.28, 0.12


@dataclass
class Scene:
    photo: np.ndarray  # H x W x 3 uint8
    masks: list[np.ndarray]  # each H x W uint8, 255 on the object
    origins: list[int]  # which annotation each mask comes from

    def turned(self, quarters: int) -> "Scene":
        masks = [np.rot90(mask, quarters) for mask in self.masks]
        return Scene(np.rot90(self.photo, quarters), masks, self.origins)

    def columns(self, window: slice) -> "Scene":
        return Scene(self.photo[:, window], [mask[:, window] for mask in self.masks], self.origins)

    def mirrored(self) -> "Scene":
        return self.columns(slice(None, None, -1))

    def resized(self, width: int, height: int) -> "Scene":
        def resize(array: np.ndarray) -> np.ndarray:
            image = Image.fromarray(array)
            return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))

        return Scene(resize(self.photo), [resize(mask) for mask in self.masks], self.origins)

    def warped(self, matrix: np.ndarray, width: int, height: int) -> "Scene":
        def warp(array: np.ndarray) -> np.ndarray:
            source = np.ascontiguousarray(array)
            return cv2.warpAffine(source, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)

        return Scene(warp(self.photo), [warp(mask) for mask in self.masks], self.origins)

    def extent(self) -> tuple[int, int, int, int]:
        """Left, top, width and height of the box around all objects; zeros if there is none."""
        union = np.zeros(self.photo.shape[:2], bool)
        for mask in self.masks:
            union |= mask > 127
        left, top, width, height = cv2.boundingRect(union.view(np.uint8))
        return left, top, width, height


def random_scene(scene: Scene, size: int, variant: int, rng: np.random.Generator) -> Scene:
    """Every fourth variant is the whole photo; the rest are zooms, twins or empty background."""
    if variant % 2:
        scene = scene.mirrored()
    if variant % 4 == 0 or not scene.extent()[2]:
        return scene.resized(size, size)
    draw = rng.random()
    if draw < TWIN_SHARE:
        scene = _zoom(_twin(scene, rng), rng, tilt=20)
    elif draw < TWIN_SHARE + EMPTY_SHARE and (background := object_free_strip(scene)):
        scene = _widen(background, rng)
    else:
        scene = _zoom(scene, rng, tilt=15 * int(rng.integers(2)))
    scene = scene.resized(size, size)
    gamma, gains = np.exp(rng.uniform(-0.25, 0.25)), rng.uniform(0.93, 1.07, 3)
    tones = (np.linspace(0, 1, 256)[:, None] ** gamma * gains * 255).clip(0, 255)
    return Scene(cv2.LUT(scene.photo, tones.astype(np.uint8)[None]), scene.masks, scene.origins)


def object_free_strip(scene: Scene) -> Scene | None:
    """The widest strip along an edge that holds no object, if it is a quarter of the photo."""
    turns = [scene.turned(quarters) for quarters in range(4)]
    shares = [turn.extent()[0] / turn.photo.shape[1] for turn in turns]
    best = int(np.argmax(shares))
    if shares[best] < 0.25:
        return None
    strip = turns[best].photo[:, : max(1, int(0.95 * turns[best].extent()[0]))]
    return Scene(strip, [], []).turned(-best)


def _widen(strip: Scene, rng: np.random.Generator) -> Scene:
    # Reflecting, not enlarging, keeps it sharp: blur must not give empty scenes away.
    height, width = strip.photo.shape[:2]
    side = int(max(height, width) * rng.uniform(0.7, 1.0))
    shift = rng.random(2) * [side - width, side - height]
    return strip.warped(np.column_stack([np.eye(2), shift.round()]), side, side)


def _twin(scene: Scene, rng: np.random.Generator) -> Scene:
    """Mirror the photo just past its objects: a seamless scene with each animal twice."""
    _, _, width, height = scene.extent()
    beside = rng.random() < (0.85 if width < 1.3 * height else 0.45)
    quarters = int(2 * rng.integers(2) + (0 if beside else 1))
    scene = scene.turned(quarters)
    left, _, width, _ = scene.extent()
    half = scene.columns(slice(left + width + int(width * rng.uniform(0, 0.8) ** 2)))
    other = half.mirrored()
    masks = [np.hstack([mask, np.zeros_like(mask)]) for mask in half.masks]
    masks += [np.hstack([np.zeros_like(mask), mask]) for mask in other.masks]
    return Scene(np.hstack([half.photo, other.photo]), masks, scene.origins * 2).turned(-quarters)


def _zoom(scene: Scene, rng: np.random.Generator, tilt: float) -> Scene:
    """Shrink or widen each margin around the objects, short of reflecting an object into view."""
    left, top, width, height = scene.extent()
    rows, columns = scene.photo.shape[:2]
    margins = np.array([left, top, columns - left - width, rows - top - height], float)
    margins *= rng.uniform(0.45, 1.45) * rng.uniform(0.7, 1.25, 4)
    new_width, new_height = (margins[:2] + margins[2:] + [width, height]).astype(int)
    centre = (left + width / 2, top + height / 2)
    matrix = cv2.getRotationMatrix2D(centre, rng.uniform(-tilt, tilt), 1.0)
    matrix[:, 2] = matrix[:, 2] + (margins[:2] - [left, top]).round()
    return scene.warped(matrix, int(new_width), int(new_height))
