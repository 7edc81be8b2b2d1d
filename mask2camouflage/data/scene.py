"""A photo with its masks, which augmentations move together."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

CROWD = -1  # Foreground that no query has to claim.
IGNORED = -2  # Taught neither as object nor as background.

_TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


@dataclass
class Scene:
    photo: np.ndarray  # H x W x 3 uint8
    masks: list[np.ndarray]  # each H x W uint8, 255 on the object
    labels: list[int]  # each mask's class, or CROWD or IGNORED

    def _mapped(self, move: Callable[[np.ndarray], np.ndarray]) -> "Scene":
        return Scene(move(self.photo), [move(mask) for mask in self.masks], self.labels)

    def turned(self, quarters: int) -> "Scene":
        """Anticlockwise. NumPy's turned and flipped views are many times slower to copy."""
        if quarters % 4 == 0:
            return self
        return self._mapped(lambda array: cv2.rotate(array, _TURNS[quarters % 4]))

    def columns(self, window: slice) -> "Scene":
        return self._mapped(lambda array: array[:, window])

    def mirrored(self) -> "Scene":
        return self._mapped(lambda array: cv2.flip(array, 1))

    def flipped(self, direction: str) -> "Scene":
        """`direction` is a value of INPUT.RANDOM_FLIP."""
        if direction == "vertical":
            return self.mirrored().turned(2)
        return self.mirrored() if direction == "horizontal" else self

    def cropped(self, left: int, top: int, width: int, height: int) -> "Scene":
        return self._mapped(lambda array: array[top : top + height, left : left + width])

    def no_longer_than(self, length: int) -> "Scene":
        if (excess := max(self.photo.shape[:2]) / length) <= 1:
            return self
        return self.resized(*(max(1, round(side / excess)) for side in self.photo.shape[1::-1]))

    def resized(self, width: int, height: int) -> "Scene":
        def resize(array: np.ndarray) -> np.ndarray:
            image = Image.fromarray(array)
            return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))

        return self._mapped(resize)

    def warped(
        self, matrix: np.ndarray, width: int, height: int, border: int = cv2.BORDER_REFLECT
    ) -> "Scene":
        def warp(array: np.ndarray) -> np.ndarray:
            source = np.ascontiguousarray(array)
            return cv2.warpAffine(source, matrix, (width, height), borderMode=border)

        return self._mapped(warp)

    def occupied(self) -> np.ndarray:
        """H x W bool: where any mask is."""
        union = np.zeros(self.photo.shape[:2], bool)
        for mask in self.masks:
            union |= mask > 127
        return union

    def extent(self) -> tuple[int, int, int, int]:
        """Left, top, width and height of the box around all objects; zeros if there is none."""
        return box_around(self.occupied())


def box_around(inside: np.ndarray) -> tuple[int, int, int, int]:
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(inside).view(np.uint8))
    return left, top, width, height


@dataclass(frozen=True)
class Draw:
    """What an augmentation may use to make one sample."""

    size: int  # The side of the square that the network wants.
    flip: str  # INPUT.RANDOM_FLIP
    variant: int
    rng: np.random.Generator  # Seeded by the photo's name and the variant.
    other: Callable[[], Scene]  # A random training photo with objects.
    empty: Callable[[], Scene | None]  # A random one without, if there are any.

    def maybe_flipped(self, scene: Scene) -> Scene:
        return scene.flipped(self.flip) if self.rng.random() < 0.5 else scene


Augmentation = Callable[[Scene, Draw], Scene]


def toned(photo: np.ndarray, gamma: float, gains: np.ndarray) -> np.ndarray:
    """The photo under another exposure curve, with a gain for each colour."""
    tones = (np.linspace(0, 1, 256)[:, None] ** gamma * gains * 255).clip(0, 255)
    return cv2.LUT(photo, tones.astype(np.uint8)[None])
