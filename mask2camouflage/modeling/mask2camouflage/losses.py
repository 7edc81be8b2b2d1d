"""Mask2Camouflage's training losses."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..network import Outputs, Target
from ..targets import ignored_cells, shrunk, without_ignored
from .matcher import LossWeights, assign, matching_cost, pairwise_losses

OVERSAMPLING, UNCERTAIN_SHARE = 3, 0.75  # PointRend's, as Mask2Former has them.
FOREGROUND_WEIGHT = 5.0  # The map bounds every query's mask, so its loss leads.
EDGE_WINDOW, EDGE_EMPHASIS = 15, 5  # F3Net's 31 pixels, on a map of half the size, and its factor.


def _sample(maps: Tensor, points: Tensor) -> Tensor:
    """N x C x H x W at N x P x 2 points in [0, 1]: N x C x P."""
    return F.grid_sample(maps, 2 * points[:, None] - 1, align_corners=False)[:, :, 0]


@dataclass(frozen=True)
class SetCriterion:
    """Mask2Former's loss on every decoder layer, at `points` points or, if 0, all pixels.

    Shapes: L layers, B photos, Q queries, and N objects, padded to the most in any photo.
    """

    weights: LossWeights
    points: int

    def __call__(
        self, outputs: Outputs, targets: Sequence[Target], objects_per_photo: float
    ) -> dict[str, Tensor]:
        """`objects_per_photo` is over the whole step, so that splitting a batch changes nothing."""
        class_logits = outputs["class_logits"].float()
        masks = without_ignored(outputs["mask_logits"].float(), targets)
        classes = pad_sequence([target.classes for target in targets], batch_first=True)
        compare = self._pairwise_at_points if self.points else self._pairwise_at_all_pixels
        pairwise = compare(masks, targets)
        cost = matching_cost(class_logits, classes, pairwise, self.weights)
        matched = assign(cost, [len(target.classes) for target in targets])
        if self.points:
            photos = zip(masks.unbind(1), matched.unbind(1), targets, strict=True)
            summed = torch.stack([self._at_uncertain_points(*photo) for photo in photos]).sum(0)
        else:
            summed = (pairwise * matched).flatten(1).sum(1)
        mask_loss, dice_loss = summed / (objects_per_photo * len(targets))

        found, queries = matched.any(-1), class_logits.shape[2]
        no_object = class_logits.shape[3] - 1
        labels = torch.where(found, (matched * classes[:, None]).sum(-1), no_object)
        entropy = F.cross_entropy(class_logits.movedim(3, 1), labels, reduction="none")
        emphasis = torch.where(found, 1.0, self.weights.no_object * _judged(outputs, targets))
        usually_found = min(objects_per_photo, queries)
        usual_emphasis = usually_found + self.weights.no_object * (queries - usually_found)
        class_loss = (entropy * emphasis).sum() / (usual_emphasis * len(targets))

        losses = {
            "loss_class": self.weights.classes * class_loss,
            "loss_mask": mask_loss,
            "loss_dice": dice_loss,
        }
        if "foreground_logits" in outputs:
            edge_loss = edge_weighted_loss(outputs["foreground_logits"], targets)
            losses["loss_foreground"] = FOREGROUND_WEIGHT * edge_loss
        return losses

    def _pairwise_at_all_pixels(self, masks: Tensor, targets: Sequence[Target]) -> Tensor:
        """2 x L x B x Q x N for the whole batch at once, to match by and to learn from."""
        truth = shrunk(torch.cat([target.masks for target in targets]), masks.shape[3:]).flatten(1)
        by_photo = list(truth.split([len(target.masks) for target in targets]))
        return pairwise_losses(
            masks.flatten(3), pad_sequence(by_photo, batch_first=True), self.weights
        )

    @torch.no_grad()
    def _pairwise_at_points(self, masks: Tensor, targets: Sequence[Target]) -> Tensor:
        """2 x L x B x Q x N at one set of random points a photo, to match by."""
        predicted, true = [], []
        for own, target in zip(masks.unbind(1), targets, strict=True):
            points = _random_points(1, self.points, target)
            predicted.append(_sample(own, points.expand(len(own), -1, -1)))
            truth = target.masks[:, None].float()
            true.append(_sample(truth, points.expand(len(truth), -1, -1))[:, 0])
        return pairwise_losses(
            torch.stack(predicted, 1), pad_sequence(true, batch_first=True), self.weights
        )

    def _at_uncertain_points(self, masks: Tensor, matched: Tensor, target: Target) -> Tensor:
        """One photo's pixel and dice losses, summed over its matches."""
        layers, queries, objects = matched.nonzero(as_tuple=True)
        maps = masks[layers, queries, None]
        with torch.no_grad():  # PointRend: most points go where the prediction is least certain.
            candidates = _random_points(len(maps), OVERSAMPLING * self.points, target)
            count = int(UNCERTAIN_SHARE * self.points)
            doubtful = (
                _sample(maps, candidates)[:, 0].abs().topk(count, largest=False, sorted=False)
            )
            chosen = candidates.gather(1, doubtful.indices[..., None].expand(-1, -1, 2))
            points = torch.cat([chosen, _random_points(len(maps), self.points - count, target)], 1)
        truth = _sample(target.masks[objects, None].float(), points)
        return pairwise_losses(_sample(maps, points), truth, self.weights).flatten(1).sum(1)


def _judged(outputs: Outputs, targets: Sequence[Target]) -> Tensor | float:
    """L x B x Q: 0 for a query that lies mostly in an ignored region, where it may be right."""
    ignored = ignored_cells(targets, outputs["mask_logits"].shape[3:])
    if ignored is None:
        return 1.0
    inside = outputs["mask_logits"] > 0
    return (2 * (inside & ignored).sum((3, 4)) <= inside.sum((3, 4))).float()


def _random_points(maps: int, count: int, target: Target) -> Tensor:
    return torch.rand(maps, count, 2, generator=target.generator, device=target.masks.device)


def edge_weighted_loss(logits: Tensor, targets: Sequence[Target]) -> Tensor:
    """Cross-entropy plus soft IoU, both weighted toward edges (after F3Net, Wei et al. 2020)."""
    logits = without_ignored(logits.float(), targets)[:, 0]
    truth = shrunk(torch.stack([target.foreground for target in targets]), logits.shape[1:])
    nearby = truth
    for window in ((1, EDGE_WINDOW), (EDGE_WINDOW, 1)):
        padding = (window[0] // 2, window[1] // 2)
        nearby = F.avg_pool2d(nearby, window, 1, padding, count_include_pad=False)
    weight = 1 + EDGE_EMPHASIS * (nearby - truth).abs()
    entropy = F.binary_cross_entropy_with_logits(logits, truth, weight, reduction="none")
    p = logits.sigmoid()
    overlap = (weight * p * truth).sum((1, 2))
    union = (weight * (p + truth)).sum((1, 2)) - overlap
    # IoU has no useful gradient where there is nothing to overlap.
    iou_loss = (1 - (overlap + 1) / (union + 1)) * truth.flatten(1).any(1)
    return (entropy.sum((1, 2)) / weight.sum((1, 2)) + iou_loss).mean()
