"""Where to look again, closer, when all that a photo holds is small."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F

from ..modeling.network import Outputs
from .postprocess import FAINTEST, Detections, enclosing_boxes, queries_of

NARROWEST = 0.3  # The window's least side, as a share of the photo's.
MOST_STRETCH = 1.5


class Window(NamedTuple):
    """In shares of the photo's sides."""

    left: float
    top: float
    width: float
    height: float

    def box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Left, top, right and bottom in a picture of that size; never empty."""
        left, top = int(self.left * width), int(self.top * height)
        return (
            left,
            top,
            left + max(1, int(self.width * width)),
            top + max(1, int(self.height * height)),
        )


def confidence(outputs: Outputs) -> float:
    """The probability that the likeliest query is an object."""
    return float(queries_of(outputs)[1].sum(1).max())


def closer_window(outputs: Outputs, filled: Sequence[float], largest: float) -> Window | None:
    """A window around all likely objects, if it is at most the `largest` share of the photo.

    `filled` is the share of the padded input's height and width that the photo takes.
    """
    logits, likelihoods = queries_of(outputs)
    presence = likelihoods.sum(1)
    likely = logits[presence >= max(FAINTEST, float(presence.max()) / 2)]
    left, top, right, bottom = enclosing_boxes((likely > 0).any(0)[None])[0].tolist()
    if not right:
        return None
    rows, columns = logits.shape[1] * filled[0], logits.shape[2] * filled[1]
    # With a margin, as the network needs surroundings and may have missed a leg.
    width, height = (
        min(1, max(NARROWEST, 1.4 * side + 0.1))
        for side in ((right - left) / columns, (bottom - top) / rows)
    )
    width, height = max(width, height / MOST_STRETCH), max(height, width / MOST_STRETCH)
    if width * height > largest:
        return None
    x, y = (left + right) / 2 / columns - width / 2, (top + bottom) / 2 / rows - height / 2
    return Window(min(max(0, x), 1 - width), min(max(0, y), 1 - height), width, height)


def placed(found: Detections, box: Sequence[int], size: Sequence[int]) -> Detections:
    """Detections within `box`, in the frame of the whole photo."""
    left, top, right, bottom = box
    margins = (left, size[1] - right, top, size[0] - bottom)
    return found._replace(
        masks=F.pad(found.masks, margins),
        boxes=found.boxes + torch.tensor([left, top, left, top], device=found.boxes.device),
        foreground=F.pad(found.foreground, margins),
    )
