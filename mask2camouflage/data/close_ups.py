"""Training on a large photo at the scale at which prediction's closer looks will see it."""

import numpy as np

from .scene import Scene, box_around

FRAME = 2.0, 6.0  # A window's side in lengths of its object, as in the benchmarks' photos.
WHOLE_SHARE = 0.25  # The first look still sees the whole photo.


def close_up(scene: Scene, size: int, rng: np.random.Generator) -> Scene:
    """A window around one small object, or anywhere in an empty photo; at least `size` wide."""
    frame = np.array(scene.photo.shape[1::-1])
    if frame.max() <= 2 * size or rng.random() < WHOLE_SHARE:
        return scene
    if scene.masks:
        corner, sides = np.reshape(
            box_around(scene.masks[rng.integers(len(scene.masks))] > 127), (2, 2)
        )
        side = max(size, sides.max() * rng.uniform(*FRAME))
    else:
        corner, sides = rng.integers(frame), np.zeros(2)
        side = size * (frame.max() / size) ** rng.random()
    window = np.minimum(frame, int(side))
    corner = np.clip(corner - rng.uniform(0.15, 0.85, 2) * (window - sides), 0, frame - window)
    scene = scene.cropped(*corner.astype(int), *window)
    seen = [n for n, mask in enumerate(scene.masks) if mask.any()]
    return Scene(scene.photo, [scene.masks[n] for n in seen], [scene.labels[n] for n in seen])
