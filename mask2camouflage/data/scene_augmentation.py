"""Augmentation that teaches instances and empty scenes from photos with one binary mask each."""

import cv2
import numpy as np

from .scene import Draw, Scene, toned

TWIN_SHARE, EMPTY_SHARE = 0.28, 0.12


def random_scene(scene: Scene, draw: Draw) -> Scene:
    """Every fourth variant is the whole photo; the rest are zooms, twins or empty background."""
    size, rng = draw.size, draw.rng
    if draw.variant % 2:
        scene = scene.flipped(draw.flip)
    if draw.variant % 4 == 0 or not scene.extent()[2]:
        return scene.resized(size, size)
    lot = rng.random()
    if lot < TWIN_SHARE and draw.flip != "none":
        scene = _zoom(twin(scene, rng), rng, tilt=20)
    elif TWIN_SHARE <= lot < TWIN_SHARE + EMPTY_SHARE and (background := object_free_strip(scene)):
        scene = _widen(background, rng)
    else:
        scene = _zoom(scene, rng, tilt=15 * int(rng.integers(2)))
    scene = scene.resized(size, size)
    gamma, gains = np.exp(rng.uniform(-0.25, 0.25)), rng.uniform(0.93, 1.07, 3)
    return Scene(toned(scene.photo, gamma, gains), scene.masks, scene.labels)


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


def twin(scene: Scene, rng: np.random.Generator) -> Scene:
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
    return Scene(np.hstack([half.photo, other.photo]), masks, scene.labels * 2).turned(-quarters)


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
