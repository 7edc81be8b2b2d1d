"""What a step asks of a device, seen on meta tensors."""

from contextlib import nullcontext

import pytest
import torch
from detectron2.modeling import build_model
from engine.runs import DINOV2, QUICK, SMALL_VIT, first_losses, make_config
from support import TINY, randomise
from torch.testing import assert_close

from mask2camouflage.engine.step import AccumulatingTrainer
from mask2camouflage.engine.trainer import Trainer
from mask2camouflage.modeling.adapters import learning_adapters
from mask2camouflage.ops.round_trips import RoundTrips, aten


class Waits(RoundTrips):
    """Gives zeros for a download, and tells the trips that block from those that do not."""

    downloads = unblocking = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is aten._to_copy.default and "device" in kwargs:
            if args[0].is_meta and kwargs["device"].type == "cpu":
                self.downloads += 1
                return torch.zeros(args[0].shape, dtype=args[0].dtype)
            self.unblocking += args[0].is_cpu and kwargs.get("non_blocking", False)
        return super().__torch_dispatch__(operator, types, args, kwargs)


@pytest.mark.parametrize(
    ("config", "options"), [(TINY, QUICK), (DINOV2, SMALL_VIT)], ids=["R50", "dinov2"]
)
def test_a_pass_waits_only_for_the_matcher_and_a_photo_costs_few_launches(
    config, options, scenes, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # Meta has none.
    trainer = Trainer(make_config(scenes, tmp_path, *options, config=config))
    record = next(iter(Trainer.build_train_loader(trainer.cfg)))[0]
    del record["seed"]  # Nor has it generators.
    step = AccumulatingTrainer(trainer.cfg, build_model(trainer.cfg).to("meta"), trainer.optimizer)
    launches = []
    for photos in (2, 6):
        step.model.zero_grad()
        with Waits() as watch:
            step.accumulate_gradients([record] * photos)
        assert watch.downloads == 1 and watch.trips.total() == watch.unblocking > 0
        launches.append(watch.launches.total())
    # Three uploads, and three draws of points.
    assert launches[1] - launches[0] <= 4 * (3 + 3)


def test_a_gpus_merged_adapters_learn_what_a_cpus_do(scenes, tmp_path):
    options = [*SMALL_VIT, "SOLVER.IMS_PER_BATCH", 4, "SOLVER.PHOTOS_PER_PASS", 2]
    results = []
    for merged in (False, True):
        trainer = Trainer(make_config(scenes, tmp_path, *options, config=DINOV2))
        trunk = randomise(trainer.model.backbone.trunk)
        trainer._trainer._adapters = learning_adapters(trunk) * merged
        losses = first_losses(trainer)
        results.append((losses, [p.grad for p in trunk.parameters() if p.requires_grad]))
    assert_close(*results, atol=1e-3, rtol=1e-3)
    assert not all(map(torch.equal, results[0][1], results[1][1]))
