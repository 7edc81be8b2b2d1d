"""What a user of Detectron2's DefaultTrainer may expect of ours."""

import pytest
import torch
from detectron2.data import (
    DatasetCatalog,
    build_detection_train_loader,
    get_detection_dataset_dicts,
)
from detectron2.engine import DefaultTrainer, HookBase, hooks
from detectron2.evaluation import DatasetEvaluator
from engine.runs import QUICK, final, make_config, rewind
from support import snapshot
from torch.testing import assert_close

from mask2camouflage import InputError, Predictor
from mask2camouflage.data.synthetic import write_scenes
from mask2camouflage.engine.trainer import Trainer
from mask2camouflage.io.weights import read_weights

FOUR_STEPS = [*QUICK, "SOLVER.MAX_ITER", 4, "SOLVER.CHECKPOINT_PERIOD", 2]


class Photos(DatasetEvaluator):
    def reset(self):
        self.count = 0

    def process(self, inputs, outputs):
        self.count += len(outputs)

    def evaluate(self):
        return {"photos": {"count": self.count}}


class Steps(HookBase):
    count = 0

    def before_step(self):
        self.count += 1

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


class Mine(Trainer):
    """Each override leaves a mark on what the run does."""

    @classmethod
    def build_model(cls, cfg):
        model = super().build_model(cfg)
        model.head.query_decoder.classifier.requires_grad_(False).bias.data.fill_(0.25)
        return model

    @classmethod
    def build_optimizer(cls, cfg, model):
        return torch.optim.RMSprop([p for p in model.parameters() if p.requires_grad], 0.008)

    @classmethod
    def build_lr_scheduler(cls, cfg, optimizer):
        return torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    @classmethod
    def build_train_loader(cls, cfg):
        return (batch[:1] for batch in super().build_train_loader(cfg))

    @classmethod
    def build_test_loader(cls, cfg, dataset_name):
        return list(super().build_test_loader(cfg, dataset_name))[:3]

    @classmethod
    def build_evaluator(cls, cfg, dataset_name):
        return Photos()

    def build_hooks(self):
        self.steps = Steps()
        return [*super().build_hooks(), self.steps]

    def build_writers(self):
        return []


def test_every_override_is_used_and_resuming_stays_exact(scenes, tmp_path):
    cfg = make_config(scenes, tmp_path, *FOUR_STEPS, "DATASETS.TEST", [str(scenes)])
    cfg.merge_from_list(["SOLVER.BASE_LR", 1e-4, "SOLVER.WARMUP_ITERS", 0])
    cfg.freeze()
    trainer = Mine(cfg)
    assert trainer.train() == {str(scenes): {"photos": {"count": 3}}}
    unbroken = final(tmp_path)
    assert (unbroken.tensors["head.query_decoder.classifier.bias"] == 0.25).all()
    assert "square_avg" in unbroken.extras["optimizer"]["state"][0]
    assert trainer.optimizer.param_groups[0]["lr"] == 0.008 / 16
    assert len(trainer.last_batch) == 1 and not (tmp_path / "metrics.json").exists()

    rewind(tmp_path, 2)
    trainer = Mine(cfg)
    trainer.resume_or_load(resume=True)
    assert trainer.start_iter == 2
    trainer.train()
    assert_close(final(tmp_path).tensors, unbroken.tensors, atol=0, rtol=0)
    assert trainer.steps.count == 4


def test_without_resuming_a_used_folder_is_refused_and_weights_still_load(overfitted, scenes):
    folder, scores = overfitted
    before = {path: x for path, x in snapshot(folder).items() if "events" not in path.name}
    cfg = make_config(scenes, folder, "MODEL.WEIGHTS", str(folder / "model_final.pth"))
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=False)
    with pytest.raises(InputError, match="--resume"):
        trainer.train()
    assert snapshot(folder).items() >= before.items()
    cfg.DATASETS.TEST, cfg.OUTPUT_DIR = (str(scenes),), str(folder.parent / "elsewhere")
    assert Trainer.test(cfg, trainer.model)["segm"]["AP"] == pytest.approx(scores["segm"]["AP"])
    assert Trainer.test(cfg, trainer.model, [Photos()]) == {"photos": {"count": 4}}
    assert trainer.model.training


def test_a_stock_loader_never_gets_held_out_photos(tmp_path):
    class Stock(Trainer):
        @classmethod
        def build_train_loader(cls, cfg):
            return get_detection_dataset_dicts(cfg.DATASETS.TRAIN)

    write_scenes(tmp_path / "data", 12, size=32)
    trainer = Stock(make_config(tmp_path / "data", tmp_path, "DATASETS.HOLDOUT", 0.3))
    loaded, aside = (
        {record["file_name"] for record in records}
        for records in (trainer.data_loader, DatasetCatalog.get("holdout"))
    )
    assert aside and len(loaded) + len(aside) == len(loaded | aside) == 12


def test_detectron2s_own_loader_optimizer_and_hooks_serve(scenes, tmp_path):
    class Stock(Trainer):
        build_train_loader = staticmethod(build_detection_train_loader)
        build_optimizer = DefaultTrainer.build_optimizer
        build_lr_scheduler = DefaultTrainer.build_lr_scheduler
        build_hooks = DefaultTrainer.build_hooks

    options = ["INPUT.MIN_SIZE_TRAIN", "(32,)", "SOLVER.CLIP_GRADIENTS.ENABLED", True]
    trainer = Stock(
        make_config(scenes, tmp_path, *options, "SOLVER.CLIP_GRADIENTS.CLIP_VALUE", 1e-4)
    )
    seen = []
    trainer.register_hooks([hooks.CallbackHook(after_step=lambda own: seen.append(own.iter))])
    trainer.train()
    assert seen == [0, 1] and trainer.last_batch[0]["image"].shape == (3, 32, 32)
    assert trainer.model.head.query_decoder.classifier.bias.grad.max() == pytest.approx(1e-4)
    Predictor(tmp_path / "model_final.safetensors")
    trainer.checkpointer.save("mine", note=7)
    assert read_weights(tmp_path / "mine.pth").extras["note"] == 7
    assert trainer.checkpointer.load(str(tmp_path / "mine.pth"))["iteration"] == 1
