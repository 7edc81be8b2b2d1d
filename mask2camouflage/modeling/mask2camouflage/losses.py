"""Mask2Camouflage's training losses."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..network import Outputs, Target
from .matcher import LossWeights, assign, dice_loss, matching_cost, pixel_losses

OVERSAMPLING, UNCERTAIN_SHARE = 3, 0.75
FOREGROUND_WEIGHT = 5.0


def _sample(maps: Tensor, points: Tensor) -> Tensor:
    """N x C x H x W at N x P x 2 points in [0, 1]: N x C x P."""
    return F.grid_sample(maps, 2 * points[:, None] - 1, align_corners=False)[:, :, 0]


def _shrunk(masks: Tensor, size: Sequence[int]) -> Tensor:
    """The share of each output pixel that the N x H x W masks cover."""
    if not len(masks):
        return masks.new_zeros(0, *size, dtype=torch.float32)
    return F.adaptive_avg_pool2d(masks.float(), (size[0], size[1]))


@dataclass(frozen=True)
class SetCriterion:
    """Mask2Former's loss on every decoder layer, at `points` points or, if 0, all pixels."""

    weights: LossWeights
    points: int

    def __call__(
        self, outputs: Outputs, targets: Sequence[Target], objects_per_photo: float
    ) -> dict[str, Tensor]:
        """`objects_per_photo` is over the whole step, so that splitting a batch changes nothing."""
        class_logits, mask_logits = outputs["class_logits"].float(), outputs["mask_logits"].float()
        layers, batch, queries, no_object = *class_logits.shape[:3], class_logits.shape[3] - 1
        photos = list(zip(class_logits.unbind(1), mask_logits.unbind(1), targets, strict=True))
        truths = [
            target.masks.float() if self.points else _shrunk(target.masks, mask_logits.shape[3:])
            for target in targets
        ]
        matches = assign(
            [self._cost(*photo, truth) for photo, truth in zip(photos, truths, strict=True)]
        )

        labels = torch.full(class_logits.shape[:3], no_object, device=class_logits.device)
        every_layer = torch.arange(layers, device=labels.device)[:, None]
        predicted, true = [], []
        for index, ((_, masks, target), (chosen, objects)) in enumerate(
            zip(photos, matches, strict=True)
        ):
            labels[every_layer, index, chosen] = target.classes[objects]
            pair = self._pairs(masks[every_layer, chosen], truths[index], objects, target)
            predicted.append(pair[0])
            true.append(pair[1])
        logits, truth = torch.cat(predicted), torch.cat(true)

        on, off = pixel_losses(logits, self.weights.focal)
        p = logits.sigmoid()
        dice = dice_loss((p * truth).sum(-1), p.sum(-1), truth.sum(-1))
        entropy = F.cross_entropy(class_logits.flatten(0, 2), labels.flatten(), reduction="none")
        emphasis = torch.where(labels.flatten() == no_object, self.weights.no_object, 1.0)
        matched = min(objects_per_photo, queries)
        mean_emphasis = matched + self.weights.no_object * (queries - matched)
        objects_here = objects_per_photo * batch
        losses = {
            "loss_class": self.weights.classes
            * (entropy * emphasis).sum()
            / (mean_emphasis * batch),
            "loss_mask": self.weights.mask * off.lerp(on, truth).mean(-1).sum() / objects_here,
            "loss_dice": self.weights.dice * dice.sum() / objects_here,
        }
        if "foreground_logits" in outputs:
            losses["loss_foreground"] = FOREGROUND_WEIGHT * edge_weighted_loss(
                outputs["foreground_logits"], targets
            )
        return losses

    @torch.no_grad()
    def _cost(self, class_logits: Tensor, masks: Tensor, target: Target, truth: Tensor) -> Tensor:
        if not self.points:
            masks, truth = masks.flatten(2), truth.flatten(1)
        else:
            points = _random_points(1, self.points, target)
            masks = _sample(masks.flatten(0, 1)[None], points)[0].unflatten(0, masks.shape[:2])
            truth = _sample(truth[:, None], points.expand(len(truth), -1, -1))[:, 0]
        return matching_cost(class_logits, masks, target.classes, truth, self.weights)

    def _pairs(
        self, masks: Tensor, truth: Tensor, objects: Tensor, target: Target
    ) -> tuple[Tensor, Tensor]:
        """Matched logits and their truth, each pairs x points."""
        if not self.points:
            return masks.flatten(2).flatten(0, 1), truth[objects.flatten()].flatten(1)
        maps = masks.flatten(0, 1)[:, None]
        with torch.no_grad():  # PointRend: most points go where the prediction is least certain.
            candidates = _random_points(len(maps), OVERSAMPLING * self.points, target)
            count = int(UNCERTAIN_SHARE * self.points)
            doubtful = (
                _sample(maps, candidates)[:, 0].abs().topk(count, largest=False, sorted=False)
            )
            chosen = candidates.gather(1, doubtful.indices[..., None].expand(-1, -1, 2))
            points = torch.cat([chosen, _random_points(len(maps), self.points - count, target)], 1)
        return _sample(maps, points)[:, 0], _sample(truth[objects.flatten(), None], points)[:, 0]


def _random_points(maps: int, count: int, target: Target) -> Tensor:
    return torch.rand(maps, count, 2, generator=target.generator, device=target.masks.device)


def edge_weighted_loss(logits: Tensor, targets: Sequence[Target]) -> Tensor:
    """Cross-entropy plus soft IoU, both weighted toward edges (after F3Net, Wei et al. 2020)."""
    logits = logits[:, 0].float()
    truth = _shrunk(torch.stack([target.foreground for target in targets]), logits.shape[1:])
    nearby = truth
    for window in ((1, 15), (15, 1)):
        padding = (window[0] // 2, window[1] // 2)
        nearby = F.avg_pool2d(nearby, window, 1, padding, count_include_pad=False)
    weight = 1 + 5 * (nearby - truth).abs()
    entropy = F.binary_cross_entropy_with_logits(logits, truth, weight, reduction="none")
    p = logits.sigmoid()
    overlap = (weight * p * truth).sum((1, 2))
    union = (weight * (p + truth)).sum((1, 2)) - overlap
    # IoU has no useful gradient where there is nothing to overlap.
    iou_loss = (1 - (overlap + 1) / (union + 1)) * truth.flatten(1).any(1)
    return (entropy.sum((1, 2)) / weight.sum((1, 2)) + iou_loss).mean()
