"""The recipes' optimizers and learning-rate schedules."""

from collections import defaultdict
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.solver import LRMultiplier, WarmupParamScheduler
from fvcore.common import param_scheduler
from torch import nn

from ..modeling.build import check_choice

_NO_DECAY_MODULES = (nn.Embedding, nn.LayerNorm, nn.GroupNorm, nn.BatchNorm2d)
_NO_DECAY_NAMES = ("_embedding", "relative_position_bias_table", "pos_embed")


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    solver = cfg.SOLVER
    check_choice("SOLVER.OPTIMIZER", solver.OPTIMIZER, ["adamw", "sgd", "muon"])
    grouped = defaultdict(list)
    for path, module in model.named_modules():
        for name, parameter in module.named_parameters(recurse=False):
            if parameter.requires_grad:
                exempt = isinstance(module, _NO_DECAY_MODULES) or name.endswith(_NO_DECAY_NAMES)
                # The fusions live in the backbone too, but learn at the full rate.
                in_trunk = path.startswith("backbone.trunk")
                grouped[in_trunk, exempt].append(parameter)
    groups: list[dict[str, Any]] = [
        {
            "params": parameters,
            "lr": solver.BASE_LR * (solver.TRUNK_LR_FACTOR if in_trunk else 1),
            "weight_decay": solver.WEIGHT_DECAY_NORM if exempt else solver.WEIGHT_DECAY,
            "use_fallback": exempt,  # Muon leaves these to AdamW.
        }
        for (in_trunk, exempt), parameters in grouped.items()
    ]
    if solver.OPTIMIZER == "sgd":
        return torch.optim.SGD(groups, solver.BASE_LR, solver.MOMENTUM)
    if solver.OPTIMIZER == "muon":
        from timm.optim import Muon

        return Muon(groups, solver.BASE_LR, nesterov=True, normalize_spatial=False)
    return torch.optim.AdamW(groups, solver.BASE_LR, fused=True)


class _Triangle(param_scheduler.ParamScheduler):
    """ZoomNet's: up for the first half of the steps, down for the second."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def __call__(self, where: float) -> float:
        return max(0.0, 1 - abs(2 * (where + 1 / self.steps) - 1))


def build_schedule(cfg: CfgNode, optimizer: torch.optim.Optimizer, start: int = 0) -> Any:
    """The rate is a function of the config and the step, so resuming needs no saved state."""
    solver, steps = cfg.SOLVER, cfg.SOLVER.MAX_ITER
    milestones = [step for step in solver.STEPS if step < steps]
    shapes = {
        "WarmupMultiStepLR": lambda: param_scheduler.MultiStepParamScheduler(
            [solver.GAMMA**drops for drops in range(len(milestones) + 1)],
            milestones=[*milestones, steps],
        ),
        "WarmupCosineLR": lambda: param_scheduler.CosineParamScheduler(1, 0),
        "Triangle": lambda: _Triangle(steps),
    }
    check_choice("SOLVER.LR_SCHEDULER_NAME", solver.LR_SCHEDULER_NAME, list(shapes))
    shape = shapes[solver.LR_SCHEDULER_NAME]()
    if solver.WARMUP_ITERS:
        share = min(solver.WARMUP_ITERS / steps, 0.5)
        shape = WarmupParamScheduler(shape, solver.WARMUP_FACTOR, share, solver.WARMUP_METHOD)
    for group in optimizer.param_groups:
        group.setdefault("initial_lr", group["lr"])
    return LRMultiplier(optimizer, shape, steps, last_iter=min(start, steps) - 1)


def follow_batch_size(cfg: CfgNode, batch: int) -> None:
    """Change the batch, keeping the number of photos seen.

    The rate follows linearly for SGD, and as the square root for the adaptive optimizers.
    """
    solver = cfg.SOLVER
    ratio = batch / solver.IMS_PER_BATCH
    solver.IMS_PER_BATCH = batch
    solver.BASE_LR *= ratio if solver.OPTIMIZER == "sgd" else ratio**0.5
    solver.MAX_ITER = max(1, round(solver.MAX_ITER / ratio))
    solver.WARMUP_ITERS = round(solver.WARMUP_ITERS / ratio)
    solver.STEPS = tuple(round(step / ratio) for step in solver.STEPS)
    cfg.TEST.EVAL_PERIOD = round(cfg.TEST.EVAL_PERIOD / ratio)
