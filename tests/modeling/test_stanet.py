"""STANet's blocks against plain transcriptions of their equations."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import (
    make_views,
    randomise,
)
from torch.testing import assert_close

from mask2camouflage import model_zoo
from mask2camouflage.config import prediction_config, read_config
from mask2camouflage.modeling.build import build_network
from mask2camouflage.modeling.fast.forms import fast_form, plain_form
from mask2camouflage.modeling.fast.sfa import ComposedSFA
from mask2camouflage.modeling.network import Level, Target
from mask2camouflage.modeling.stanet.capsules import CapsuleBranch, RoutingSettings
from mask2camouflage.modeling.stanet.head import (
    ChannelFeatureInteraction,
    STANetHead,
    TypeFeatureAttention,
)
from mask2camouflage.modeling.stanet.loss import stanet_loss
from mask2camouflage.modeling.stanet.sfa import AtrousTransition

VIEWS = ["large", "middle", "small"]
ROUTING = RoutingSettings(types=3, neighbourhood=3, iterations=2, inverse_temperature=0.01)


def up(x, size):
    return F.interpolate(x, size, mode="bilinear")


def stanet(*options):
    config = read_config(model_zoo.get_config_file("stanet/R50"))
    return build_network(prediction_config(config, ["MODEL.TRUNK.PRETRAINED", False, *options]))


@given(st.integers(1, 13), st.integers(1, 13))
def test_sfa_is_equations_1_to_5(height, width):
    sfa, views = (
        randomise(ComposedSFA(5, 8, VIEWS, False), 0.5).eval(),
        make_views(VIEWS, height, width),
    )
    large, middle, small = (sfa.transition(views[name]) for name in VIEWS)
    large = F.adaptive_max_pool2d(large, (height, width)) + F.adaptive_avg_pool2d(
        large, (height, width)
    )
    small = up(small, (height, width))
    results = []
    for group, members in zip(
        sfa.groups, [(large, middle), (large, middle, small), (middle, small)], strict=True
    ):
        attention = group.score(
            F.conv2d(torch.cat(members, 1), group.mix.weight, padding=2)
        ).softmax(1)
        g = sum(attention[:, k : k + 1] * member for k, member in enumerate(members))
        mlp, spatial = group.joint_attention.channel, group.joint_attention.spatial
        g = (
            g
            * torch.sigmoid(mlp(g.flatten(2).mean(2)) + mlp(g.flatten(2).max(2).values))[
                ..., None, None
            ]
        )
        results.append(
            g * spatial(torch.cat([g.mean(1, True), g.max(1, True).values], 1)).sigmoid()
        )
    expected = sfa.join(torch.cat(results, 1))
    for form in (lambda module: module, plain_form, fast_form):
        assert_close(form(copy.deepcopy(sfa))(views), expected, atol=1e-4, rtol=1e-4)


def test_atrous_transition_broadcasts_the_mean():
    module, x = randomise(AtrousTransition(5, 4)).eval(), torch.randn(2, 5, 6, 7)
    assert [branch[0].dilation[0] for branch in module.branches] == [1, 2, 5, 7]
    whole = module.whole(x.mean((2, 3), keepdim=True).expand_as(x))
    assert_close(
        module(x), module.join(torch.cat([*(branch(x) for branch in module.branches), whole], 1))
    )


def transcribed_routing(axis, poses, activations, settings):
    """One photo's rows, with the ninefold neighbourhoods spelled out."""
    types, size, width = settings.types, settings.neighbourhood, poses.shape[-1]

    def collapsed(x, layer):
        windows = F.unfold(x[None], size, padding=size // 2).view(len(x), size**2, -1, width)
        weight = F.interpolate(layer.weight[None, None], width, mode="linear")[0, 0]
        return (layer.bias + (windows * weight).sum(-1) / width).permute(2, 1, 0)

    rows = zip(
        collapsed(poses, axis.collapse_poses),
        collapsed(activations, axis.collapse_activations),
        strict=True,
    )
    means, alphas = [], []
    for p, a in rows:
        p, a = p.reshape(-1, 1, 4, 4), a.reshape(-1, 1).sigmoid()
        votes = (p @ axis.transforms.permute(0, 3, 1, 2)).flatten(2)
        assignments = torch.full((len(p), types), 1 / types)
        for _ in range(settings.iterations):
            r = assignments * a
            n = r.sum(0)
            q = (r / (n + 1e-6))[..., None]
            mu = (q * votes).sum(0)
            variance = (q * (votes - mu) ** 2).sum(0) + 1e-6
            z = 0.01 * (axis.beta_a - n * (axis.beta_u.T + 0.5 * variance.log()).sum(1))
            assignments = (
                F.logsigmoid(z) - 0.5 * ((votes - mu) ** 2 / variance + variance.log()).sum(2)
            ).softmax(1)
        means.append(mu.flatten())
        alphas.append(z.sigmoid())
    return torch.stack(means, 1), torch.stack(alphas, 1)


@given(
    st.integers(1, 7), st.integers(1, 7), st.sampled_from([ROUTING, RoutingSettings(2, 1, 3, 0.01)])
)
def test_capsule_branch(height, width, settings):
    branch = randomise(CapsuleBranch(4, 5, settings), 0.5).double().eval()
    x = torch.randn(2, 4, height, width, dtype=torch.float64)
    y, entangled = branch.enter(x), []
    for poses, activations in zip(branch.poses(y), branch.activations(y).sigmoid(), strict=True):
        mu_row, alpha_row = transcribed_routing(branch.rows, poses, activations, settings)
        mu_column, alpha_column = transcribed_routing(
            branch.columns, poses.mT, activations.mT, settings
        )
        outer = torch.einsum("ch,cw->chw", mu_row, mu_column)
        entangled.append(
            torch.cat([outer, torch.einsum("ch,cw->chw", alpha_row, alpha_column).sigmoid()])
        )
    assert_close(
        branch(x), y + branch.leave(torch.cat([torch.stack(entangled), y], 1)), atol=1e-5, rtol=1e-5
    )


@pytest.mark.parametrize("scale", [0, 1, 300])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_routing_stays_finite(scale, dtype):
    branch = CapsuleBranch(4, 8, RoutingSettings(16, 3, 2, 0.01))
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        output = branch(scale * torch.randn(2, 4, 8, 8))
    output.float().mean().backward()
    assert output.isfinite().all() and all(p.grad.isfinite().all() for p in branch.parameters())
    assert branch.to(dtype).eval()(scale * torch.randn(1, 4, 8, 8).to(dtype)).isfinite().all()


def test_tfa_is_equations_6_to_10():
    tfa, x = randomise(TypeFeatureAttention(4, 8, 16, ROUTING)).eval(), torch.randn(2, 4, 6, 8)
    streams = (tfa.cnn_stream, tfa.capsule_stream)
    z = [
        (stream.patches(source) + F.interpolate(stream.position_embedding, (3, 4), mode="bicubic"))
        .flatten(2)
        .mT
        for stream, source in zip(streams, (x, tfa.capsules(x)), strict=True)
    ]
    for blocks in zip(*(stream.blocks for stream in streams), strict=True):
        qkv = [
            block.qkv(block.norm(own)).chunk(3, -1) for block, own in zip(blocks, z, strict=True)
        ]
        for own, block in enumerate(blocks):
            heads = zip(
                qkv[own][0].chunk(4, -1),
                *(part.chunk(4, -1) for part in qkv[1 - own][1:]),
                strict=True,
            )
            z[own] = z[own] + block.output(
                torch.cat([(q @ k.mT / 2**0.5).softmax(-1) @ v for q, k, v in heads], -1)
            )
            z[own] = z[own] + block.mlp(block.mlp_norm(z[own]))
    maps = [
        up(stream.norm(own).mT.reshape(2, 8, 3, 4), (6, 8))
        for stream, own in zip(streams, z, strict=True)
    ]
    assert_close(tfa(x), tfa.join(torch.cat([*maps, x], 1)), atol=1e-5, rtol=1e-5)


def test_cfiu_is_equations_11_to_14():
    cfiu, x = randomise(ChannelFeatureInteraction(8), 0.5).eval(), torch.randn(2, 8, 5, 4)
    g = cfiu.expand(x).split(4, 1)
    u = [g[0]]
    for j in range(1, 6):
        u.append(cfiu.hand_on[j - 1](torch.cat([u[j - 1], cfiu.own[j - 1](g[j])], 1)))
    c = cfiu.join(torch.cat(u, 1))
    assert_close(cfiu(x), x + 8 * cfiu.gate(F.adaptive_avg_pool2d(c, 1)).softmax(1) * c)


def test_decoder_runs_from_coarse_to_fine():
    head = randomise(
        STANetHead([Level(8, stride) for stride in (2, 4, 8)], ROUTING, cfiu=True)
    ).eval()
    f1, f2, f3 = (torch.randn(1, 8, side, side) for side in (16, 8, 4))
    x = head.decode[0](f1 + up(head.decode[1](f2 + up(head.decode[2](head.attend[2](f3)), 8)), 16))
    assert_close(head([f1, f2, f3], None)["foreground_logits"], head.predict(up(x, 32)))


def test_narrow_fine_levels_take_the_photos_pixels():
    head = randomise(STANetHead([Level(4, 4), Level(8, 8)], None, cfiu=True, pixels=True)).eval()
    fine, coarse = torch.randn(1, 4, 6, 8), torch.randn(1, 8, 3, 4)
    images = torch.randn(1, 3, 33, 45)
    finer = head.detail.finer(up(images, (24, 32)))
    from_coarse = head.narrow[0](up(head.decode[1](coarse), (6, 8)))
    x = head.decode[0](fine + head.detail.coarser(finer) + from_coarse)
    expected = head.predict(up(x, (12, 16)) + finer)
    assert_close(head([fine, coarse], images)["foreground_logits"], expected)


@pytest.mark.parametrize("progress", [0, 0.3, 1])
def test_loss_is_equations_15_and_16(progress):
    logits, truth = torch.randn(1, 1, 5, 6), torch.rand(5, 6) > 0.5
    losses = stanet_loss({"foreground_logits": logits}, [Target(None, None, truth)], progress)
    p = logits.sigmoid()
    assert_close(losses["loss_bce"], -torch.where(truth, p, 1 - p).log().mean())
    assert_close(
        losses["loss_ual"], math.sin(math.pi * progress / 2) ** 2 * (4 * p * (1 - p)).mean()
    )


def test_size_of_the_full_network():
    assert sum(p.numel() for p in stanet().parameters()) == pytest.approx(36.2e6, rel=0.005)


def test_every_parameter_gets_a_gradient_and_the_fast_form_agrees():
    network = stanet(
        "MODEL.TRUNK.NAME", "test_resnet", "MODEL.TRUNK.FROZEN_STEM", False, "MODEL.VIEWS.WIDTH", 16
    )
    images = torch.randn(2, 3, 96, 192)
    randomise(network)(images)["foreground_logits"].square().mean().backward()
    assert [
        name for name, p in network.named_parameters() if p.grad is None or not p.grad.any()
    ] == []
    expected = plain_form(copy.deepcopy(network)).eval()(images)
    assert expected["foreground_logits"].shape == (2, 1, 64, 128)
    assert_close(fast_form(network)(images), expected, atol=1e-3, rtol=1e-3)
