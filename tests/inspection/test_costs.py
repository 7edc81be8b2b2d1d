"""Parameters and multiply-adds, against counts by hand and the papers' figures."""

import pytest
import torch
import torch.nn.functional as F
from support import TINY
from torch import nn

from mask2camouflage.inspection.costs import count_costs, part_of, unused_in_the_authors_code
from mask2camouflage.inspection.counting import counting
from mask2camouflage.inspection.subject import Subject
from mask2camouflage.modeling.mask2camouflage.pixel_decoder import DeformableAttention
from mask2camouflage.ops.dense import linear


def counted(function, *shapes):
    inputs = [torch.rand(shape) for shape in shapes]
    with counting() as count:
        function(*inputs)
    assert not count.missed
    return count.multiply_adds


def costs_of(model, side, *options):
    subject = Subject.named(model, None, options)
    return subject.cfg, count_costs(subject.untrained(), torch.randn(1, 3, side, side))


@pytest.mark.parametrize("rows", [3, 300])
def test_a_linear_layer_on_either_library(rows):
    assert counted(linear, (rows, 16), (24, 16)) == rows * 16 * 24


def test_attention_in_torchs_fused_forms():
    shapes = (1, 2, 10, 8), (1, 2, 50, 8), (1, 2, 50, 8)
    assert counted(F.scaled_dot_product_attention, *shapes) == 2 * 2 * 10 * 50 * 8
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    assert counted(layer, (1, 10, 16)) == 10 * (4 * 16 * 16 + 2 * 10 * 16 + 2 * 16 * 32)


def test_deformable_sampling_reads_four_corners_a_point():
    network = Subject.named(TINY, None).untrained().requires_grad_(False)
    (layer,) = (x for x in network.modules() if isinstance(x, DeformableAttention))
    marks = []
    with counting() as count:
        layer.register_forward_pre_hook(lambda *_: marks.append(count.multiply_adds))
        layer.register_forward_hook(lambda *_: marks.append(count.multiply_adds))
        network(torch.randn(1, 3, 64, 64))
    tokens, width, heads, points = 8 * 8 + 4 * 4 + 2 * 2, 32, 2, 3 * 4
    projections = width * (2 * width + 3 * heads * points)
    assert marks[1] - marks[0] == tokens * (projections + 4 * points * width)


def test_an_operator_with_no_formula_is_named():
    with counting() as count:
        torch.conv_tbc(torch.rand(5, 1, 2), torch.rand(3, 2, 2), torch.rand(2))
    assert count.missed == {"conv_tbc"}


def test_the_default_trunk_by_hand():
    _, costs = costs_of("dinov2_small", 168, "INPUT.SQUARE_SIZE", 168)
    width, blocks = 384, 12
    by_hand = sum(
        patches * 14 * 14 * 3 * width
        + blocks * (patches + 1) * (12 * width**2 + 2 * (patches + 1) * width)
        for patches in (12 * 12, 6 * 6)
    )
    assert costs.multiply_adds["trunk"] == by_hand and not costs.missed


def test_r50_has_the_papers_parameters_and_the_authors_work():
    cfg, costs = costs_of("R50", 64)
    assert costs.parameters.total() + unused_in_the_authors_code(cfg) == 65_544_106
    assert costs.parts == ["trunk", "fusion", "pixel decoder", "query decoder"] and not costs.missed
    scale = 416 * 576 / 64**2 / 1e9  # The authors' code was counted at that size.
    for part, theirs in {"trunk": 69, "fusion": 145}.items():
        assert costs.multiply_adds[part] * scale == pytest.approx(theirs, rel=0.01)
    assert costs.multiply_adds["pixel decoder"] * scale == pytest.approx(34, rel=0.03)
    assert unused_in_the_authors_code(Subject.named("R50_paper", None).cfg) == 0


def test_stanet_has_the_costs_that_its_design_was_counted_at():
    _, costs = costs_of("stanet/R50", 96)  # The 1.5x view of 64 pixels.
    for counts in (costs.parameters, costs.multiply_adds):
        counts["decoder"] += counts.pop("head")
    at_512 = {"trunk": (23.5, 74.7), "transitions": (5.1, 26.8), "decoder": (1.8, 36.2)}
    for part, (millions, billions) in at_512.items():
        assert costs.parameters[part] / 1e6 == pytest.approx(millions, abs=0.05)
        assert costs.multiply_adds[part] * 64 / 1e9 == pytest.approx(billions, rel=0.01)
    assert round(costs.parameters.total() / 1e6, 1) == 36.2


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("backbone.fusions.3.transition.0.weight", "transitions"),
        ("backbone.fusions.3.transitions", "fusion"),
        ("backbone.trunk_2.weight", "backbone"),
        ("head.mine.weight", "head"),
        ("header", "other"),
        ("", "other"),
    ],
)
def test_users_parts_count_under_what_holds_them(name, part):
    assert part_of(name) == part
