"""STANet's training loss."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..layers import resize
from ..network import Outputs, Target
from ..targets import without_ignored


def stanet_loss(outputs: Outputs, targets: Sequence[Target], progress: float) -> dict[str, Tensor]:
    """STANet's Eq. 15 and 16. `progress` runs from 0 to 1 over the training."""
    logits = without_ignored(outputs["foreground_logits"].float(), targets)
    truth = torch.stack([target.foreground for target in targets])[:, None].float()
    uncertainty = 1 - (2 * logits.sigmoid() - 1) ** 2
    return {
        "loss_bce": F.binary_cross_entropy_with_logits(logits, resize(truth, logits.shape[2:])),
        "loss_ual": (1 - math.cos(math.pi * progress)) / 2 * uncertainty.mean(),
    }
