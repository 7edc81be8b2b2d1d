"""Each key of Detectron2's takes effect, or is refused by name."""

import pytest
from detectron2.config import get_cfg
from engine.runs import QUICK, final, line, make_config, make_trainer
from support import TINY, train_net

from mask2camouflage import InputError
from mask2camouflage.engine.settings import changed, flattened
from mask2camouflage.engine.trainer import Trainer
from mask2camouflage.engine.unread_keys import KeyWatch

BASE = [*QUICK, "SOLVER.LR_SCHEDULER_NAME", "WarmupMultiStepLR", "SOLVER.WARMUP_ITERS", 1]
BASE += ["SOLVER.STEPS", [1], "SOLVER.MAX_ITER", 3]
CLIP = ["SOLVER.CLIP_GRADIENTS.ENABLED", True, "SOLVER.CLIP_GRADIENTS.CLIP_VALUE", 1e-9]

# For each key that a plain run reads, options under which it gives other weights.
CHANGES_WEIGHTS = {
    "DATALOADER.SAMPLER_TRAIN": ["RepeatFactorTrainingSampler", "DATALOADER.REPEAT_THRESHOLD", 4.0],
    "INPUT.CROP.ENABLED": [True, "INPUT.CROP.TYPE", "absolute", "INPUT.CROP.SIZE", [40, 40]],
    "INPUT.MAX_SIZE_TRAIN": [24],
    "INPUT.MIN_SIZE_TRAIN": [[40, 50], "INPUT.MIN_SIZE_TRAIN_SAMPLING", "range"],
    "INPUT.RANDOM_FLIP": ["none"],
    "MODEL.PIXEL_MEAN": [[1.0, 2.0, 3.0]],
    "MODEL.PIXEL_STD": [[9.0, 9.0, 9.0]],
    "SEED": [2],
    "SOLVER.BASE_LR": [0.01],
    "SOLVER.BIAS_LR_FACTOR": [10.0],
    "SOLVER.CLIP_GRADIENTS.ENABLED": CLIP[1:],
    "SOLVER.GAMMA": [0.5],
    "SOLVER.MOMENTUM": [0.5],
    "SOLVER.NESTEROV": [True],
    "SOLVER.REFERENCE_WORLD_SIZE": [2],
    "SOLVER.STEPS": [[2]],
    "SOLVER.WARMUP_FACTOR": [0.5],
    "SOLVER.WARMUP_ITERS": [0],
    "SOLVER.WEIGHT_DECAY": [0.5],
    "SOLVER.WEIGHT_DECAY_BIAS": [0.5],
    "SOLVER.WEIGHT_DECAY_NORM": [0.5],
}
# Those that say what to build, on what and where; other tests show their effect.
CHANGES_THE_RUN = """CUDNN_BENCHMARK DATALOADER.FILTER_EMPTY_ANNOTATIONS DATALOADER.NUM_WORKERS
DATASETS.TEST DATASETS.TRAIN INPUT.FORMAT INPUT.MAX_SIZE_TEST INPUT.MIN_SIZE_TEST
MODEL.BACKBONE.NAME MODEL.DEVICE MODEL.META_ARCHITECTURE MODEL.ROI_HEADS.SCORE_THRESH_TEST
MODEL.SEM_SEG_HEAD.NAME MODEL.WEIGHTS OUTPUT_DIR SOLVER.AMP.ENABLED SOLVER.CHECKPOINT_PERIOD
SOLVER.IMS_PER_BATCH SOLVER.LR_SCHEDULER_NAME SOLVER.MAX_ITER SOLVER.WARMUP_METHOD
TEST.DETECTIONS_PER_IMAGE TEST.EVAL_PERIOD""".split()  # noqa: SIM905


def trained(scenes, folder, *options):
    trainer = make_trainer(scenes, folder, *BASE, *options)
    trainer.train()
    return trainer, final(folder).tensors


def differ(first, second):
    return any(not tensor.equal(second[key]) for key, tensor in first.items())


