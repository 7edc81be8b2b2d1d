"""A GPU's paths against float32, plain calls and the CPU."""

import json
import warnings

import numpy as np
import pytest
import torch
from engine.runs import DINOV2, SMALL_VIT, first_losses, make_config
from support import TINY, randomise, train_net

from mask2camouflage import Predictor
from mask2camouflage.data.synthetic import SAMPLE_SEED, make_scene
from mask2camouflage.engine.trainer import Trainer
from mask2camouflage.inference.replay import PLAIN_CALLS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

GPU = "cuda"
NO_CHANCE = ["MODEL.TRUNK.DROP_PATH", 0.0, "MODEL.VIEWS.DROPOUT", 0.0]
NO_CHANCE += ["MODEL.MASK2CAMOUFLAGE.POINTS", 0, "SOLVER.IMS_PER_BATCH", 4]
CONFIGS = [pytest.param(TINY, [], id="R50"), pytest.param(DINOV2, SMALL_VIT, id="dinov2")]


@pytest.fixture(params=["dinov2_small", "tiny"])
def model_and_photos(request, scenes):
    if request.param == "tiny":
        return request.getfixturevalue("tiny_weights"), sorted((scenes / "images").iterdir())
    # The larger one's masks have areas past float16's range.
    return request.param, [make_scene(SAMPLE_SEED)[0], make_scene(SAMPLE_SEED, 1200, 1600)[0]]


def assert_alike(results, expected, least_overlap, score_error):
    assert any(map(len, expected))
    for ours, theirs in zip(results, expected, strict=True):
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=score_error)
        for mask in theirs.masks:
            assert max((mask & x).sum() / (mask | x).sum() for x in ours.masks) >= least_overlap


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_a_gpu_finds_what_a_cpu_does_in_float32(precision, model_and_photos):
    model, photos = model_and_photos
    expected = Predictor(model, device="cpu", options=["TEST.PRECISION", "float32"])(photos)
    results = Predictor(model, device=GPU, options=["TEST.PRECISION", precision])(photos)
    assert_alike(results, expected, 0.97, 0.02)


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_graphs_find_what_plain_calls_do(precision, model_and_photos):
    model, photos = model_and_photos
    plain, replaying = (
        Predictor(model, device=GPU, options=["TEST.PRECISION", precision, "TEST.CUDA_GRAPHS", on])
        for on in (False, True)
    )
    for batch in [photos, photos[:1], photos[::-1], photos[1:2]] * PLAIN_CALLS:
        assert_alike(replaying(batch), plain(batch), 0.99, 0.005)
    assert replaying.network.recordings


def trainer_on(device, config, scenes, folder, *options):
    return Trainer(make_config(scenes, folder, *options, "MODEL.DEVICE", device, config=config))


@pytest.mark.parametrize(("half", "least_cosine"), [(False, 0.995), (True, 0.95)])
@pytest.mark.parametrize(("config", "options"), CONFIGS)
def test_a_gpu_learns_what_a_cpu_does(config, options, half, least_cosine, scenes, tmp_path):
    results, weights = [], None
    for device, amp in (("cpu", False), (GPU, half)):
        own = [*options, *NO_CHANCE, "SOLVER.AMP.ENABLED", amp, "DATALOADER.NUM_WORKERS", 1]
        trainer = trainer_on(device, config, scenes, tmp_path, *own)
        weights = weights or randomise(trainer.model).state_dict()
        trainer.model.load_state_dict(weights)
        trainer._trainer.grad_scaler = torch.amp.GradScaler(device, 64.0, enabled=amp)
        loss = sum(first_losses(trainer).values()).item()
        trainer.data_loader.close()
        gradients = [p.grad.flatten() for p in trainer.model.parameters() if p.requires_grad]
        results.append((loss, torch.cat(gradients).cpu()))
    (expected, direction), (loss, gradient) = results
    assert loss == pytest.approx(expected, rel=0.02)
    assert torch.cosine_similarity(gradient, direction, 0) > least_cosine


@pytest.mark.parametrize(("config", "options"), CONFIGS)
def test_the_passes_wait_for_the_gpu_once(config, options, scenes, tmp_path):
    trainer = trainer_on(GPU, config, scenes, tmp_path, *options, "DATALOADER.NUM_WORKERS", 1)
    first_losses(trainer)
    batch = next(trainer.data_loader)
    trainer.data_loader.close()
    assert batch[0]["image"].is_pinned()
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            trainer._trainer.accumulate_gradients(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("synchronizing" in str(x.message) for x in caught) == 1


def test_a_step_shrinks_to_the_gpus_real_memory(scenes, tmp_path):
    options = ["INPUT.TRAIN_SIZE", 512, "SOLVER.IMS_PER_BATCH", 16]
    trainer = trainer_on(GPU, TINY, scenes, tmp_path, *options)
    torch.cuda.reset_peak_memory_stats()
    first_losses(trainer)
    kept, peak = torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + (peak - kept) / 3
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        trainer.train()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert trainer.model.recomputed != "none" and trainer.steps_done == 2


def test_a_run_in_float16_learns_and_resumes(scenes, tmp_path):
    def run(steps, *flags):
        options = ["SOLVER.MAX_ITER", steps, "SOLVER.AMP.ENABLED", True, "SOLVER.OPTIMIZER", "muon"]
        options += ["MODEL.DEVICE", GPU, "OUTPUT_DIR", tmp_path]
        train_net("--config-file", TINY, "--train-data", scenes, *flags, *options)

    run(40)
    run(100, "--resume")
    rows = map(json.loads, (tmp_path / "metrics.json").read_text().splitlines())
    losses = [row["total_loss"] for row in rows if "total_loss" in row]
    assert losses[-1] < 0.8 * losses[0]
