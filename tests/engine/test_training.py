"""The real trainer: learning, surviving, resuming, and several processes."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import (
    ROOT,
    TINY,
    pair,
    run_python,
    snapshot,
    train_net,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from mask2camouflage import InputError, Predictor, model_zoo
from mask2camouflage.config import detectron2_config
from mask2camouflage.data.synthetic import make_scene, write_scenes
from mask2camouflage.data.training_stream import training_batches
from mask2camouflage.engine import trainer as trainer_module
from mask2camouflage.engine.optimizer import build_optimizer, build_schedule, follow_batch_size
from mask2camouflage.engine.trainer import Trainer
from mask2camouflage.io.weights import read_weights

TRAIN_NET = ROOT / "train_net.py"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}


def line(data, folder, *options, flags=()):
    words = [
        "--config-file",
        TINY,
        "--train-data",
        data,
        *flags,
        "OUTPUT_DIR",
        folder,
        "MODEL.DEVICE",
        "cpu",
        *options,
    ]
    return [str(word) for word in words]


def make_trainer(data, folder, *options, resume=False):
    options = [
        "DATASETS.TRAIN",
        [str(data)],
        "DATASETS.TEST",
        [],
        "OUTPUT_DIR",
        str(folder),
        *options,
    ]
    return Trainer(detectron2_config(TINY, [*options, "MODEL.DEVICE", "cpu"]), resume)


def final(folder):
    return read_weights(folder / "model_final.pth")


def test_a_small_model_overfits_scenes_of_several_instances(overfitted):
    folder, scores = overfitted
    assert scores["segm"]["AP50"] > 90 and scores["binary"]["S"] > 0.85
    events = EventAccumulator(str(folder)).Reload()
    assert events.Images("predictions") and events.Scalars("total_loss")


def test_eval_only_repeats_the_scores_and_leaves_the_run_alone(overfitted, scenes):
    folder, scores = overfitted
    kept = {path: path.read_bytes() for path in [folder / "config.yaml", *folder.glob("model_*")]}
    again = train_net("--config-file", folder / "config.yaml", "--eval-only", "--resume")[
        str(scenes)
    ]
    assert again["segm"]["AP"] == scores["segm"]["AP"] and again["binary"] == pytest.approx(
        scores["binary"]
    )
    assert snapshot(folder).items() >= kept.items()


def test_stanet_learns_and_predicts_at_any_size(scenes, tmp_path):
    options = [
        "MODEL.TRUNK.NAME",
        "test_resnet",
        "MODEL.TRUNK.PRETRAINED",
        False,
        "MODEL.VIEWS.WIDTH",
        16,
    ]
    options += [
        "INPUT.SQUARE_SIZE",
        64,
        "INPUT.TRAIN_SIZE",
        64,
        "SOLVER.IMS_PER_BATCH",
        4,
        "SOLVER.MAX_ITER",
        60,
    ]
    options += [
        "SOLVER.BASE_LR",
        0.02,
        "SOLVER.WARMUP_ITERS",
        0,
        "MODEL.STANET.CAPSULE_TYPES",
        2,
        "SOLVER.AMP.ENABLED",
        False,
    ]
    data = ("--train-data", scenes, "--test-data", scenes)
    scores = train_net(
        "--config-file", "stanet/R18_reduced", *data, *options, "OUTPUT_DIR", tmp_path
    )
    assert scores[str(scenes)]["binary"]["maxF"] > 0.7
    result = Predictor(tmp_path / "model_final.safetensors")(make_scene(3, 60, 270)[0])
    assert result.foreground.shape == (60, 270) and len(result) <= 1
    assert np.array_equal(result.masks.any(0), result.foreground > 0.5)


def test_photos_with_no_object_give_finite_losses_and_gradients(tmp_path):
    data = pair(tmp_path / "empty", np.zeros((60, 90), bool))
    for decoder in ("deformable", "light"):
        trainer = make_trainer(
            data, tmp_path / decoder, "MODEL.MASK2CAMOUFLAGE.PIXEL_DECODER", decoder
        )
        losses = trainer.accumulate_gradients(
            next(training_batches(trainer.cfg, trainer.records, 0))
        )
        assert (
            np.isfinite(list(losses.values())).all()
            and losses["loss_class"] > 0 == losses["loss_mask"]
        )
        assert all(p.grad.isfinite().all() for p in trainer.model.parameters() if p.requires_grad)


@pytest.mark.parametrize(
    "option",
    [
        ("SOLVER.PHOTOS_PER_PASS", 1),
        ("SOLVER.PHOTOS_PER_PASS", 3),
        ("SOLVER.ACTIVATION_CHECKPOINTING", "all"),
    ],
)
def test_saving_memory_changes_neither_gradients_nor_statistics(option, scenes, tmp_path):
    base = [
        "MODEL.TRUNK.FROZEN_NORMS",
        "PASS" in option[0],
        "SOLVER.ACTIVATION_CHECKPOINTING",
        "none",
    ]
    results = []
    for options in (base, [*base, *option]):
        trainer = make_trainer(scenes, tmp_path, *options)
        losses = trainer.accumulate_gradients(
            next(training_batches(trainer.cfg, trainer.records, 0))
        )
        statistics = [x for x in trainer.model.buffers() if x.is_floating_point()]
        results.append((losses, [p.grad for p in trainer.model.parameters()], statistics))
    assert_close(*results, atol=2e-3, rtol=1e-2)


def test_mixed_precision_and_its_scaler_resume(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer_module, "half_precision", lambda *_: torch.float16)
    options = ["SOLVER.IMS_PER_BATCH", 1, "INPUT.TRAIN_SIZE", 32]
    trainer = make_trainer(scenes, tmp_path, *options)
    trainer.train()
    assert trainer.scaler.get_scale() < 2**16  # It overflowed, and training went on.
    assert (
        make_trainer(scenes, tmp_path, *options, resume=True).scaler.state_dict()
        == trainer.scaler.state_dict()
    )


def test_the_recipes_rates_and_decay():
    cfg = model_zoo.get_config("swin_tiny")
    cfg.MODEL.TRUNK.PRETRAINED, cfg.MODEL.DEVICE = False, "cpu"
    model = trainer_module.build_model(cfg)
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
    return build_schedule(cfg, optimizer, step).get_last_lr()[0]


@pytest.mark.filterwarnings("ignore:Detected call of")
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


STEPS = 24
LONG = [
    "SOLVER.MAX_ITER",
    STEPS,
    "SOLVER.IMS_PER_BATCH",
    3,
    "MODEL.MASK2CAMOUFLAGE.ENCODER_DROPOUT",
    0.1,
]
LONG += ["INPUT.SCALE_RANGE", [0.5, 1.5], "INPUT.TRAIN_SIZE", 64]


@pytest.fixture(scope="module")
def uninterrupted(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uninterrupted")
    run_python(TRAIN_NET, *line(scenes, folder, *LONG), env=os.environ | ONE_THREAD)
    return final(folder).tensors


def start_and_signal(arguments, folder, number, group=True):
    """Signal a run soon after its first checkpoint, and return its exit status."""
    process = subprocess.Popen(
        [sys.executable, TRAIN_NET, *arguments],
        env=os.environ | ONE_THREAD,
        start_new_session=True,
        stdout=subprocess.DEVNULL,
    )
    try:
        deadline = time.monotonic() + 120
        while not (folder / "last_checkpoint").exists():
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.005)
        (os.killpg if group else os.kill)(process.pid, number)
        return process.wait(60)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_resumes_to_the_very_same_weights(number, uninterrupted, scenes, tmp_path):
    options = [*LONG, "SOLVER.CHECKPOINT_PERIOD", 1 if number == signal.SIGKILL else 5]
    status = start_and_signal(
        line(scenes, tmp_path, *options, "DATALOADER.NUM_WORKERS", 2), tmp_path, number
    )
    assert status == (-number if number == signal.SIGKILL else 128 + number)
    assert not (tmp_path / "model_final.pth").exists()
    steps = [
        read_weights(path).extras["iteration"] + 1 for path in sorted(tmp_path.glob("model_*.pth"))
    ]
    assert (
        number == signal.SIGKILL
        or f"Stopped after step {steps[-1]}" in (tmp_path / "log.txt").read_text()
    )
    run_python(
        TRAIN_NET,
        *line(scenes, tmp_path, *options, flags=["--resume"]),
        env=os.environ | ONE_THREAD,
    )
    assert_close(final(tmp_path).tensors, uninterrupted, atol=0, rtol=0)
    assert len(list(tmp_path.glob("model_0*.pth"))) == 3 and not list(tmp_path.glob(".partial*"))


def test_a_kill_in_the_middle_of_writing_leaves_the_last_checkpoint(scenes, tmp_path):
    train_net(*line(scenes, tmp_path))
    good = (tmp_path / "model_final.pth").read_bytes()
    dying = (
        "import os, pathlib, sys; from mask2camouflage.engine.command import main\n"
        "def half(path, data, write=pathlib.Path.write_bytes):\n"
        "    if path.suffix == '.pth': write(path, data[:9999]); os.kill(os.getpid(), 9)\n"
        "    write(path, data)\n"
        "pathlib.Path.write_bytes = half; main(sys.argv[1:])"
    )
    run_python(
        "-c", dying, *line(scenes, tmp_path, "SOLVER.MAX_ITER", 3, flags=["--resume"]), status=-9
    )
    assert (tmp_path / "model_final.pth").read_bytes() == good


def fill_disk(path, *_):
    Path(path).write_text("half")
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_damages_nothing(scenes, tmp_path, monkeypatch):
    train_net(*line(scenes, tmp_path))
    before = {
        path: path.read_bytes()
        for path in tmp_path.glob("[m.l][oap][dsa]*")
        if "log" not in path.name
    }
    monkeypatch.setattr(Path, "write_bytes", fill_disk)
    with pytest.raises(InputError, match=r"No space left.*intact"):
        train_net(
            *line(
                scenes,
                tmp_path,
                "SOLVER.MAX_ITER",
                4,
                "SOLVER.CHECKPOINT_PERIOD",
                1,
                flags=["--resume"],
            )
        )
    assert (
        len(before) == 3
        and snapshot(tmp_path).items() >= before.items()
        and not list(tmp_path.glob(".partial*"))
    )


def test_a_nan_loss_names_the_step_and_photos(scenes, tmp_path):
    trainer = make_trainer(scenes, tmp_path, "SOLVER.MAX_ITER", 5, "SOLVER.CHECKPOINT_PERIOD", 1)
    trainer.model.backbone.fusions[1].register_forward_hook(
        lambda _, __, x: x * torch.nan if trainer.iter == 2 else x
    )
    with pytest.raises(InputError, match=r"not finite at step 2, on .*scene_000\d.png"):
        trainer.train()
    assert make_trainer(scenes, tmp_path, "SOLVER.MAX_ITER", 5, resume=True).start_iter == 2


def test_starting_afresh_does_not_touch_another_run(overfitted, scenes):
    before = snapshot(overfitted[0])
    with pytest.raises(InputError, match="--resume"):
        train_net(*line(scenes, overfitted[0]))
    assert snapshot(overfitted[0]) == before


def test_resuming_a_finished_run_or_with_a_changed_schedule(scenes, tmp_path):
    train_net(*line(scenes, tmp_path))
    before = (tmp_path / "model_final.pth").read_bytes()
    make_trainer(scenes, tmp_path, resume=True).train()
    assert (tmp_path / "model_final.pth").read_bytes() == before
    longer = make_trainer(
        scenes, tmp_path, "SOLVER.MAX_ITER", 4, "SOLVER.BASE_LR", 0.002, resume=True
    )
    assert longer.optimizer.param_groups[0]["lr"] == pytest.approx(
        0.001
    )  # Halfway down the new cosine.
    longer.train()
    assert final(tmp_path).extras["photos_seen"] == 16
    for option, message in [("SOLVER.OPTIMIZER", "sgd"), ("MODEL.VIEWS.FUSION", "fam_paper")]:
        with pytest.raises(InputError, match=r"model_final\.pth"):
            make_trainer(scenes, tmp_path, option, message, resume=True)


def test_the_best_checkpoint_outlasts_a_resume(scenes, tmp_path, monkeypatch):
    values = iter([10, 50, 20, 30, 40, 45])
    monkeypatch.setattr(trainer_module, "score", lambda *_: {"set": {"segm": {"AP": next(values)}}})
    options = ["DATASETS.TEST", [str(scenes)], "TEST.EVAL_PERIOD", 1, "SOLVER.CHECKPOINT_PERIOD", 1]
    for steps in (3, 6):
        make_trainer(scenes, tmp_path, *options, "SOLVER.MAX_ITER", steps, resume=True).train()
    best = read_weights(tmp_path / "model_best.pth").extras
    assert (best["iteration"], best["best_score"]) == (1, 50) and next(values, None) is None


def test_holdout_photos_are_scored_and_not_trained_on(tmp_path):
    write_scenes(tmp_path / "data", 12, size=32)
    trainer = make_trainer(tmp_path / "data", tmp_path, "DATASETS.HOLDOUT", 0.3)
    names = [
        {record["file_name"] for record in records}
        for records in (trainer.records, trainer.test_sets["holdout"])
    ]
    assert len(names[0] | names[1]) == 12 and names[1] and not names[0] & names[1]
    assert set(trainer.train()["holdout"]) == {"segm", "binary"}


def test_the_feature_cache(scenes, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    base = ["MODEL.TRUNK.FROZEN", True, "DATALOADER.FEATURE_CACHE", str(cache), "INPUT.VARIANTS", 2]

    def step(*options, data=scenes):
        """The losses, and how many pictures passed the trunk."""
        trainer, passes = make_trainer(data, tmp_path, *base, *options), []
        trainer.model.backbone.trunk.net.register_forward_hook(lambda *_: passes.append(1))
        return trainer.accumulate_gradients(
            next(training_batches(trainer.cfg, trainer.records, 0))
        ), len(passes)

    losses, passes = step()
    assert passes == 4 * 3 and step() == (losses, 0)
    assert step("DATALOADER.FEATURE_CACHE", "")[0] == pytest.approx(losses, rel=0.02)
    entry = next(cache.rglob("*.safetensors"))
    entry.write_bytes(entry.read_bytes()[:-10])
    assert step() == (losses, 1)
    write_scenes(tmp_path / "same names", 4, size=64, seed=1)
    assert (
        step(data=tmp_path / "same names")[1]
        == step("SEED", 2)[1]
        == step("INPUT.TRAIN_SIZE", 32)[1]
        == 12
    )
    assert step("MODEL.TRUNK.FIRST_STRIDE", 8)[1] == 12
    before = snapshot(cache)
    monkeypatch.setattr(
        "mask2camouflage.engine.feature_cache.save_file", lambda _, path: fill_disk(path)
    )
    assert step("SEED", 3)[1] == 12 and snapshot(cache) == before
    with pytest.raises(InputError, match="frozen trunk"):
        step("MODEL.TRUNK.FROZEN", False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.parametrize("launcher", ["--num-gpus", "--num-machines", "torchrun"])
def test_two_processes_equal_one(launcher, tiny_weights, scenes, tmp_path):
    # Of two training photos one is empty, so a process gets no object; of one test photo, none.
    write_scenes(tmp_path / "one", 1, size=64)
    write_scenes(tmp_path / "two", 2, size=64)
    Image.new("L", (64, 64)).save(tmp_path / "two/instances/scene_0001.png")
    # After one step of SGD without decay, the momentum is the gradient.
    options = [
        "SOLVER.OPTIMIZER",
        "sgd",
        "SOLVER.MAX_ITER",
        1,
        "SOLVER.IMS_PER_BATCH",
        2,
        "SOLVER.WEIGHT_DECAY",
        0,
    ]
    options += [
        "SOLVER.MAX_GRADIENT_NORM",
        0,
        "MODEL.TRUNK.FROZEN_NORMS",
        True,
        "MODEL.WEIGHTS",
        tiny_weights,
    ]
    tests = ["--test-data", tmp_path / "one", "--test-data", scenes]
    expected = train_net(*line(tmp_path / "two", tmp_path / "alone", *options, flags=tests))

    def start(*flags, prefix=()):
        words = line(tmp_path / "two", tmp_path / "shared", *options, flags=[*tests, *flags])
        return subprocess.Popen(
            [sys.executable, *prefix, TRAIN_NET, *words], env=os.environ | ONE_THREAD
        )

    port = free_port()
    if launcher == "torchrun":
        address = ["--master-addr", "127.0.0.1", "--master-port", str(port)]
        processes = [
            start(prefix=["-m", "torch.distributed.run", "--nproc-per-node", "2", *address])
        ]
    elif launcher == "--num-gpus":
        processes = [start("--num-gpus", 2, "--dist-url", "auto")]
    else:
        processes = [
            start(launcher, 2, "--machine-rank", rank, "--dist-url", f"tcp://127.0.0.1:{port}")
            for rank in (0, 1)
        ]
    assert [process.wait(300) for process in processes] == [0] * len(processes)
    assert (tmp_path / "shared/log.txt.rank1").exists()
    assert_close(
        *(final(tmp_path / name).extras["optimizer"]["state"] for name in ("shared", "alone")),
        atol=1e-3,
        rtol=1e-2,
    )
    for name, scores in json.loads((tmp_path / "shared/scores.json").read_text()).items():
        assert scores["segm"]["AP"] == pytest.approx(expected[name]["segm"]["AP"])
        assert scores["binary"] == pytest.approx(expected[name]["binary"], abs=1e-3)


def test_sigterm_to_the_launcher_stops_both_processes_and_they_resume(scenes, tmp_path):
    options = [
        "SOLVER.MAX_ITER",
        16,
        "SOLVER.CHECKPOINT_PERIOD",
        2,
        "SOLVER.PHOTOS_PER_PASS",
        1,
        "INPUT.TRAIN_SIZE",
        64,
    ]
    arguments = line(
        scenes, tmp_path, *options, flags=["--resume", "--num-gpus", 2, "--dist-url", "auto"]
    )
    assert start_and_signal(arguments, tmp_path, signal.SIGTERM, group=False) == 143
    assert not (tmp_path / "model_final.pth").exists()
    run_python(TRAIN_NET, *arguments, env=os.environ | ONE_THREAD)
    assert final(tmp_path).extras["photos_seen"] == 16 * 4
