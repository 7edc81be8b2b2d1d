"""Detectron2's trainer, for any device, with accumulation and exact resuming."""

import contextlib
import copy
import logging
import math
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from detectron2.config import CfgNode
from detectron2.engine import DefaultTrainer, HookBase, TrainerBase, hooks
from detectron2.evaluation import DatasetEvaluator, verify_results
from detectron2.modeling import build_model
from detectron2.utils import comm
from detectron2.utils.env import seed_all_rng
from detectron2.utils.logger import setup_logger
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ..aliases import Record
from ..config.classes import predicted_classes
from ..data.training_stream import training_batches
from ..errors import InputError
from ..io.weights import Weights, read_weights
from ..meta_arch.models import Segmenter
from ..modeling.fast.forms import fast_form
from . import scoring
from .checkpoint import RunCheckpointer, RunFolder, fetch_weights
from .datasets import (
    forget_data,
    loader_names,
    records_to_load,
    report_training_set,
    scored_records,
    scored_sets,
    training_set,
)
from .feature_cache import attach_feature_cache
from .hooks import Evaluate, PredictionPictures, SaveAndStop
from .optimizer import (
    build_optimizer,
    build_schedule,
    fast_forward,
    parameter_names,
    restore_moments,
)
from .outputs import write_output
from .settings import changed, run_settings, starting_settings, with_settings
from .starting_weights import is_for_another_trunk, load_starting_weights
from .step import AccumulatingTrainer
from .unread_keys import KeyWatch

logger = logging.getLogger(__name__)

WRITER_PERIOD = 20  # Steps between lines of the log, as in Detectron2.


def _unwrapped(model: nn.Module) -> nn.Module:
    return model.module if isinstance(model, DistributedDataParallel) else model


