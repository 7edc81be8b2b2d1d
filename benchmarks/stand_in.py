"""A Predictor whose device takes no time, so that all the host's work can be timed.

Run as a script, it is the `mask2camouflage` command with that Predictor.
"""

from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np
import torch

from mask2camouflage import Predictor, cli
from mask2camouflage.config import prediction_config, read_config, zoo
from mask2camouflage.inference.pipeline import Pipeline
from mask2camouflage.inference.postprocess import OUTSIDE, Scored
from mask2camouflage.ops.memory import reuse_freed_memory

# Class logit, centre and radius: an animal, and a faint find that is stored but does not count.
FINDS = ((4.0, 0.45, 0.5, 0.22), (-1.5, 0.85, 0.2, 0.07))
NO_OBJECT = -7.0
GRID = 224  # The side of the default model's logits.


def _outputs(queries: int) -> dict[str, torch.Tensor]:
    """Outlines are ragged, as an animal's is. Spare queries repeat the animal, as they tend to."""
    noise = 24 * cv2.GaussianBlur(np.random.default_rng(0).normal(size=(GRID, GRID)), (0, 0), 4)
    rows, columns = np.mgrid[:GRID, :GRID] / GRID
    finds = [*FINDS, *[(NO_OBJECT, *FINDS[0][1:])] * (queries - len(FINDS))]
    masks = [80 * (radius - np.hypot(columns - x, rows - y)) + noise for _, x, y, radius in finds]
    logits = torch.tensor(np.array([masks]), dtype=torch.float32).clamp(min=OUTSIDE)
    classes = torch.tensor([[[find[0], 0.0] for find in finds]])
    return {"mask_logits": logits, "class_logits": classes, "foreground_logits": logits[:, :1]}


class StandIn(Predictor):
    """The default model in a GPU's batches, but every look comes back at once, and the same."""

    def __init__(self) -> None:
        self.config = prediction_config(read_config(zoo.find_config(zoo.DEFAULT_MODEL)))
        self.source, self.categories, self.threshold = Path(__file__), [(1, "moth")], 0.5
        self.network, self.device = mock.Mock(), torch.device("cpu")
        self.pipeline = Pipeline(self.config, 1)
        self.batch_size = self.pipeline.batcher.photos_at_once(torch.device("cuda"))
        outputs, grid = _outputs(self.config.MODEL.MASK2CAMOUFLAGE.QUERIES), (GRID, GRID)
        scored = self.pipeline.postprocess.score(outputs, grid, grid, grid)

        def start(_: object, batch: dict[int, Any], *__: object) -> list[tuple[list[int], Scored]]:
            return [([index], scored) for index in batch]

        mock.patch.object(self.pipeline.batcher, "_start", start).start()
        reuse_freed_memory()


if __name__ == "__main__":
    with mock.patch("mask2camouflage.commands.predict.predictor_from", lambda *_: StandIn()):
        cli.main()
