"""What the trainer does between steps."""

import logging
import signal
import threading
from types import FrameType
from typing import Any

import numpy as np
import torch
from detectron2.engine import EvalHook, HookBase
from detectron2.evaluation import inference_context
from detectron2.utils import comm

from ..config.zoo import DEFAULT_THRESHOLD
from ..inference.drawing import contact_sheet, draw_instances
from ..io.photos import photo_from_tensor

logger = logging.getLogger(__name__)


class Interrupted(SystemExit):
    """Training stopped on request, with its state saved. The status is the shell's for a signal."""


class SaveAndStop(HookBase):
    """Saves every `period` steps. SIGTERM or Ctrl-C ends the step under way, saves and exits."""

    def __init__(self, period: int) -> None:
        self.period = period
        self.received = 0
        self.previous: dict[int, Any] = {}

    def before_train(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self.previous = {
                n: signal.signal(n, self._note) for n in (signal.SIGINT, signal.SIGTERM)
            }

    def _note(self, number: int, _: FrameType | None) -> None:
        self.received = number

    def after_step(self) -> None:
        trainer = self.trainer
        done = trainer.iter + 1
        received = max(comm.all_gather(self.received))  # One process's signal stops them all.
        if done == trainer.max_iter:
            trainer.checkpointer.save("model_final")
        elif received or (self.period and done % self.period == 0):
            trainer.checkpointer.save(f"model_{trainer.iter:07d}")
        if received:
            logger.info("Stopped after step %d. Continue with --resume.", done)
            raise Interrupted(128 + received)

    def after_train(self) -> None:
        for number, handler in self.previous.items():
            signal.signal(number, handler)


class Evaluate(EvalHook):
    def after_train(self) -> None:
        # Detectron2's would also score a run that failed, or was stopped, in its last step.
        if self.trainer.iter == self.trainer.max_iter:
            super().after_train()


class PredictionPictures(HookBase):
    """Truth beside prediction for the step's first photos, in TensorBoard."""

    def __init__(self, period: int) -> None:
        self.period = period

    def after_step(self) -> None:
        trainer = self.trainer
        done = trainer.iter + 1
        if not self.period or (done % self.period and done != trainer.max_iter):
            return
        if not (records := trainer.last_batch[:2]):  # A subclass takes its own steps.
            return
        with inference_context(trainer.network), torch.no_grad():
            outputs = trainer.network([{"image": record["image"]} for record in records])
        tiles = []
        for record, output in zip(records, outputs, strict=True):
            photo = photo_from_tensor(record["image"])
            found = output["instances"].to("cpu")
            found = found[found.scores >= DEFAULT_THRESHOLD]
            labels = [f"{score:.0%}" for score in found.scores]
            tiles.append(
                (draw_instances(photo, record["instances"].gt_masks.tensor.numpy()), "truth")
            )
            tiles.append((draw_instances(photo, found.pred_masks.numpy(), labels), "prediction"))
        trainer.storage.put_image(
            "predictions", np.array(contact_sheet(tiles, 4)).transpose(2, 0, 1)
        )
