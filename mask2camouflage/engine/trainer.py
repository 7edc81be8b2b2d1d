"""Detectron2's trainer, for any device, with accumulation and exact resuming."""

import contextlib
import logging
import math
import secrets
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from detectron2.config import CfgNode
from detectron2.engine import DefaultTrainer, HookBase, TrainerBase, hooks
from detectron2.modeling import build_model
from detectron2.utils import comm
from torch.nn.parallel import DistributedDataParallel

from ..aliases import Record
from ..data.catalog import class_mapping, classes_of, hold_out, training_records
from ..data.training_stream import training_batches
from ..errors import InputError
from ..io.files import cache_dir
from ..io.tensor_names import to_our_layout
from ..io.weights import Weights, load_whole, read_weights
from ..meta_arch.models import objects_per_photo
from .checkpoint import Checkpoints, fetch_weights, load_starting_weights
from .feature_cache import FeatureCache
from .hooks import Evaluate, PredictionPictures, SaveAndStop
from .optimizer import build_optimizer, build_schedule
from .scoring import read_test_sets, score

logger = logging.getLogger(__name__)


def half_precision(cfg: CfgNode, device: torch.device) -> torch.dtype | None:
    """SOLVER.AMP.ENABLED means float16 on CUDA, and bfloat16 on CPUs that compute in it."""
    if not cfg.SOLVER.AMP.ENABLED:
        return None
    if device.type == "cuda":
        return torch.float16
    # Emulated bfloat16 is far slower than float32.
    return (
        torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None
    )


def _from_main_process(path: Path | None) -> Weights | None:
    """So that machines need not share a disk."""
    shared = [read_weights(path) if path and comm.is_main_process() else None]
    if comm.get_world_size() > 1:
        dist.broadcast_object_list(shared)
    return shared[0]


