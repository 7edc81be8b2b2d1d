"""The recipes' optimizers and learning-rate schedules."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.solver import LRMultiplier, WarmupParamScheduler
from detectron2.solver.build import maybe_add_gradient_clipping
from fvcore.common import param_scheduler
from torch import nn

from ..errors import InputError, check_choice
from .muon import BatchedMuon

_NO_DECAY_MODULES = (nn.Embedding, nn.LayerNorm, nn.GroupNorm, nn.BatchNorm2d, nn.SyncBatchNorm)
_NO_DECAY_NAMES = ("_embedding", "relative_position_bias_table", "pos_embed", "class_reader.weight")
# Muon's usual momentum and Nesterov's step, where the config leaves both keys at SGD's defaults.
_STOCK_MOMENTUM, _MUON_MOMENTUM = (0.9, False), (0.95, True)
_ADAM_SECOND_MOMENT = 0.999  # Torch's default.


def _learning(model: nn.Module) -> Iterator[tuple[str, nn.Parameter, bool]]:
    """Each learning parameter's name, itself, and whether it is a norm's or an embedding."""
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            module = model.get_submodule(name.rpartition(".")[0])
            exempt = isinstance(module, _NO_DECAY_MODULES) or name.endswith(_NO_DECAY_NAMES)
            yield name, parameter, exempt


def _parameter_groups(cfg: CfgNode, model: nn.Module) -> list[dict[str, Any]]:
    solver = cfg.SOLVER
    # Our backbone's fusions learn at the full rate. A stock backbone is all trunk.
    trunk = "backbone.trunk." if hasattr(getattr(model, "backbone", None), "trunk") else "backbone."
    grouped = defaultdict(list)
    for name, parameter, exempt in _learning(model):
        rate = solver.BASE_LR * (solver.TRUNK_LR_FACTOR if name.startswith(trunk) else 1)
        decay = solver.WEIGHT_DECAY_NORM if exempt else solver.WEIGHT_DECAY
        if name.endswith((".bias", "_bias")):
            rate *= solver.BIAS_LR_FACTOR
            decay = decay if solver.WEIGHT_DECAY_BIAS is None else solver.WEIGHT_DECAY_BIAS
        grouped[rate, decay, exempt, ".adapter_" in name].append(parameter)
    groups = []
    for (rate, decay, exempt, adapter), parameters in grouped.items():
        groups.append({"params": parameters, "lr": rate, "weight_decay": decay})
        if solver.OPTIMIZER == "muon":
            groups[-1]["use_fallback"] = exempt or adapter  # Leaves them to AdamW.
            if adapter:
                groups[-1] |= {"nesterov": False, "betas": (0.9, _ADAM_SECOND_MOMENT)}
    return groups


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    solver = cfg.SOLVER
    check_choice("SOLVER.OPTIMIZER", solver.OPTIMIZER, ["adamw", "sgd", "muon"])
    if solver.CLIP_GRADIENTS.ENABLED:
        kind = solver.CLIP_GRADIENTS.CLIP_TYPE
        check_choice("SOLVER.CLIP_GRADIENTS.CLIP_TYPE", kind, ["value", "norm"])
    momentum, nesterov = solver.MOMENTUM, solver.NESTEROV
    betas = momentum, _ADAM_SECOND_MOMENT
    optimizer: type[torch.optim.Optimizer]
    options: dict[str, Any]
    if solver.OPTIMIZER == "sgd":
        optimizer, options = torch.optim.SGD, {"momentum": momentum, "nesterov": nesterov}
    elif solver.OPTIMIZER == "muon":
        if (momentum, nesterov) == _STOCK_MOMENTUM:
            momentum, nesterov = _MUON_MOMENTUM
        optimizer = BatchedMuon
        options = {"momentum": momentum, "nesterov": nesterov, "normalize_spatial": False}
    elif nesterov:
        optimizer, options = torch.optim.NAdam, {"betas": betas, "decoupled_weight_decay": True}
    else:
        optimizer, options = torch.optim.AdamW, {"betas": betas, "fused": True}
    clipped = maybe_add_gradient_clipping(cfg, optimizer)
    return clipped(_parameter_groups(cfg, model), solver.BASE_LR, **options)


def parameter_names(model: nn.Module, optimizer: torch.optim.Optimizer) -> list[str]:
    """In the order in which the optimizer's state numbers them."""
    names = {parameter: name for name, parameter in model.named_parameters()}
    parameters = (parameter for group in optimizer.param_groups for parameter in group["params"])
    return [names.get(parameter, f"#{n}") for n, parameter in enumerate(parameters)]


