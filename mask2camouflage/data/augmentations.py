"""The registry behind INPUT.AUGMENTATION. An entry takes the config and gives an `Augmentation`."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from detectron2.config import CfgNode
from detectron2.data import transforms

from ..modeling.registries import Registry
from .composed_scenes import ComposedScenes
from .scene import Augmentation, Draw, Scene
from .scene_augmentation import random_scene

AUGMENTATION_REGISTRY = Registry("INPUT.AUGMENTATION")


def apply_detectron2(
    augmentations: Sequence[transforms.Augmentation], scene: Scene, rng: np.random.Generator
) -> Scene:
    """Run Detectron2's augmentations on a photo and its masks."""
    np.random.seed(rng.integers(2**32))  # They draw from the global state.
    sample = transforms.AugInput(scene.photo.copy())  # Some want to write to it.
    applied = transforms.AugmentationList(augmentations)(sample)
    # Ones, since Detectron2's main branch pads masks with 255.
    masks = [
        (applied.apply_segmentation((mask > 127).view(np.uint8)) == 1).view(np.uint8) * 255
        for mask in scene.masks
    ]
    return Scene(sample.image, masks, scene.labels)


@dataclass(frozen=True)
class _ScaleJitter:
    smallest: float
    largest: float

    def __call__(self, scene: Scene, draw: Draw) -> Scene:
        vertical = draw.flip == "vertical"
        flip = transforms.RandomFlip(horizontal=not vertical, vertical=vertical)
        steps = [flip] * (draw.flip != "none") + [
            transforms.ResizeScale(self.smallest, self.largest, draw.size, draw.size),
            transforms.FixedSizeCrop((draw.size, draw.size)),
        ]
        return apply_detectron2(steps, scene, draw.rng)


def _rotated(scene: Scene, draw: Draw) -> Scene:
    scene = draw.maybe_flipped(scene)
    if draw.rng.random() < 0.5:
        height, width = scene.photo.shape[:2]
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), draw.rng.uniform(-10, 10), 1.0)
        scene = scene.warped(turn, width, height)
    return scene.resized(draw.size, draw.size)


@AUGMENTATION_REGISTRY.register()
def scale_jitter(cfg: CfgNode) -> Augmentation:
    return _ScaleJitter(*cfg.INPUT.SCALE_RANGE)


@AUGMENTATION_REGISTRY.register()
def rotation(cfg: CfgNode) -> Augmentation:
    return _rotated


@AUGMENTATION_REGISTRY.register()
def scenes(cfg: CfgNode) -> Augmentation:
    return random_scene


@AUGMENTATION_REGISTRY.register()
def composed(cfg: CfgNode) -> Augmentation:
    return ComposedScenes(cfg.MODEL.MASK2CAMOUFLAGE.QUERIES)