@pytest.fixture(scope="module")
def plain(scenes, tmp_path_factory):
    return trained(scenes, tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize("key", CHANGES_WEIGHTS)
def test_a_key_that_is_read_takes_effect(key, plain, scenes, tmp_path):
    assert differ(trained(scenes, tmp_path, key, *CHANGES_WEIGHTS[key])[1], plain[1])


def test_the_keys_that_shape_a_run_are_read_before_any_scoring(plain):
    """A key that only scoring reads would be refused after the first step."""
    assert set(CHANGES_THE_RUN) - plain[0]._keys.reads == set()


def test_the_same_keys_give_the_same_weights(plain, scenes, tmp_path):
    assert not differ(trained(scenes, tmp_path)[1], plain[1])


@pytest.mark.parametrize("optimizer", ["sgd", "muon"])
def test_each_optimizer_takes_nesterov_and_clipping(optimizer, scenes, tmp_path):
    base = ["SOLVER.OPTIMIZER", optimizer, "SOLVER.MOMENTUM", 0.8]
    first, *others = (
        trained(scenes, tmp_path / str(number), *base, *options)[1]
        for number, options in enumerate([[], ["SOLVER.NESTEROV", True], CLIP])
    )
    assert all(differ(first, other) for other in others)


def test_every_other_key_is_refused_by_name(plain, scenes, tmp_path):
    others = sorted(set(flattened(get_cfg())) - {*CHANGES_WEIGHTS, *CHANGES_THE_RUN})
    cfg = make_config(scenes, tmp_path, *BASE)
    for key in others:
        *sections, name = key.split(".")
        node = cfg
        for section in sections:
            node = node[section]
        value = node[name]
        node[name] = not value if isinstance(value, bool) else [value]
    with pytest.raises(InputError) as refusal:
        Trainer(cfg).train()
    assert sorted(row.split()[0] for row in str(refusal.value).splitlines()) == others
    assert "NUM_CLASSES [80] has no effect here: the classes come from" in str(refusal.value)
    assert not list(tmp_path.glob("model_*"))


def test_a_key_that_only_a_subclass_reads_is_not_refused(scenes, tmp_path):
    class Mine(Trainer):
        @classmethod
        def build_optimizer(cls, cfg, model):
            return super().build_optimizer(
                changed(cfg, "SOLVER.GAMMA", cfg["MODEL"]["RPN"]["NMS_THRESH"]), model
            )

        def afterwards(self):
            return self.cfg.TEST.AUG.ENABLED

    options = [*QUICK, "MODEL.RPN.NMS_THRESH", 0.2, "TEST.AUG.ENABLED", True]
    Mine(make_config(scenes, tmp_path, *options)).train()
    with pytest.raises(InputError, match=r"^VIS_PERIOD 5 .*PICTURE_PERIOD$"):
        Mine(make_config(scenes, tmp_path / "other", *options, "VIS_PERIOD", 5)).train()


def test_a_run_that_began_with_an_idle_key_goes_on(scenes, tmp_path):
    cfg = make_config(scenes, tmp_path, "VIS_PERIOD", 5)
    KeyWatch(cfg, earlier={"VIS_PERIOD": 5}).refuse_unread(among=("VIS",))
    with pytest.raises(InputError, match="VIS_PERIOD"):
        KeyWatch(cfg, earlier={"VIS_PERIOD": 0}).refuse_unread(among=("VIS",))


def test_scoring_refuses_only_its_own_keys_and_checks_expected_results(
    tiny_weights, scenes, tmp_path
):
    flags = ["--eval-only", "--test-data", scenes]
    words = line(scenes, tmp_path, "MODEL.WEIGHTS", tiny_weights, flags=flags, config=TINY)
    with pytest.raises(InputError, match=r"^TEST\.AUG\.ENABLED"):
        train_net(*words, "SOLVER.GAMMA", 0.3, "TEST.AUG.ENABLED", True)
    with pytest.raises(SystemExit):
        train_net(*words, "TEST.EXPECTED_RESULTS", [["segm", "AP50", 5, 1]])