def _first_release_names(model: nn.Module) -> list[str]:
    """`parameter_names` for a checkpoint of release 0.1, which did not list them."""
    grouped = defaultdict(list)
    for name, _, exempt in _learning(model):
        grouped[name.startswith("backbone.trunk"), exempt].append(name)
    return [name for names in grouped.values() for name in names]


def restore_moments(
    model: nn.Module, optimizer: torch.optim.Optimizer, checkpoint: Mapping[str, Any]
) -> None:
    """The moments are the checkpoint's. Rates, decay and groups stay the config's."""
    saved, names = checkpoint["optimizer"], parameter_names(model, optimizer)
    saved_names = checkpoint.get("parameter_names") or _first_release_names(model)
    count = sum(len(group["params"]) for group in saved["param_groups"])
    if sorted(saved_names) != sorted(names) or count != len(names):
        raise InputError("trained other parts of the network than this config does")
    places = {name: place for place, name in enumerate(names)}
    state = {places[saved_names[number]]: moments for number, moments in saved["state"].items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


class _Triangle(param_scheduler.ParamScheduler):
    """ZoomNet's: up for the first half of the steps, down for the second."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def __call__(self, where: float) -> float:
        return max(0.0, 1 - abs(2 * (where + 1 / self.steps) - 1))


def _multi_step(cfg: CfgNode) -> param_scheduler.ParamScheduler:
    steps = cfg.SOLVER.MAX_ITER
    milestones = [step for step in cfg.SOLVER.STEPS if step < steps]
    factors = [cfg.SOLVER.GAMMA**drops for drops in range(len(milestones) + 1)]
    return param_scheduler.MultiStepParamScheduler(factors, milestones=[*milestones, steps])


def build_schedule(cfg: CfgNode, optimizer: torch.optim.Optimizer) -> Any:
    """The rate is a function of the config and the step, so resuming needs no saved state."""
    solver, steps = cfg.SOLVER, cfg.SOLVER.MAX_ITER
    shapes = {
        "WarmupMultiStepLR": lambda: _multi_step(cfg),
        "WarmupCosineLR": lambda: param_scheduler.CosineParamScheduler(1, 0),
        "Triangle": lambda: _Triangle(steps),
    }
    check_choice("SOLVER.LR_SCHEDULER_NAME", solver.LR_SCHEDULER_NAME, list(shapes))
    shape = shapes[solver.LR_SCHEDULER_NAME]()
    if solver.WARMUP_ITERS:
        check_choice("SOLVER.WARMUP_METHOD", solver.WARMUP_METHOD, ["linear", "constant"])
        share = min(solver.WARMUP_ITERS / steps, 0.5)
        shape = WarmupParamScheduler(shape, solver.WARMUP_FACTOR, share, solver.WARMUP_METHOD)
    return LRMultiplier(optimizer, shape, steps)


def fast_forward(scheduler: Any, step: int) -> None:
    """Bring any torch scheduler to `step`, under today's config rather than a checkpoint's."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
        for _ in range(getattr(scheduler, "last_epoch", step), step):
            scheduler.step()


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
    if solver.LR_SCHEDULER_NAME == "WarmupMultiStepLR":
        solver.STEPS = tuple(round(step / ratio) for step in solver.STEPS)
    cfg.TEST.EVAL_PERIOD = round(cfg.TEST.EVAL_PERIOD / ratio)
