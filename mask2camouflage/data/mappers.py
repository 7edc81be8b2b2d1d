"""From a data set's record to a model's input."""

from typing import Any

import cv2
import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import transforms
from detectron2.structures import BitMasks, Boxes, Instances

from ..aliases import Record
from ..errors import InputError
from ..inference.parts import split_distant_parts
from ..inference.pipeline import build_resizer, fed_size
from ..inference.postprocess import enclosing_boxes
from ..io import rle
from ..io.files import name_number
from ..io.photos import read_photo
from ..modeling.build import check_choice
from .scene_augmentation import Scene, random_scene


def _photo_of(record: Record) -> Any:
    photo = read_photo(record["file_name"])
    listed = record.get("width", photo.width), record.get("height", photo.height)
    if photo.size != listed:
        raise InputError(
            f"{record['file_name']}: is {photo.size} upright, but is listed as {listed}"
        )
    return photo


class EvaluationMapper:
    def __init__(self, cfg: CfgNode) -> None:
        self.resize = build_resizer(cfg)

    def __call__(self, record: Record) -> Record:
        photo = _photo_of(record)
        return record | {
            "image": self.resize(photo),
            "photo": photo,
            "height": photo.height,
            "width": photo.width,
        }


class TrainingMapper:
    """The augmentation is a function of the photo's name and the record's "variant" number."""

    def __init__(self, cfg: CfgNode) -> None:
        self.kind = cfg.INPUT.AUGMENTATION
        check_choice("INPUT.AUGMENTATION", self.kind, ["scale_jitter", "rotation", "scenes"])
        self.size = size = fed_size(cfg, cfg.INPUT.TRAIN_SIZE)
        self.jitter = [
            transforms.RandomFlip(),
            transforms.ResizeScale(*cfg.INPUT.SCALE_RANGE, size, size),
            transforms.FixedSizeCrop((size, size)),
        ]

    def __call__(self, record: Record) -> Record:
        photo = np.asarray(_photo_of(record))
        annotations = record["annotations"]
        masks = [
            rle.decode(rle.from_segmentation(item["segmentation"], *photo.shape[:2])).view(np.uint8)
            * 255
            for item in annotations
        ]
        scene = Scene(photo, masks, list(range(len(masks))))
        if (excess := max(photo.shape) / (2 * self.size)) > 1:  # No augmentation zooms in further.
            scene = scene.resized(*(max(1, round(side / excess)) for side in photo.shape[1::-1]))

        variant = record["variant"] if "variant" in record else int(np.random.randint(2**31))
        rng = np.random.default_rng([name_number(record["file_name"]), variant])
        if self.kind == "scenes":
            if record.get("binary") and scene.masks:
                parts = split_distant_parts(scene.masks[0])
                scene = Scene(scene.photo, parts, [0] * len(parts))
            scene = random_scene(scene, self.size, variant, rng)
        else:
            scene = (
                self._rotation(scene, rng) if self.kind == "rotation" else self._jitter(scene, rng)
            )

        shape = scene.photo.shape[:2]
        every = torch.from_numpy(np.array(scene.masks, np.uint8).reshape(-1, *shape) > 127)
        sources = [annotations[origin] for origin in scene.origins]
        boxes = enclosing_boxes(every)
        kept = [n for n, item in enumerate(sources) if boxes[n, 2] > 0 and not item.get("iscrowd")]
        classes = torch.tensor([sources[n]["category_id"] for n in kept], dtype=torch.int64)
        instances = Instances(
            shape, gt_classes=classes, gt_masks=BitMasks(every[kept]), gt_boxes=Boxes(boxes[kept])
        )
        return {key: value for key, value in record.items() if key != "annotations"} | {
            "image": torch.from_numpy(np.array(scene.photo, order="C")).permute(2, 0, 1),
            "instances": instances,
            "foreground": every.any(0),
        }

    def _jitter(self, scene: Scene, rng: np.random.Generator) -> Scene:
        np.random.seed(
            rng.integers(2**32)
        )  # Detectron2's augmentations draw from the global state.
        sample = transforms.AugInput(scene.photo)
        applied = transforms.AugmentationList(self.jitter)(sample)
        # Ones, since Detectron2's main branch pads masks with 255.
        masks = [
            (applied.apply_segmentation((mask > 127).view(np.uint8)) == 1).view(np.uint8) * 255
            for mask in scene.masks
        ]
        return Scene(sample.image, masks, scene.origins)

    def _rotation(self, scene: Scene, rng: np.random.Generator) -> Scene:
        if rng.random() < 0.5:
            scene = scene.mirrored()
        if rng.random() < 0.5:
            height, width = scene.photo.shape[:2]
            turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-10, 10), 1.0)
            scene = scene.warped(turn, width, height)
        return scene.resized(self.size, self.size)
