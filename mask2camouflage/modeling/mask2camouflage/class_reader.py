"""Telling a user's classes apart by the trunk's own features.

A head that learned one class has thrown away what tells animals apart, and a short fine-tune
cannot bring it back. The trunk still has it, within reach of one linear layer.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers import resize, to_tokens
from ..network import Outputs

GAIN = 4.0  # It starts from nothing, so it must move faster than the head that it joins.


class ClassReader(nn.Module):
    """Shares each query's probability of being an object among the classes, and keeps its sum."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(classes, 2 * channels))

    def forward(self, outputs: Outputs, features: Tensor) -> Outputs:
        """`features` is the trunk's B x C x H x W map, read inside each mask and as a whole."""
        logits, masks = outputs["class_logits"].float(), outputs["mask_logits"].detach().float()
        coarse = resize(masks.flatten(0, -4) if masks.ndim > 4 else masks, features.shape[2:])
        # A softmax of log-probabilities is a weighted mean, even where a mask is all but empty.
        shares = F.logsigmoid(coarse).flatten(2).softmax(-1).reshape(*logits.shape[:-1], -1)
        tokens = to_tokens(features.detach())
        inside = (shares.to(tokens.dtype) @ tokens).float()
        seen = torch.cat([inside, tokens.float().mean(1, keepdim=True).expand_as(inside)], -1)
        evidence = GAIN * F.linear(F.layer_norm(seen, self.weight.shape[1:]), self.weight).float()
        objects, nothing = logits[..., :-1], logits[..., -1:]
        shared_out = objects.logsumexp(-1, keepdim=True) + (objects + evidence).log_softmax(-1)
        return outputs | {"class_logits": torch.cat([shared_out, nothing], -1)}
