"""A photo with its masks, which augmentations move together."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image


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
