"""Giving a timm network its images in the sizes and the normalisation that it takes."""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

# Photos are padded to multiples of 32, so the sides of their views are multiples of this.
VIEW_MULTIPLE = 16


@dataclass(frozen=True)
class SizeRule:
    multiple: int = VIEW_MULTIPLE
    smallest: int = VIEW_MULTIPLE
    only: tuple[int, ...] | None = None

    @property
    def is_free(self) -> bool:
        """Whether all views but the tiniest pass as they are."""
        return self.only is None and VIEW_MULTIPLE % self.multiple == 0

    def nearest(self, size: Sequence[int]) -> list[int]:
        if self.only:
            return list(self.only)
        sides = size if self.is_free else [side + -side % self.multiple for side in size]
        if self.smallest <= VIEW_MULTIPLE:
            return list(sides)
        return [torch.sym_max(side, self.smallest) for side in sides]


@torch.no_grad()
def find_size_rule(net: Callable[[Tensor], Any], trained_at: Sequence[int]) -> SizeRule:
    """By trial, as timm does not say which sizes a network's windows and poolings divide."""

    def runs(height: int, width: int) -> bool:
        try:
            net(torch.zeros(1, 3, height, width))
        except (RuntimeError, AssertionError, ValueError):
            return False
        return True

    for multiple in (VIEW_MULTIPLE, 2 * VIEW_MULTIPLE, 4 * VIEW_MULTIPLE):
        if runs(3 * multiple, 5 * multiple):
            sides = (multiple, 2 * multiple)
            return SizeRule(multiple, next((x for x in sides if runs(x, x)), 3 * multiple))
    return SizeRule(only=tuple(trained_at))


class Renormalise(nn.Module):
    """From ImageNet's normalisation to the one that a trunk was pretrained with, if it differs.

    The conversion is saved with the weights, as it must stay what they learned with.
    """

    scale_and_shift: Tensor | None  # 2 x 3 x 1 x 1

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scale_and_shift", None)
        self.register_buffer("identity", torch.eye(2)[0].view(2, 1, 1, 1).repeat(1, 3, 1, 1), False)

    def follow(self, pretrained_cfg: Mapping[str, Any]) -> None:
        theirs = torch.tensor([pretrained_cfg["mean"], pretrained_cfg["std"]])
        ours = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])
        if not theirs.allclose(ours):
            conversion = torch.stack([ours[1], ours[0] - theirs[0]]) / theirs[1]
            self.scale_and_shift = conversion[..., None, None]

    def fit_to(self, tensors: MutableMapping[str, Tensor], prefix: str) -> None:
        if f"{prefix}scale_and_shift" not in tensors:
            self.scale_and_shift = None
        elif self.scale_and_shift is None:
            self.scale_and_shift = self.get_buffer("identity").clone()

    def forward(self, images: Tensor) -> Tensor:
        if self.scale_and_shift is None:
            return images
        return images * self.scale_and_shift[0] + self.scale_and_shift[1]