class Trainer(DefaultTrainer):
    """`Trainer(cfg, resume).train()`. The classes come from the data."""

    # DefaultTrainer forwards these to an inner trainer, which this one does without.
    model: Any = None
    optimizer: Any = None

    def __init__(self, cfg: CfgNode, resume: bool = False) -> None:
        # DefaultTrainer's own set-up builds a loader and an AMP trainer that cannot do this.
        TrainerBase.__init__(self)
        self.cfg = cfg = cfg.clone()
        cfg.defrost()
        self.checkpoints = Checkpoints(cfg)
        if not resume:
            self.checkpoints.refuse_if_used()
        if cfg.SOLVER.MAX_ITER < 1:
            raise InputError("SOLVER.MAX_ITER must be at least 1")
        self.records, cfg.MODEL.CLASSES = training_records(cfg.DATASETS.TRAIN)
        if cfg.DATASETS.HOLDOUT:
            self.records = hold_out(self.records, cfg.MODEL.CLASSES, cfg.DATASETS.HOLDOUT)
        self.test_sets = read_test_sets(cfg)  # Now, so that a fault in them does not wait a day.
        for name in self.test_sets:
            class_mapping(cfg.MODEL.CLASSES, classes_of(name), name)
        logger.info("Training on %d photos; classes: %s", len(self.records), cfg.MODEL.CLASSES)

        self.seed = comm.all_gather(cfg.SEED if cfg.SEED >= 0 else secrets.randbits(31))[0]
        torch.manual_seed(self.seed)
        self.model = build_model(cfg).train()
        self.optimizer = build_optimizer(cfg, self.model)
        self.half = half_precision(cfg, self.model.device)
        self.scaler = torch.amp.GradScaler(
            self.model.device.type, enabled=self.half == torch.float16
        )
        self.start_iter, self.max_iter = 0, cfg.SOLVER.MAX_ITER
        self.photos_seen, self.best_score, self.terms = 0, -math.inf, ""
        self.omitted: set[str] = self.model.downloaded
        self.finished = False
        self.results: dict[str, Any] = {}
        if checkpoint := _from_main_process(self.checkpoints.latest() if resume else None):
            self._restore(checkpoint)
        elif cfg.MODEL.WEIGHTS:
            weights = fetch_weights(cfg.MODEL.WEIGHTS)
            self._note_origin(weights)
            load_starting_weights(self.model, weights, cfg.MODEL.CLASSES)
        self.scheduler = build_schedule(cfg, self.optimizer, self.start_iter)

        if cfg.DATALOADER.FEATURE_CACHE:
            self._attach_feature_cache(cfg.DATALOADER.FEATURE_CACHE)
        self.parallel = self.model
        if comm.get_world_size() > 1:
            self.parallel = DistributedDataParallel(self.model, broadcast_buffers=False)
        if comm.is_main_process():
            self.checkpoints.prepare_folder()
        self.register_hooks(self.build_hooks())

    def _note_origin(self, weights: Weights) -> None:
        """Derived weights keep their source's terms, and a trunk that is not the one by name."""
        self.terms = weights.terms
        state = self.model.state_dict()
        tensors = to_our_layout(weights.tensors, state)
        self.omitted = {
            key
            for key in self.omitted
            if key not in tensors or torch.equal(tensors[key].float(), state[key].float().cpu())
        }

    def _restore(self, checkpoint: Weights) -> None:
        state = checkpoint.extras
        if "photos_seen" not in state:
            raise InputError(
                f"{checkpoint.path}: holds no state of this trainer; use it as MODEL.WEIGHTS"
            )
        if (saved := checkpoint.classes([])) != self.cfg.MODEL.CLASSES:
            raise InputError(
                f"{checkpoint.path}: has classes {saved}; the data has {self.cfg.MODEL.CLASSES}"
            )
        if state["optimizer_name"] != self.cfg.SOLVER.OPTIMIZER:
            raise InputError(
                f"{checkpoint.path}: was trained with SOLVER.OPTIMIZER {state['optimizer_name']}"
            )
        self._note_origin(checkpoint)
        load_whole(self.model, checkpoint, self.model.downloaded)
        # The moments are the checkpoint's; rates and decay are the config's, which may differ.
        groups = self.optimizer.state_dict()["param_groups"]
        if [group["params"] for group in groups] != [
            group["params"] for group in state["optimizer"]["param_groups"]
        ]:
            raise InputError(
                f"{checkpoint.path}: trained other parts of the network than this config does"
            )
        self.optimizer.load_state_dict(
            {"state": state["optimizer"]["state"], "param_groups": groups}
        )
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self.start_iter, self.seed, self.photos_seen = (
            state["iteration"] + 1,
            state["seed"],
            state["photos_seen"],
        )
        # From the best checkpoint itself, which may be newer than the last one.
        if comm.is_main_process() and self.checkpoints.best.exists():
            self.best_score = read_weights(self.checkpoints.best).extras["best_score"]
        logger.info(
            "Resuming from %s after step %d of %d.", checkpoint.path, self.start_iter, self.max_iter
        )

    def _attach_feature_cache(self, folder: str) -> None:
        trunk = getattr(self.model.backbone, "trunk", None)
        if trunk is None or not trunk.frozen:
            raise InputError("DATALOADER.FEATURE_CACHE needs a frozen trunk (MODEL.TRUNK.FROZEN)")
        if not self.cfg.INPUT.VARIANTS:
            raise InputError(
                "DATALOADER.FEATURE_CACHE needs INPUT.VARIANTS: no picture repeats without"
            )
        root = cache_dir() / "features" if folder == "auto" else Path(folder).expanduser()
        trunk.cache = FeatureCache(trunk, root, repr((self.cfg.MODEL.TRUNK.NAME, str(self.half))))
        logger.info("Trunk features are cached in %s", trunk.cache.folder)

    def build_hooks(self) -> list[HookBase]:
        solver = self.cfg.SOLVER
        every = [hooks.IterationTimer(), hooks.LRScheduler(), SaveAndStop(solver.CHECKPOINT_PERIOD)]
        if self.test_sets:
            every.append(Evaluate(self.cfg.TEST.EVAL_PERIOD, self.evaluate))
        if comm.is_main_process():
            every += [
                PredictionPictures(solver.PICTURE_PERIOD),
                hooks.PeriodicWriter(self.build_writers(), 20),
            ]
        return every

    def train(self) -> dict[str, Any]:
        """The last scores on the test sets."""
        if self.start_iter >= self.max_iter:
            logger.info(
                "This run has done its %d steps. To go on, raise SOLVER.MAX_ITER.", self.start_iter
            )
            self.iter = self.start_iter - 1
            return self.evaluate()
        self.batches = training_batches(self.cfg, self.records, self.seed, self.photos_seen)
        with contextlib.closing(self.batches):
            TrainerBase.train(self, self.start_iter, self.max_iter)
        return self.results

    def run_step(self) -> None:
        started = time.perf_counter()
        self.last_batch = batch = next(self.batches)
        waited = time.perf_counter() - started
        losses = self.accumulate_gradients(batch)
        self.scaler.unscale_(self.optimizer)
        norm = torch.nn.utils.clip_grad_norm_(
            self.model.parameters(), self.cfg.SOLVER.MAX_GRADIENT_NORM or math.inf
        )
        # Float16 overflows now and then by design; the scaler then skips the step.
        healthy = math.isfinite(sum(losses.values())) and (
            self.scaler.is_enabled() or bool(norm.isfinite())
        )
        reports = comm.all_gather(
            (losses, [] if healthy else [record["file_name"] for record in batch])
        )
        if suspects := [name for _, names in reports for name in names]:
            raise InputError(
                f"the loss or its gradient is not finite at step {self.iter}, on "
                f"{', '.join(suspects)}. The step was not taken, and the last checkpoint is good. "
                "Try a lower SOLVER.BASE_LR"
            )
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.photos_seen += self.cfg.SOLVER.IMS_PER_BATCH
        means = {name: float(np.mean([report[name] for report, _ in reports])) for name in losses}
        self.storage.put_scalars(total_loss=sum(means.values()), data_time=waited, **means)

    def accumulate_gradients(self, batch: list[Record]) -> dict[str, float]:
        """Leave the whole batch's gradients in the model, and return its losses."""
        torch.manual_seed(batch[0]["seed"])  # So dropout is the same after resuming.
        objects = objects_per_photo(batch, self.model.device)
        size = self.cfg.SOLVER.PHOTOS_PER_PASS or len(batch)
        self.optimizer.zero_grad()
        shares = []
        for start in range(0, len(batch), size):
            part = [
                record | {"objects_per_photo": objects} for record in batch[start : start + size]
            ]
            more_follow = start + size < len(batch) and self.parallel is not self.model
            with self.parallel.no_sync() if more_follow else contextlib.nullcontext():
                with torch.autocast(
                    self.model.device.type, self.half, enabled=self.half is not None
                ):
                    losses = self.parallel(part)
                share = torch.stack(list(losses.values())) * (len(part) / len(batch))
                self.scaler.scale(share.sum()).backward()
            shares.append(share.detach())
        return dict(zip(losses, torch.stack(shares).sum(0).tolist(), strict=True))

    def save(self, name: str) -> None:
        if not comm.is_main_process():
            return
        if name in ("model_final", "model_best"):
            self.checkpoints.save_portable(name, self.model, self.terms, self.omitted)
        self.checkpoints.save(
            name,
            self.model,
            self.terms,
            iteration=self.iter
            if self.iter < self.max_iter
            else max(self.max_iter, self.start_iter) - 1,
            optimizer=self.optimizer.state_dict(),
            optimizer_name=self.cfg.SOLVER.OPTIMIZER,
            scaler=self.scaler.state_dict(),
            seed=self.seed,
            photos_seen=self.photos_seen,
            best_score=self.best_score,
        )

    def evaluate(self) -> dict[str, Any]:
        """Score the test sets, and keep the model that is best on the first."""
        if comm.get_world_size() > 1:  # Each process has its own BatchNorm statistics.
            for buffer in self.model.buffers():
                dist.broadcast(buffer, 0)
        self.results = score(self.cfg, self.model, self.test_sets)
        if comm.is_main_process() and self.results:
            first = next(iter(self.results.values()))
            value = (
                first["binary"]["S"]
                if self.cfg.MODEL.META_ARCHITECTURE == "STANet"
                else first["segm"]["AP"]
            )
            if value > self.best_score:
                self.best_score = value
                self.save("model_best")
        return self.results
