"""From Detectron2's records to the losses' targets, in a few launches and with no wait."""

from collections.abc import Sequence

import torch
from detectron2.utils import comm
from torch import Tensor

from ..aliases import Record
from ..errors import InputError
from ..inference.preprocess import pad_to
from ..modeling.network import Target
from ..modeling.targets import uploaded


def objects_per_photo(records: Sequence[Record]) -> float:
    """The mean over all processes, counting at least one object in all."""
    own = sum(len(record["instances"]) for record in records), len(records)
    objects, photos = map(sum, zip(*comm.all_gather(own), strict=True))
    return float(max(objects, 1) / photos)


def _masks(record: Record) -> Tensor:
    instances = record["instances"]
    if not len(instances):
        return torch.zeros(0, *instances.image_size, dtype=torch.bool)
    masks = getattr(instances.gt_masks, "tensor", instances.gt_masks)
    if not isinstance(masks, Tensor):
        raise InputError('these networks need INPUT.MASK_FORMAT "bitmask"')
    return masks


def targets_of(
    records: Sequence[Record], shape: Sequence[int], device: torch.device
) -> list[Target]:
    """On `device`, and padded to the batch's `shape`."""

    def padded(stacks: list[Tensor]) -> Sequence[Tensor]:
        if len({x.shape[1:] for x in stacks}) > 1:
            return [pad_to(x, shape) for x in stacks]
        return pad_to(torch.cat(stacks), shape).split([len(x) for x in stacks])

    masks = [uploaded(_masks(record), device) for record in records]
    foregrounds = [
        uploaded(record["foreground"], device)[None]
        if "foreground" in record
        else own.any(0, keepdim=True)
        for record, own in zip(records, masks, strict=True)
    ]
    classes = uploaded(torch.cat([record["instances"].gt_classes for record in records]), device)
    parts = classes.split([len(own) for own in masks]), padded(masks), padded(foregrounds)
    return [
        Target(
            own_classes,
            own_masks,
            foreground[0],
            torch.Generator(device).manual_seed(record["seed"]) if "seed" in record else None,
            pad_to(uploaded(record["ignored"], device), shape) if "ignored" in record else None,
        )
        for record, own_classes, own_masks, foreground in zip(records, *parts, strict=True)
    ]
