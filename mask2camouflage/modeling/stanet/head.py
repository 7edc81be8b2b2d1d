"""STANet's head (section 3.2): Type-Feature Attention, CFIU and the decoder."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.dense import Linear
from ..layers import BatchNorm, Recomputable, cbr, conv, mlp, resize, run_block, to_map, to_tokens
from ..network import Level, Outputs
from .capsules import CapsuleBranch, RoutingSettings

# Learned positions are stored for the paper's size, and resized for any other.
BASE_SIZE, TOKEN_STRIDE = 512, 32
FIRST_TFA_STRIDE = 8  # TFA is on the three coarsest levels.
HEADS, BLOCKS = 4, 2  # Of the two-way attention; our choice.
GROUPS = 6  # Of channels in a CFIU, as in ZoomNet's unit.
MLP_RATIO, POSITION_SPREAD = 4, 0.02  # ViT's.


class StreamBlock(nn.Module):
    """One stream's half of a two-way cross-attention block (Eq. 7 to 9)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv = Linear(width, 3 * width)
        self.output = Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = mlp(width, MLP_RATIO * width, nn.GELU())

    def project(self, z: Tensor) -> Tensor:
        """Q, K and V: 3 x B x heads x T x C."""
        return self.qkv(self.norm(z)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)

    def forward(self, z: Tensor, own: Tensor, other: Tensor) -> Tensor:
        # Spelt out: on so few tokens, a CPU trains the fused kernel five times more slowly.
        queries, keys, values = own[0] * own.shape[-1] ** -0.5, other[1], other[2]
        attended = (queries @ keys.mT).softmax(-1) @ values
        z = z + self.output(attended.transpose(1, 2).flatten(2))
        return z + self.mlp(self.mlp_norm(z))


class Stream(nn.Module):
    def __init__(self, width: int, token_width: int, patch: int) -> None:
        super().__init__()
        side = BASE_SIZE // TOKEN_STRIDE
        self.patches = nn.Conv2d(width, token_width, patch, patch)
        self.position_embedding = nn.Parameter(
            POSITION_SPREAD * torch.randn(1, token_width, side, side)
        )
        self.blocks = nn.ModuleList(StreamBlock(token_width) for _ in range(BLOCKS))
        self.norm = nn.LayerNorm(token_width)

    def embed(self, x: Tensor) -> Tensor:
        """Eq. 6, as a map."""
        patches = self.patches(x)
        return patches + F.interpolate(self.position_embedding, patches.shape[2:], mode="bicubic")


class TypeFeatureAttention(nn.Module):
    """TFA: convolutional and capsule features exchange their keys and values."""

    def __init__(self, width: int, token_width: int, stride: int, routing: RoutingSettings) -> None:
        super().__init__()
        self.capsules = CapsuleBranch(width, BASE_SIZE // stride, routing)
        self.cnn_stream = Stream(width, token_width, TOKEN_STRIDE // stride)
        self.capsule_stream = Stream(width, token_width, TOKEN_STRIDE // stride)
        self.join = conv(2 * token_width + width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        embedded = self.cnn_stream.embed(x)
        cnn, capsule = to_tokens(embedded), to_tokens(self.capsule_stream.embed(self.capsules(x)))
        for left, right in zip(self.cnn_stream.blocks, self.capsule_stream.blocks, strict=True):
            assert isinstance(left, StreamBlock) and isinstance(right, StreamBlock)
            from_cnn, from_capsule = left.project(cnn), right.project(capsule)
            cnn, capsule = left(cnn, from_cnn, from_capsule), right(capsule, from_capsule, from_cnn)
        tokens = torch.cat([self.cnn_stream.norm(cnn), self.capsule_stream.norm(capsule)], -1)
        enlarged = resize(to_map(tokens, embedded.shape[2:]), x.shape[2:])
        return self.join(torch.cat([enlarged.to(x.dtype), x], 1))  # Eq. 10


class ChannelFeatureInteraction(nn.Module):
    """CFIU: groups of channels hand on what they hold, one to the next."""

    def __init__(self, width: int) -> None:
        super().__init__()
        group = width // 2
        self.expand = cbr(width, GROUPS * group, 3)
        self.own = nn.ModuleList(cbr(group, group, 3) for _ in range(GROUPS - 1))
        self.hand_on = nn.ModuleList(cbr(2 * group, group, 3) for _ in range(GROUPS - 1))
        self.join = nn.Sequential(conv(GROUPS * group, width, 3, bias=False), BatchNorm(width))
        self.gate = conv(width, width, 1)
        for parameter in self.gate.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        first, *rest = self.expand(x).chunk(GROUPS, 1)  # Eq. 11
        chain = [first]
        for own, hand_on, group in zip(self.own, self.hand_on, rest, strict=True):
            chain.append(hand_on(torch.cat([chain[-1], own(group)], 1)))  # Eq. 12
        joined = self.join(torch.cat(chain, 1))  # Eq. 13
        # Eq. 14, times the channel count: a bare softmax would shrink the branch that much.
        shares = self.gate(joined.mean((2, 3), keepdim=True)).softmax(1) * x.shape[1]
        return torch.addcmul(x, joined, shares.to(joined.dtype))


class PixelDetail(nn.Module):
    """The photo's own edges. They stand in for a ResNet's first levels, which a ViT lacks."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.finer = cbr(3, width, 3, stride=2)
        self.coarser = cbr(width, width, 3, stride=2)

    def forward(self, images: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Maps of `size` and of twice that."""
        finer = self.finer(resize(images, [4 * side for side in size]))
        return self.coarser(finer), finer


class STANetHead(Recomputable):
    """Without `routing` there is no TFA. Without `cfiu`, a CBR takes each CFIU's place."""

    def __init__(
        self,
        levels: Sequence[Level],
        routing: RoutingSettings | None,
        cfiu: bool,
        pixels: bool = False,
    ) -> None:
        super().__init__()
        widths = [level.channels for level in levels]
        self.attend = nn.ModuleList(
            TypeFeatureAttention(width, 2 * width, level.stride, routing)
            if routing and level.stride >= FIRST_TFA_STRIDE
            else nn.Identity()
            for width, level in zip(widths, levels, strict=True)
        )
        self.decode = nn.ModuleList(
            ChannelFeatureInteraction(width) if cfiu else cbr(width, width, 3) for width in widths
        )
        self.narrow = nn.ModuleList(
            nn.Identity() if finer == coarser else conv(coarser, finer, 1)
            for finer, coarser in pairwise(widths)
        )
        finest = widths[0]
        self.predict = nn.Sequential(cbr(finest, finest // 2, 3), conv(finest // 2, 1, 1))
        self.detail = PixelDetail(finest) if pixels else None

    def forward(self, features: list[Tensor], images: Tensor) -> Outputs:
        size = features[0].shape[2:]
        attended = [run_block(self, *pair) for pair in zip(self.attend, features, strict=True)]
        if self.detail:
            detail, finer_detail = self.detail(images, size)
            attended[0] = attended[0] + detail
        x = run_block(self, self.decode[-1], attended.pop())
        for level, own in reversed(list(enumerate(attended))):
            from_coarser = resize(self.narrow[level](x), own.shape[2:]).to(own.dtype)
            x = run_block(self, self.decode[level], own + from_coarser)
        x = resize(x, [2 * side for side in size])
        return {"foreground_logits": self.predict(x + finer_detail if self.detail else x)}
