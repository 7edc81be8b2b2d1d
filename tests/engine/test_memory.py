"""A step that runs out of memory is redone with less, as if it had been set so from the start."""

import pytest
import torch
from engine.runs import QUICK, final, free_port, line, make_trainer
from support import run_python
from torch.testing import assert_close

from mask2camouflage import InputError
from mask2camouflage.engine import memory, step
from mask2camouflage.meta_arch import models

OPTIONS = [*QUICK, "SOLVER.IMS_PER_BATCH", 4, "MODEL.MASK2CAMOUFLAGE.ENCODER_DROPOUT", 0.1]


@pytest.fixture
def like_a_gpu(monkeypatch):
    for module in (memory, models):
        monkeypatch.setattr(module, "reports_full_memory", lambda _: True)


def limit_memory(model, fits):
    """It runs out late in the backward pass, with statistics and most gradients changed."""

    def check(_, inputs, output):
        def on_the_way_back(gradient):
            if not fits(len(gradient), model.recomputed):
                raise torch.OutOfMemoryError

        output.register_hook(on_the_way_back)

    model.backbone.fusions[0].register_forward_hook(check)


@pytest.mark.parametrize(
    ("given", "photos", "scope"),
    [("auto", 4, "none"), ("auto", 4, "layers"), ("auto", 1, "all"), ("none", 2, "none")],
)
def test_only_as_much_is_given_up_as_it_takes(given, photos, scope, like_a_gpu, scenes, tmp_path):
    order = ["none", "layers", "all"].index
    tight = make_trainer(scenes, tmp_path / "a", *OPTIONS, "SOLVER.ACTIVATION_CHECKPOINTING", given)
    limit_memory(tight.model, lambda count, now: count <= photos and order(now) >= order(scope))
    tight.train()
    assert (tight._trainer.memory.pass_size(4), tight.model.recomputed) == (photos, scope)
    chosen = ["SOLVER.PHOTOS_PER_PASS", photos, "SOLVER.ACTIVATION_CHECKPOINTING", scope]
    make_trainer(scenes, tmp_path / "b", *OPTIONS, *chosen).train()
    assert_close(final(tmp_path / "a").tensors, final(tmp_path / "b").tensors, atol=0, rtol=0)


def test_where_nothing_fits_the_error_says_what_to_do(like_a_gpu, scenes, tmp_path):
    trainer = make_trainer(scenes, tmp_path, *QUICK)
    limit_memory(trainer.model, lambda *_: False)
    with pytest.raises(InputError, match=r"INPUT\.TRAIN_SIZE"):
        trainer.train()


def test_with_synchronised_norms_a_process_fails_rather_than_leave_others_waiting(
    like_a_gpu, scenes, tmp_path, monkeypatch
):
    trainer = make_trainer(scenes, tmp_path, *OPTIONS)
    trainer.model.shared_norm = torch.nn.SyncBatchNorm(1)
    limit_memory(trainer.model, lambda count, _: count == 1)
    with monkeypatch.context() as patch:
        patch.setattr(step.comm, "get_world_size", lambda: 2)
        one_of_two = step.AccumulatingTrainer(trainer.cfg, trainer.model, trainer.optimizer)
    with pytest.raises(torch.OutOfMemoryError):
        one_of_two.accumulate_gradients(next(trainer.data_loader))


def test_a_cpu_saves_memory_from_the_start(scenes, tmp_path):
    limit = ["SOLVER.PHOTOS_PER_CPU_PASS", 2]
    trainer = make_trainer(scenes, tmp_path, *limit)
    assert (trainer._trainer.memory.pass_size(4), trainer.model.recomputed) == (2, "layers")
    trainer = make_trainer(scenes, tmp_path, *limit, "SOLVER.PHOTOS_PER_PASS", 3)
    assert trainer._trainer.memory.pass_size(4) == 3


ONE_RUNS_OUT = """
import os, sys, torch
from mask2camouflage.engine.command import main
from mask2camouflage.engine.trainer import Trainer

def tight(cfg, build=Trainer.build_model):
    def refuse(gradient):
        if len(gradient) > 1 and os.environ["RANK"] == "1":
            raise torch.OutOfMemoryError
    model = build(cfg)
    model.backbone.fusions[0].register_forward_hook(lambda *x: x[2].register_hook(refuse) and None)
    return model

Trainer.build_model = staticmethod(tight)
os.environ.update(LOCAL_WORLD_SIZE="2", WORLD_SIZE="2")
child = os.fork()
os.environ["RANK"] = os.environ["LOCAL_RANK"] = "0" if child else "1"
main(sys.argv[1:])
"""


def test_when_one_process_runs_out_all_go_on(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", str(free_port()))
    options = [*OPTIONS, "MODEL.TRUNK.FROZEN_NORMS", True, "SOLVER.OPTIMIZER", "sgd"]
    options += ["MODEL.MASK2CAMOUFLAGE.ENCODER_DROPOUT", 0.0]
    run_python("-c", ONE_RUNS_OUT, *line(scenes, tmp_path / "two", *options))
    assert "PHOTOS_PER_PASS is 1" in (tmp_path / "two" / "log.txt").read_text()
    make_trainer(scenes, tmp_path / "one", *options, "SOLVER.PHOTOS_PER_PASS", 1).train()
    momenta = (final(tmp_path / name).extras["optimizer"]["state"] for name in ("two", "one"))
    assert_close(*momenta, atol=1e-4, rtol=1e-3)
