"""From the network's logits to scored finds: a batch at once on its device, then each look."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..modeling.layers import resize
from ..modeling.network import Outputs
from .boxes import Box
from .finds import FAINTEST, LIKELY, Find
from .hints import Hint, hints_in
from .parts import split_distant_parts

WORKING_PIXELS = 2**19  # Larger photos are scored at the network's size, and enlarged in strips.
OUTSIDE = -10.0  # The logit of plain background.
CLEAR_GAP = 0.6  # Wider than in training: the network's own grouping yields to clear cases only.


def queries_of(outputs: Outputs) -> tuple[Tensor, Tensor]:
    """B x Q x H x W mask logits and B x Q x K class probabilities. STANet's map is one query."""
    if "class_logits" in outputs:
        return outputs["mask_logits"], outputs["class_logits"].float().softmax(-1)[..., :-1]
    logits = outputs["foreground_logits"]
    return logits, logits.new_ones(len(logits), 1, 1, dtype=torch.float32)


def foreground_of(probabilities: Tensor, presence: Tensor) -> Tensor:
    """The maximum over queries of the mask's probability times the object's."""
    return (probabilities * presence.clamp(max=1)[..., None, None]).amax(-3)


class Scored(NamedTuple):
    """B looks of Q queries, in float32: a mask's area passes float16's range."""

    logits: Tensor  # B x Q x H x W
    likelihoods: Tensor  # B x Q x K
    quality: Tensor  # B x Q
    foreground: Tensor  # B x H x W
    dense: Tensor | None  # B x 1 x H x W: the logits of the network's own map, if it has one.

    @property
    def is_finite(self) -> bool:
        """A mask's NaN reaches its quality."""
        return bool((self.quality.sum() + self.likelihoods.sum()).isfinite())

    def on_host(self) -> "Scored":
        return Scored._make(None if x is None else x.cpu() for x in self)

    def row(self, index: int) -> "Scored":
        return Scored._make(None if x is None else x[index : index + 1] for x in self)


class Look(NamedTuple):
    window: Box
    finds: list[Find]
    hints: list[Hint]
    foreground: np.ndarray | None = None  # That of `finds`, while they are all of the queries.


@dataclass(frozen=True)
class Postprocessor:
    expected_iou: bool
    split_parts: bool
    with_hints: bool = False

    def grid(
        self, outputs: Outputs, padded: Sequence[int], valid: Sequence[int], size: Sequence[int]
    ) -> tuple[int, ...]:
        """The size at which to score a look that will be rendered at `size`.

        An expected IoU is taken on the network's own map. The released scores are at `size`.
        """
        if self.expected_iou and "foreground_logits" in outputs and tuple(valid) == tuple(padded):
            return tuple(outputs["foreground_logits"].shape[2:])
        return tuple(size if size[0] * size[1] <= WORKING_PIXELS else valid)

    def score(
        self, outputs: Outputs, padded: Sequence[int], valid: Sequence[int], grid: Sequence[int]
    ) -> Scored:
        """For pictures that filled `valid` of an input of size `padded`. It waits for nothing."""

        def on_grid(logits: Tensor) -> Tensor:
            if tuple(valid) == tuple(padded) and logits.shape[2:] == tuple(grid):
                return logits.float()
            return resize(resize(logits.float(), padded)[..., : valid[0], : valid[1]], grid)

        logits, likelihoods = queries_of(outputs)
        dense = on_grid(outputs["foreground_logits"]) if "foreground_logits" in outputs else None
        return self._scored(on_grid(logits).contiguous(), likelihoods, dense)

    def _scored(self, logits: Tensor, likelihoods: Tensor, dense: Tensor | None) -> Scored:
        probabilities, inside, presence = (
            logits.sigmoid(),
            logits.sign().relu_(),
            likelihoods.sum(2),
        )
        # The released score: the class's probability times the mean probability inside the mask.
        extent = inside.sum((2, 3)) + 1e-6
        if self.expected_iou and dense is not None:
            # Count foreground that no query claims as missed, and the mean is an expected IoU.
            unclaimed = dense.sigmoid() * (1 - foreground_of(inside, presence)[:, None])
            extent += unclaimed.sum((2, 3)) - (inside * unclaimed).sum((2, 3))
        quality = inside.mul_(probabilities).sum((2, 3)) / extent
        return Scored(logits, likelihoods, quality, foreground_of(probabilities, presence), dense)

    def look(self, scored: Scored, window: Box) -> Look:
        """A find for each query of one look, which is on the host."""
        if self.split_parts and (split := _with_parts_split(scored)):
            scored = self._scored(*split, scored.dense)
        logits, likelihoods, quality, foreground = (x[0].numpy() for x in scored[:4])
        queries = zip(logits, likelihoods, quality.tolist(), strict=True)
        finds = [Find.of(window, *query) for query in queries]
        hints = list(hints_in(_evidence(scored, finds), window)) if self.with_hints else []
        return Look(window, finds, hints, foreground)


def _evidence(scored: Scored, finds: Sequence[Find]) -> np.ndarray:
    """A network with no map of its own hints at its likely objects."""
    if scored.dense is not None:
        return scored.dense[0, 0].numpy()
    likely = np.array([find.presence >= LIKELY for find in finds])
    return np.asarray(scored.logits[0].numpy()[likely].max(0, initial=OUTSIDE))


def _with_parts_split(scored: Scored) -> tuple[Tensor, Tensor] | None:
    """Logits and likelihoods with a query for each animal, if any query took several distant."""
    likelihoods, maps, queries = scored.likelihoods[0].numpy(), [], []
    for query, logits in enumerate(scored.logits[0].numpy()):
        present = likelihoods[query].sum() >= FAINTEST
        parts = split_distant_parts(logits > 0, CLEAR_GAP) if present else []
        own = [np.where(x, logits, -abs(logits)) for x in parts] if len(parts) > 1 else [logits]
        maps += own
        queries += [query] * len(own)
    if len(maps) == len(likelihoods):
        return None
    return torch.from_numpy(np.stack(maps)[None]), scored.likelihoods[:, queries]
