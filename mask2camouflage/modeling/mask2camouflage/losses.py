"""Mask2Camouflage's training losses."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..network import Outputs, Target
from ..targets import by_photo, ignored_cells, shrunk, uploaded, without_ignored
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
        losses = {}
        if "foreground_logits" in outputs:  # First, so that it is queued when the matcher waits.
            edge_loss = edge_weighted_loss(outputs["foreground_logits"], targets)
            losses["loss_foreground"] = FOREGROUND_WEIGHT * edge_loss

        class_logits = outputs["class_logits"].float()
        masks = without_ignored(outputs["mask_logits"].float(), targets)
        classes = by_photo(torch.cat([target.classes for target in targets]), targets)
        truth = torch.cat([target.masks for target in targets])
        compare = self._pairwise_at_points if self.points else self._pairwise_at_all_pixels
        pairwise = compare(masks, truth, targets)
        cost = matching_cost(class_logits, classes, pairwise, self.weights)
        matches = assign(cost, [len(target.classes) for target in targets])
        matched = uploaded(matches, cost.device)
        if self.points:
            summed = self._at_uncertain_points(masks, truth, matches, targets)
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

        return {
            "loss_class": self.weights.classes * class_loss,
            "loss_mask": mask_loss,
            "loss_dice": dice_loss,
        } | losses

    def _pairwise_at_all_pixels(
        self, masks: Tensor, truth: Tensor, targets: Sequence[Target]
    ) -> Tensor:
        """2 x L x B x Q x N, to match by and to learn from. `truth` holds all objects' masks."""
        cells = by_photo(shrunk(truth, masks.shape[3:]).flatten(1), targets)
        return pairwise_losses(masks.flatten(3), cells, self.weights)

    @torch.no_grad()
    def _pairwise_at_points(
        self, masks: Tensor, truth: Tensor, targets: Sequence[Target]
    ) -> Tensor:
        """2 x L x B x Q x N at one set of random points a photo, to match by."""
        points = _random_points([1] * len(targets), self.points, targets)
        predicted = _sample(masks.transpose(0, 1).flatten(1, 2), points)
        true = _sample(by_photo(truth, targets).float(), points)
        by_layer = predicted.unflatten(1, (len(masks), -1)).transpose(0, 1)
        return pairwise_losses(by_layer, true, self.weights)

    def _at_uncertain_points(
        self, masks: Tensor, truth: Tensor, matches: Tensor, targets: Sequence[Target]
    ) -> Tensor:
        """The pixel and dice losses, summed over the `matches`, which are on the host."""
        photos, layers, queries, objects = matches.transpose(0, 1).nonzero(as_tuple=True)
        counts = torch.tensor([len(target.classes) for target in targets])
        rows = (photos * len(masks) + layers) * masks.shape[2] + queries
        true_rows = (counts.cumsum(0) - counts)[photos] + objects
        rows, true_rows = uploaded(torch.stack([rows, true_rows]), masks.device)
        maps = masks.transpose(0, 1).flatten(0, 2).index_select(0, rows)[:, None]
        each = matches.sum((0, 2, 3)).tolist()
        with torch.no_grad():  # PointRend: most points go where the prediction is least certain.
            candidates = _random_points(each, OVERSAMPLING * self.points, targets)
            count = int(UNCERTAIN_SHARE * self.points)
            doubtful = (
                _sample(maps, candidates)[:, 0].abs().topk(count, largest=False, sorted=False)
            )
            chosen = candidates.gather(1, doubtful.indices[..., None].expand(-1, -1, 2))
            points = torch.cat([chosen, _random_points(each, self.points - count, targets)], 1)
        true = _sample(truth.index_select(0, true_rows)[:, None].float(), points)
        return pairwise_losses(_sample(maps, points), true, self.weights).flatten(1).sum(1)


def _judged(outputs: Outputs, targets: Sequence[Target]) -> Tensor | float:
    """L x B x Q: 0 for a query that lies mostly in an ignored region, where it may be right."""
    ignored = ignored_cells(targets, outputs["mask_logits"].shape[3:])
    if ignored is None:
        return 1.0
    inside = outputs["mask_logits"] > 0
    return (2 * (inside & ignored).sum((3, 4)) <= inside.sum((3, 4))).float()


def _random_points(maps: Sequence[int], count: int, targets: Sequence[Target]) -> Tensor:
    """`count` points for each of each photo's number of `maps`, from that photo's generator."""
    return torch.cat(
        [
            torch.rand(own, count, 2, generator=target.generator, device=target.masks.device)
            for own, target in zip(maps, targets, strict=True)
        ]
    )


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
