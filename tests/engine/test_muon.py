import copy

import pytest
import torch
from engine.runs import QUICK, final, make_trainer, rewind
from timm.optim import Muon
from torch.testing import assert_close

from mask2camouflage.engine.muon import BatchedMuon

SHAPES = [(8, 36), (8, 4, 3, 3), (8, 36), (36, 8), (16, 16, 1, 1), (8,), (1, 8), (8, 36)]


def optimizer_of(kind, start, nesterov):
    parameters = [x.clone().requires_grad_() for x in start]
    groups = [{"params": parameters[:-1]}, {"params": parameters[-1:], "use_fallback": True}]
    return parameters, kind(groups, 0.02, 0.1, nesterov=nesterov)


@pytest.mark.parametrize("nesterov", [False, True])
def test_it_takes_timms_steps_and_goes_on_from_its_state(nesterov):
    start = [torch.randn(shape) for shape in SHAPES]
    start[1] = start[1].contiguous(memory_format=torch.channels_last)
    runs = [optimizer_of(kind, start, nesterov) for kind in (Muon, BatchedMuon)]
    for step in range(4):
        gradients = [torch.randn(shape) for shape in SHAPES]
        for parameters, optimizer in runs:
            for number, (parameter, gradient) in enumerate(zip(parameters, gradients, strict=True)):
                parameter.grad = None if number == step else gradient.clone()
            optimizer.step()
        (theirs, timms), (ours, batched) = runs
        assert_close(ours, theirs, atol=3e-4, rtol=0)  # A step moves a weight by about 4e-3.
        assert_close(batched.state_dict()["state"], timms.state_dict()["state"])
        batched.load_state_dict(copy.deepcopy(timms.state_dict()))


def test_resuming_is_exact(scenes, tmp_path):
    options = [*QUICK, "SOLVER.OPTIMIZER", "muon", "SOLVER.CHECKPOINT_PERIOD", 1]
    make_trainer(scenes, tmp_path, *options).train()
    unbroken = final(tmp_path).tensors
    rewind(tmp_path, 1)
    make_trainer(scenes, tmp_path, *options, resume=True).train()
    assert_close(final(tmp_path).tensors, unbroken, atol=0, rtol=0)
