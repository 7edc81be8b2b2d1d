"""Rates, decay and schedules."""

import pytest
import torch
from detectron2.modeling import build_model
from engine.runs import SMALL_VIT
from support import TINY

from mask2camouflage import model_zoo
from mask2camouflage.config import detectron2_config
from mask2camouflage.engine.optimizer import (
    build_optimizer,
    build_schedule,
    fast_forward,
    follow_batch_size,
)


def groups_by_name(cfg):
    model = build_model(cfg)
    groups = {
        p: group for group in build_optimizer(cfg, model).param_groups for p in group["params"]
    }
    return {name: groups[p] for name, p in model.named_parameters() if p.requires_grad}


def test_adapters_learn_by_adamw_and_the_head_by_muon():
    groups = groups_by_name(detectron2_config(model_zoo.get_config_file("dinov2_small"), SMALL_VIT))
    keys = ("lr", "weight_decay", "use_fallback", "nesterov")
    expected = {
        "backbone.trunk.net.blocks.0.attn.qkv.adapter_up": [3e-4, 0.05, True, False],
        "head.pixel_decoder.embed.weight": [2e-3, 0.05, False, True],
        "head.pixel_decoder.embed.bias": [2e-3, 0, False, True],
        "head.query_decoder.query_content.weight": [2e-3, 0, True, True],
    }
    for name, values in expected.items():
        assert [groups[name][key] for key in keys] == pytest.approx(values)


def test_a_stock_backbone_is_all_trunk_and_biases_have_their_own_keys():
    options = ["MODEL.BACKBONE.NAME", "build_resnet_backbone", "MODEL.RESNETS.DEPTH", 18]
    options += ["MODEL.RESNETS.RES2_OUT_CHANNELS", 64, "SOLVER.TRUNK_LR_FACTOR", 0.5]
    options += ["MODEL.RESNETS.OUT_FEATURES", ["res2", "res3", "res4", "res5"]]
    options += ["SOLVER.BIAS_LR_FACTOR", 2.0, "SOLVER.WEIGHT_DECAY_BIAS", 0.3]
    groups = groups_by_name(detectron2_config(TINY, options))
    assert groups["backbone.res4.0.conv1.weight"]["lr"] == 0.0015
    bias = groups["head.query_decoder.classifier.bias"]
    assert (bias["lr"], bias["weight_decay"]) == (0.006, 0.3)


def test_the_recipes_rates_and_decay():
    cfg = model_zoo.get_config("swin_tiny")
    cfg.MODEL.TRUNK.PRETRAINED, cfg.MODEL.DEVICE = False, "cpu"
    model = build_model(cfg)
    groups = {
        id(p): (g["lr"], g["weight_decay"])
        for g in build_optimizer(cfg, model).param_groups
        for p in g["params"]
    }
    expected = {
        "backbone.trunk.net.layers_0.blocks.0.attn.qkv.weight": (1e-5, 0.05),
        "backbone.trunk.net.layers_0.blocks.0.attn.relative_position_bias_table": (1e-5, 0),
        "backbone.fusions.0.gate.weight": (1e-4, 0.05),
        "head.query_decoder.query_content.weight": (1e-4, 0),
        "head.query_decoder.level_embedding": (1e-4, 0),
        "head.pixel_decoder.lateral.1.weight": (1e-4, 0),
    }
    for name, values in expected.items():
        assert groups[id(model.get_parameter(name))] == pytest.approx(values)


def rate_at(cfg, step):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], cfg.SOLVER.BASE_LR)
    schedule = build_schedule(cfg, optimizer)
    schedule.last_epoch = step - 1
    fast_forward(schedule, step)
    return schedule.get_last_lr()[0]


def test_schedules_and_following_a_smaller_batch():
    cfg = model_zoo.get_config("R50")
    assert [rate_at(cfg, step) for step in (0, 69_999, 70_000, 90_000)] == pytest.approx(
        [1e-4, 1e-4, 1e-5, 1e-6]
    )
    follow_batch_size(cfg, 1)
    assert cfg.SOLVER.MAX_ITER == 400_000
    assert [rate_at(cfg, step) for step in (279_999, 280_000)] == pytest.approx([5e-5, 5e-6])
    cfg = model_zoo.get_config("stanet/R50")
    assert [rate_at(cfg, step) for step in (0, 6719, 13_439)] == pytest.approx(
        [0.1 / 13_440, 0.05, 0], abs=1e-9
    )
