"""GCA's two attentions as one with twice the heads, which halves their kernel launches."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.dense import linear
from ...ops.packed import runs_packed
from ..layers import replace_modules
from ..mask2camouflage.query_decoder import (
    CONCENTRATION,
    Attention,
    GlobalRefinementCrossAttention,
    or_everything,
)

SHORTEST = 1e-12  # The least length that `F.normalize` divides by.


class _JoinedCrossAttention(nn.Module):
    def __init__(self, inside: Attention, outside: Attention) -> None:
        super().__init__()

        def interleaved(first: Tensor, second: Tensor) -> nn.Parameter:
            thirds = [x.unflatten(0, (3, -1)) for x in (first, second)]
            return nn.Parameter(torch.cat(thirds, 1).flatten(0, 1))

        self.both = both = copy.deepcopy(inside)
        both.heads *= 2
        both.qkv_weight = interleaved(inside.qkv_weight, outside.qkv_weight)
        both.qkv_bias = interleaved(inside.qkv_bias, outside.qkv_bias)
        both.output.in_features *= 2
        both.output.weight = nn.Parameter(
            torch.cat([inside.output.weight, outside.output.weight], 1)
        )
        both.output.bias = nn.Parameter(inside.output.bias + outside.output.bias)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, masks: Tensor) -> Tensor:
        visible = or_everything(torch.stack([masks >= 0, masks <= 0], 1))
        depth = len(self.both.qkv_bias) // (3 * self.both.heads)
        if runs_packed(values) and 2 * queries.shape[1] <= depth:
            return self._mix_then_project(queries, keys, values, visible)
        by_head = visible[:, :, None].expand(-1, -1, self.both.heads // 2, -1, -1).flatten(1, 2)
        return self.both(queries, keys, values, by_head)

    def _mix_then_project(
        self, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor
    ) -> Tensor:
        """A query's shares sum to 1, so V can be applied to a few mixes, not to each pixel."""
        both, heads = self.both, self.both.heads
        to_q, to_k, (weight, bias) = zip(
            both.qkv_weight.chunk(3), both.qkv_bias.chunk(3), strict=True
        )
        q, k = (
            linear(x, *layer).unflatten(-1, (heads, -1)).transpose(1, 2)
            for x, layer in ((queries, to_q), (keys, to_k))
        )
        if both.global_shift:
            logits = (CONCENTRATION * F.normalize(q, dim=-1)) @ k.mT
            logits /= k.norm(dim=-1).clamp_min(SHORTEST).contiguous()[:, :, None]
        else:
            logits = (q * q.shape[-1] ** -0.5) @ k.mT
        logits.unflatten(1, (2, -1)).add_(torch.where(visible, 0, -torch.inf)[:, :, None])
        mixes = (logits.softmax(-1).flatten(1, 2) @ values).unflatten(1, (heads, -1))
        attended = mixes @ weight.unflatten(0, (heads, -1)).mT + bias.view(heads, 1, -1)
        if both.global_shift:
            attended = F.normalize(attended, dim=-1)
        return both.output(attended.transpose(1, 2).flatten(2))


def join_branches(network: nn.Module) -> None:
    def joined(gca: GlobalRefinementCrossAttention) -> nn.Module:
        if type(gca.foreground) is Attention and type(gca.background) is Attention:
            return _JoinedCrossAttention(gca.foreground, gca.background)
        return gca

    replace_modules(network, GlobalRefinementCrossAttention, joined)
