"""GCA's two attentions as one with twice the heads, which halves their kernel launches."""

import copy

import torch
from torch import Tensor, nn

from ..layers import replace_modules
from ..mask2camouflage.query_decoder import Attention, GlobalRefinementCrossAttention, or_everything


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
        by_head = visible[:, :, None].expand(-1, -1, self.both.heads // 2, -1, -1).flatten(1, 2)
        return self.both(queries, keys, values, by_head)


def join_branches(network: nn.Module) -> None:
    def joined(gca: GlobalRefinementCrossAttention) -> nn.Module:
        if type(gca.foreground) is Attention and type(gca.background) is Attention:
            return _JoinedCrossAttention(gca.foreground, gca.background)
        return gca

    replace_modules(network, GlobalRefinementCrossAttention, joined)
