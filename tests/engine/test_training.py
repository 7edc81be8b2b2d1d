"""The real trainer: learning, surviving, resuming, and several processes."""

import json
import os
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog
from engine.runs import fill_disk, final, first_losses, free_port, line, make_trainer
from PIL import Image
from support import (
    ROOT,
    run_python,
    snapshot,
    train_net,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from mask2camouflage import InputError, Predictor
from mask2camouflage.data.synthetic import make_scene, write_scenes
from mask2camouflage.data.training_stream import training_batches
from mask2camouflage.engine import step
from mask2camouflage.engine.trainer import Trainer
from mask2camouflage.io.weights import read_weights

TRAIN_NET = ROOT / "train_net.py"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}


def test_a_small_model_overfits_scenes_of_several_instances(overfitted):
    folder, scores = overfitted
    assert scores["segm"]["AP50"] > 90 and scores["binary"]["S"] > 0.85
    events = EventAccumulator(str(folder)).Reload()
    assert events.Images("predictions") and events.Scalars("total_loss")


def test_eval_only_repeats_the_scores_and_leaves_the_run_alone(overfitted, scenes):
    folder, scores = overfitted
    kept = {path: path.read_bytes() for path in [folder / "config.yaml", *folder.glob("model_*")]}
    moved = ["--test-data", scenes, "OUTPUT_DIR", folder]
    again = train_net("--config-file", folder / "config.yaml", "--eval-only", "--resume", *moved)[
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


@pytest.mark.parametrize("decoder", ["deformable", "light"])
def test_photos_with_no_object_give_finite_losses_and_gradients(decoder, scenes, tmp_path):
    trainer = make_trainer(scenes, tmp_path, "MODEL.MASK2CAMOUFLAGE.PIXEL_DECODER", decoder)
    empty = [record | {"annotations": []} for record in trainer.records]
    trainer.data_loader = training_batches(trainer.cfg, empty, seed=0)
    losses = first_losses(trainer)
    assert np.isfinite(list(losses.values())).all()
    assert losses["loss_class"] > 0 == losses["loss_mask"]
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
        losses = first_losses(trainer)
        statistics = [x for x in trainer.model.buffers() if x.is_floating_point()]
        results.append((losses, [p.grad for p in trainer.model.parameters()], statistics))
    assert_close(*results, atol=2e-3, rtol=1e-2)


def test_mixed_precision_and_its_scaler_resume(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(step, "half_precision", lambda *_: torch.float16)
    options = ["SOLVER.IMS_PER_BATCH", 1, "INPUT.TRAIN_SIZE", 32]
    trainer = make_trainer(scenes, tmp_path, *options)
    trainer.train()
    assert trainer._trainer.grad_scaler.get_scale() < 2**16  # It overflowed, and training went on.
    assert (
        make_trainer(scenes, tmp_path, *options, resume=True)._trainer.grad_scaler.state_dict()
        == trainer._trainer.grad_scaler.state_dict()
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


def test_a_full_disk_damages_nothing(scenes, tmp_path, monkeypatch):
    train_net(*line(scenes, tmp_path))
    before = {
        path: path.read_bytes()
        for path in tmp_path.glob("[m.l][oap][dsa]*")
        if "log" not in path.name
    }
    write = Path.write_bytes
    monkeypatch.setattr(
        Path,
        "write_bytes",
        lambda path, x: (fill_disk if path.suffix == ".pth" else write)(path, x),
    )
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


def test_an_unreadable_photo_is_named_and_the_steps_are_kept(tmp_path):
    write_scenes(tmp_path / "data", 4, size=64)
    options = ["SOLVER.MAX_ITER", 4, "SOLVER.IMS_PER_BATCH", 1, "INPUT.TRAIN_SIZE", 32]
    trainer = make_trainer(tmp_path / "data", tmp_path, *options)
    third = Path(list(islice(Trainer.build_train_loader(trainer.cfg), 3))[2][0]["file_name"])
    whole = third.read_bytes()
    third.write_bytes(whole[:200])
    with pytest.raises(InputError, match=rf"{third.name}.*saved after step 2"):
        trainer.train()
    third.write_bytes(whole)
    make_trainer(tmp_path / "data", tmp_path, *options, resume=True).train()
    make_trainer(tmp_path / "data", tmp_path / "unbroken", *options).train()
    assert_close(final(tmp_path).tensors, final(tmp_path / "unbroken").tensors, atol=0, rtol=0)


def test_only_norms_that_have_seen_enough_keep_their_statistics(scenes, tmp_path):
    trainer = make_trainer(scenes, tmp_path, "SOLVER.FREEZE_NORMS_AFTER", 50)
    old, new, *_ = (m for m in trainer.model.modules() if isinstance(m, torch.nn.BatchNorm2d))
    old.num_batches_tracked += 50
    trainer.train()
    assert not old.running_mean.any() and new.running_mean.any()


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
    monkeypatch.setattr(Trainer, "test", lambda *_: {"segm": {"AP": next(values)}})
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
        for records in (trainer.records, DatasetCatalog.get("holdout"))
    ]
    assert len(names[0] | names[1]) == 12 and names[1] and not names[0] & names[1]
    assert set(trainer.train()["holdout"]) == {"segm", "binary"}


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
