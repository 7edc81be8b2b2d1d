"""From a data set's record to a model's input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, get_cfg
from detectron2.data import transforms
from detectron2.structures import BitMasks, Boxes, Instances

from ..aliases import Record
from ..errors import InputError, check_choice
from ..inference.boxes import Box
from ..inference.parts import split_distant_parts
from ..inference.pipeline import build_resizer, fed_size
from ..io import rle
from ..io.files import name_number
from ..io.photos import read_photo
from .augmentations import AUGMENTATION_REGISTRY, apply_detectron2
from .close_ups import close_up
from .scene import CROWD, IGNORED, Draw, Scene

_STOCK = get_cfg().INPUT


def _check_size(record: Record, size: tuple[int, int]) -> None:
    listed = record.get("width", size[0]), record.get("height", size[1])
    if size != listed:
        raise InputError(f"{record['file_name']}: is {size} upright, but is listed as {listed}")


def _photo_of(record: Record) -> Any:
    photo = read_photo(record["file_name"])
    _check_size(record, photo.size)
    return photo


class EvaluationMapper:
    def __init__(self, cfg: CfgNode) -> None:
        self.resize = build_resizer(cfg)

    def __call__(self, record: Record) -> Record:
        photo, image = self.resize.prepare(record["file_name"])
        _check_size(record, photo.size)
        width, height = photo.size
        return record | {"image": image, "photo": photo, "height": height, "width": width}


def _label_of(annotation: Record) -> int:
    if annotation.get("box_only"):  # Its mask is the box, which is part object and part ground.
        return IGNORED
    return CROWD if annotation.get("iscrowd") else annotation["category_id"]


def _scene_of(record: Record) -> Scene:
    photo, annotations = np.asarray(_photo_of(record)), record["annotations"]
    codes = (rle.from_segmentation(item["segmentation"], *photo.shape[:2]) for item in annotations)
    masks = [rle.decode(code).view(np.uint8) * 255 for code in codes]
    return Scene(photo, masks, [_label_of(item) for item in annotations])


def _sample_of(scene: Scene) -> Record:
    shape = scene.photo.shape[:2]
    masks = torch.from_numpy(np.array(scene.masks, np.uint8).reshape(-1, *shape) > 127)
    labels = torch.tensor(scene.labels, dtype=torch.int64)
    boxes = torch.tensor([Box.around(x) for x in masks.numpy()], dtype=torch.float32).view(-1, 4)
    kept = (labels >= 0) & (boxes[:, 2] > 0)
    sample = {
        "image": torch.from_numpy(np.array(scene.photo, order="C")).permute(2, 0, 1),
        "instances": Instances(
            shape,
            gt_classes=labels[kept],
            gt_masks=BitMasks(masks[kept]),
            gt_boxes=Boxes(boxes[kept]),
        ),
        "foreground": torch.from_numpy(masks[labels != IGNORED].numpy().any(0)),
    }
    if IGNORED in scene.labels:
        sample["ignored"] = masks[labels == IGNORED].any(0) & ~sample["foreground"]
    return sample


def _training_sides(cfg: CfgNode) -> Sequence[int]:
    """Samples are square, so Detectron2's keys for the short and long edge both set the side."""
    keys = cfg.INPUT
    sides: Sequence[int] = [keys.TRAIN_SIZE]
    if (chosen := tuple(keys.MIN_SIZE_TRAIN)) != _STOCK.MIN_SIZE_TRAIN:
        sampling = keys.MIN_SIZE_TRAIN_SAMPLING
        check_choice("INPUT.MIN_SIZE_TRAIN_SAMPLING", sampling, ["choice", "range"])
        if sampling == "range" and len(chosen) != 2:
            raise InputError('INPUT.MIN_SIZE_TRAIN needs two sizes to be sampled as a "range"')
        sides = range(chosen[0], chosen[1] + 1) if sampling == "range" else chosen
    if keys.MAX_SIZE_TRAIN != _STOCK.MAX_SIZE_TRAIN:
        sides = [min(side, keys.MAX_SIZE_TRAIN) for side in sides]
    if not sides or min(sides) < 1:
        raise InputError("INPUT.TRAIN_SIZE and INPUT.MIN_SIZE_TRAIN need sizes above 0")
    return [fed_size(cfg, side) for side in sides]


class TrainingMapper:
    """The augmentation is a function of the photo's name and the record's "variant" number.

    It may compose a sample from any of `records` too.
    """

    def __init__(self, cfg: CfgNode, records: Sequence[Record] = ()) -> None:
        keys = cfg.INPUT
        self.augment = AUGMENTATION_REGISTRY.get(keys.AUGMENTATION)(cfg)
        self.splits_binary_masks = keys.AUGMENTATION in ("scenes", "composed")
        self.sides, self.flip, self.close_ups = (
            _training_sides(cfg),
            keys.RANDOM_FLIP,
            keys.CLOSE_UPS,
        )
        check_choice("INPUT.RANDOM_FLIP", self.flip, ["horizontal", "vertical", "none"])
        self.crop = None
        if keys.CROP.ENABLED:
            kinds = ["relative_range", "relative", "absolute", "absolute_range"]
            check_choice("INPUT.CROP.TYPE", keys.CROP.TYPE, kinds)
            self.crop = transforms.RandomCrop(keys.CROP.TYPE, keys.CROP.SIZE)
        self.with_objects = [record for record in records if record["annotations"]]
        self.empty = [record for record in records if not record["annotations"]]

    def __call__(self, record: Record) -> Record:
        variant = record["variant"] if "variant" in record else int(np.random.randint(2**31))
        seed = [name_number(record["file_name"]), variant]
        # Two generators, so that choosing a size or a crop does not change the augmentation.
        rng, framing = np.random.default_rng(seed), np.random.default_rng([*seed, 1])
        size = int(framing.choice(self.sides))

        def one_of(records: Sequence[Record]) -> Scene:
            return self._framed(records[int(rng.integers(len(records)))], size, framing)

        draw = Draw(
            size,
            self.flip,
            variant,
            rng,
            other=lambda: one_of(self.with_objects or [record]),
            empty=lambda: one_of(self.empty) if self.empty else None,
        )
        sample = _sample_of(self.augment(self._framed(record, size, framing), draw))
        return {key: value for key, value in record.items() if key != "annotations"} | sample

    def _framed(self, record: Record, size: int, rng: np.random.Generator) -> Scene:
        scene = _scene_of(record)
        if self.crop:
            scene = apply_detectron2([self.crop], scene, rng)
        if self.close_ups:
            scene = close_up(scene, size, rng)
        scene = scene.no_longer_than(2 * size)  # No augmentation zooms in further.
        if self.splits_binary_masks and record.get("binary") and scene.masks:
            parts = split_distant_parts(scene.masks[0])
            scene = Scene(scene.photo, parts, scene.labels[:1] * len(parts))
        return scene
