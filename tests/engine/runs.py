"""Short runs of the tiny model."""

import errno
import socket
from pathlib import Path

from support import TINY

from mask2camouflage.config import detectron2_config
from mask2camouflage.config.zoo import get_config_file
from mask2camouflage.engine.trainer import Trainer
from mask2camouflage.io.weights import read_weights

QUICK = ["INPUT.TRAIN_SIZE", 32, "SOLVER.IMS_PER_BATCH", 2, "SOLVER.PICTURE_PERIOD", 0]
# A zoo config of a shipped model, on a transformer that is built in no time.
SMALL_VIT = ["MODEL.TRUNK.NAME", "test_vit", "MODEL.TRUNK.PRETRAINED", False]
SMALL_VIT += ["MODEL.TRUNK.BLOCKS", [1, 2], "MODEL.WEIGHTS", "", "SOLVER.AMP.ENABLED", False]
SMALL_VIT += ["INPUT.TRAIN_SIZE", 64, "INPUT.SQUARE_SIZE", 64, "SOLVER.PICTURE_PERIOD", 0]
SMALL_VIT += ["DATALOADER.NUM_WORKERS", 0]


DINOV2 = get_config_file("dinov2_small")


def line(data, folder, *options, flags=(), config=TINY):
    words = ["--config-file", config, "--train-data", data, *flags, "OUTPUT_DIR", folder]
    return [str(word) for word in [*words, "MODEL.DEVICE", "cpu", *options]]


def make_config(data, folder, *options, config=TINY):
    places = ["DATASETS.TRAIN", [str(data)], "DATASETS.TEST", [], "OUTPUT_DIR", str(folder)]
    return detectron2_config(config, [*places, "MODEL.DEVICE", "cpu", *options])


def make_trainer(data, folder, *options, resume=False):
    return Trainer(make_config(data, folder, *options), resume)


def first_losses(trainer):
    """They leave their gradients in the model."""
    losses = trainer._trainer.accumulate_gradients(next(iter(trainer.data_loader)))
    return {name: float(loss) for name, loss in losses.items()}


def final(folder):
    return read_weights(folder / "model_final.pth")


def rewind(folder, steps):
    """Make a finished run look as if it had been stopped after `steps`."""
    kept = folder / f"model_{steps - 1:07d}.pth"
    for path in set(folder.glob("model_*")) - {kept}:
        path.unlink()
    (folder / "last_checkpoint").write_text(kept.name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fill_disk(path, *_):
    Path(path).write_text("half")
    raise OSError(errno.ENOSPC, "No space left on device")