class Trainer(DefaultTrainer):
    """`Trainer(cfg, resume).train()`. The classes come from the data.

    It loads MODEL.WEIGHTS or resumes by itself, so `resume_or_load` is there but not needed.
    """

    def __init__(self, cfg: CfgNode, resume: bool = False) -> None:
        # DefaultTrainer's own set-up cannot take classes from the data, and its AMP needs CUDA.
        TrainerBase.__init__(self)
        if not logging.getLogger("detectron2").isEnabledFor(logging.INFO):
            setup_logger()
        self._given_cfg = cfg.clone()
        self._last_eval_results: dict[str, Any] = {}
        # A folder's run can only be resumed, so its settings hold even before that is asked for.
        checkpoint = RunFolder(cfg.OUTPUT_DIR).read_latest()
        self._set_up(checkpoint)
        if checkpoint and resume:
            self._restore(checkpoint)
        self._start_loader()
        self.register_hooks(self.build_hooks())

    def _set_up(self, checkpoint: Weights | None) -> None:
        """Build all but the loader and the hooks, for `checkpoint`'s run or for a new one."""
        start = None if checkpoint else self._starting_weights(self._given_cfg)
        earlier = run_settings(checkpoint) if checkpoint else {}
        saved = starting_settings(start, self._given_cfg) if start else earlier
        cfg = with_settings(self._given_cfg, saved)
        if cfg.SOLVER.MAX_ITER < 1:
            raise InputError("SOLVER.MAX_ITER must be at least 1")
        forget_data()
        self._keys = KeyWatch(cfg, earlier)
        cfg = self._keys.cfg
        self.records, cfg.MODEL.CLASSES = training_set(cfg)
        report_training_set(cfg, self.records)
        self._settings = cfg.dump()
        self.cfg = cfg = self.auto_scale_workers(cfg, comm.get_world_size())

        torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
        seed = comm.all_gather(cfg.SEED if cfg.SEED >= 0 else secrets.randbits(31))[0]
        seed_all_rng(seed)
        swapped = start and is_for_another_trunk(start, cfg)
        model = self.build_model(changed(cfg, "MODEL.WEIGHTS", "") if swapped else cfg).train()
        model.classes = cfg.MODEL.CLASSES  # For `test`, whose config may be the caller's.
        self._trainer = AccumulatingTrainer(cfg, model, self.build_optimizer(cfg, model))
        self._trainer.seed = seed
        self.scheduler = self.build_lr_scheduler(cfg, self.optimizer)
        self.checkpointer = RunCheckpointer(cfg, model, self.state_dict)
        self.start_iter, self.max_iter = 0, cfg.SOLVER.MAX_ITER
        self.steps_done, self.photos_seen, self.best_score = 0, 0, -math.inf
        self._awaits_resuming, self._owns_folder = checkpoint is not None, False
        self._hook_states: dict[str, Any] = {}
        self._keys_checked = False
        self._load(start)
        for name in scored_sets(cfg):  # Now, so that a fault in a test set does not wait a day.
            self.build_test_loader(cfg, name)
            self.build_evaluator(cfg, name)

    @staticmethod
    def _starting_weights(cfg: CfgNode) -> Weights | None:
        return fetch_weights(cfg.MODEL.WEIGHTS) if cfg.MODEL.WEIGHTS else None

    def _load(self, weights: Weights | None) -> None:
        if weights:
            self.checkpointer.note_origin(weights)
            load_starting_weights(self.network, weights, self.cfg)

    def _start_loader(self) -> None:
        seed = self._trainer.seed
        # For a loader that is not ours: no two processes or resumed runs draw alike.
        seed_all_rng(hash((seed, self.photos_seen, comm.get_rank())) % 2**32)
        cfg = changed(self.cfg, "SEED", seed, "DATALOADER.PHOTOS_SEEN", self.photos_seen)
        cfg.DATASETS.TRAIN = loader_names(self.cfg)
        self.data_loader = self.build_train_loader(cfg)

    @property
    def network(self) -> nn.Module:
        """`model`, without the wrapper that it has while several processes train it."""
        return _unwrapped(self.model)

    @property
    def last_batch(self) -> list[Record]:
        return self._trainer.last_batch

    def resume_or_load(self, resume: bool = True) -> None:
        if resume and (checkpoint := self.checkpointer.folder.read_latest()):
            self._restore(checkpoint)
            self._start_loader()
        elif self._awaits_resuming:
            self._set_up(None)
        else:
            self._load(self._starting_weights(self.cfg))

    def state_dict(self) -> dict[str, Any]:
        states = dict(super().state_dict().get("hooks", {}))
        states.pop("LRScheduler", None)  # The rate follows the config, which may change.
        return {
            "iteration": self.steps_done - 1,
            "optimizer": self.optimizer.state_dict(),
            "optimizer_name": self.cfg.SOLVER.OPTIMIZER,
            "parameter_names": parameter_names(self.network, self.optimizer),
            "scaler": self._trainer.grad_scaler.state_dict(),
            "seed": self._trainer.seed,
            "photos_seen": self.photos_seen,
            "best_score": self.best_score,
            "settings": self._settings,
            "hooks": states,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_moments(self.network, self.optimizer, state)
        if state["scaler"]:
            self._trainer.grad_scaler.load_state_dict(state["scaler"])
        self.iter = state["iteration"]
        self.start_iter = self.steps_done = self.iter + 1
        self._trainer.seed, self.photos_seen = state["seed"], state["photos_seen"]
        self._hook_states = state.get("hooks", {})  # Some hooks may be registered only later.
        fast_forward(self.scheduler, min(self.start_iter, self.max_iter))

    def _restore(self, checkpoint: Weights) -> None:
        state, classes = checkpoint.extras, self.cfg.MODEL.CLASSES
        try:
            if "photos_seen" not in state:
                raise InputError("holds no state of this trainer; use it as MODEL.WEIGHTS")
            if (saved := checkpoint.classes([])) != classes:
                raise InputError(f"has classes {saved}; the data has {classes}")
            if state["optimizer_name"] != self.cfg.SOLVER.OPTIMIZER:
                raise InputError(f"was trained with SOLVER.OPTIMIZER {state['optimizer_name']}")
            self.load_state_dict(state)
        except InputError as error:
            raise InputError(f"{checkpoint.path}: {error}") from None
        self.checkpointer.restore(checkpoint)
        # From the best checkpoint itself, which may be newer than the last one.
        if comm.is_main_process() and (best := self.checkpointer.folder.best).exists():
            self.best_score = read_weights(best).extras["best_score"]
        self._awaits_resuming, self._owns_folder = False, True
        logger.info(
            "Resuming from %s after step %d of %d.", checkpoint.path, self.start_iter, self.max_iter
        )

    @classmethod
    def build_model(cls, cfg: CfgNode) -> Any:
        return build_model(cfg)

    @classmethod
    def build_optimizer(cls, cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
        return build_optimizer(cfg, model)

    @classmethod
    def build_lr_scheduler(cls, cfg: CfgNode, optimizer: torch.optim.Optimizer) -> Any:
        return build_schedule(cfg, optimizer)

    @classmethod
    def build_train_loader(cls, cfg: CfgNode) -> Iterable[list[Record]]:
        records = records_to_load(cfg)
        return training_batches(cfg, records, max(0, cfg.SEED), cfg.DATALOADER.PHOTOS_SEEN)

    @classmethod
    def build_test_loader(cls, cfg: CfgNode, dataset_name: str) -> Any:
        return scoring.build_test_loader(cfg, dataset_name)

    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> DatasetEvaluator:
        return scoring.SetEvaluator(cfg, dataset_name)

    def build_hooks(self) -> list[HookBase]:
        cfg = self.cfg
        period = cfg.TEST.EVAL_PERIOD
        every = [
            hooks.IterationTimer(),
            hooks.LRScheduler(),
            SaveAndStop(cfg.SOLVER.CHECKPOINT_PERIOD),
        ]
        if scored_sets(cfg):
            every.append(Evaluate(period, self.evaluate))
        if comm.is_main_process():
            if isinstance(self.network, Segmenter):
                every.append(PredictionPictures(cfg.SOLVER.PICTURE_PERIOD))
            every.append(hooks.PeriodicWriter(self.build_writers(), WRITER_PERIOD))
        return every

    def train(self) -> dict[str, Any]:
        """The last scores, by the name of each test set."""
        expected = scored_sets(self.cfg) and self.cfg.TEST.EXPECTED_RESULTS
        self._claim_folder()
        if self.steps_done >= self.max_iter:
            logger.info(
                "This run has done its %d steps. To go on, raise SOLVER.MAX_ITER.", self.steps_done
            )
            self.evaluate()
        else:
            self._prepare_steps()
            with contextlib.closing(self._trainer):
                TrainerBase.train(self, self.steps_done, self.max_iter)
        if expected and comm.is_main_process():
            verify_results(self.cfg, next(iter(self._last_eval_results.values())))
        return self._last_eval_results

    def _claim_folder(self) -> None:
        if not self._owns_folder:
            self.checkpointer.folder.refuse_if_used()
        self._owns_folder = True
        if comm.is_main_process():
            self.checkpointer.folder.remove_scraps()
            write_output(self.cfg.OUTPUT_DIR, "config.yaml", self._settings.encode())

    def _prepare_steps(self) -> None:
        """What had to wait for the weights, and for the caller's own hooks."""
        if self.cfg.DATALOADER.FEATURE_CACHE:
            attach_feature_cache(self.cfg, self.network, self._trainer.half)
        if comm.get_world_size() > 1:
            self.model = DistributedDataParallel(self.network, broadcast_buffers=False)
        for hook in self._hooks:
            if state := self._hook_states.pop(type(hook).__qualname__, None):
                hook.load_state_dict(state)

    def run_step(self) -> None:
        with self._saving_on_failure():
            super().run_step()

    def after_step(self) -> None:
        # After a whole step, as some keys are first read in one; and before anything is saved.
        if not (self._keys_checked or self._trainer.overflowed):
            self._keys.refuse_unread([self, *self._hooks, *self.model.modules()])
            self._keys_checked = True
        self.steps_done = self.iter + 1
        self.photos_seen += self.cfg.SOLVER.IMS_PER_BATCH
        super().after_step()

    @contextlib.contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        """A photo that cannot be read must not cost the steps since the last checkpoint."""
        try:
            yield
        except Exception as error:
            if self._trainer.mid_step or not self.start_iter < self.steps_done < self.max_iter:
                raise
            self.checkpointer.save(f"model_{self.steps_done - 1:07d}")
            if not isinstance(error, InputError):
                raise
            raise InputError(
                f"{error}. The run is saved after step {self.steps_done}; "
                "mend or remove that file, and continue with --resume"
            ) from error

    @classmethod
    def test(cls, cfg: CfgNode, model: nn.Module, evaluators: Any = None) -> dict[str, Any]:
        """As in Detectron2, but with any held-out photos first. `model` stays as it is."""
        model = _unwrapped(model)
        scored_records.cache_clear()
        names = scored_sets(cfg) if evaluators is None else cfg.DATASETS.TEST
        classes = predicted_classes(cfg, getattr(model, "classes", cfg.MODEL.CLASSES))
        cfg = changed(cfg, "DATASETS.TEST", names, "MODEL.CLASSES", classes)
        fast = model
        if isinstance(model, Segmenter) and not model.predicts_by_copy:
            fast = fast_form(copy.deepcopy(model))
        try:
            results: dict[str, Any] = super().test(cfg, fast, evaluators)
        except InputError as error:  # A loader's worker puts its traceback before the message.
            raise InputError(str(error).strip().rpartition("InputError: ")[2]) from error
        return results

    def evaluate(self) -> dict[str, Any]:
        """Score the test sets, and keep the model that is best on the first."""
        if comm.get_world_size() > 1:  # Each process has its own BatchNorm statistics.
            for buffer in self.model.buffers():
                dist.broadcast(buffer, 0)
        with self._saving_on_failure():
            results = scoring.by_set(self.cfg, self.test(self.cfg, self.network))
        self._last_eval_results = results
        if comm.is_main_process() and results:
            scoring.save_scores(self.cfg, results, self.network)
            value = scoring.headline(self.cfg, results)
            if value is not None and value > self.best_score:
                self.best_score = value
                self.checkpointer.save("model_best")
        return results
