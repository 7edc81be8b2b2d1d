"""The pieces of work that speed.py times. Each function sets up, and returns the call to time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from mask2camouflage import Predictor, model_zoo
from mask2camouflage.config import describe, prediction_config, read_config
from mask2camouflage.data.synthetic import make_scene, write_scenes
from mask2camouflage.inference.preprocess import pad_to, padded_shape
from mask2camouflage.io.weights import write_weights
from mask2camouflage.modeling.build import build_network
from mask2camouflage.modeling.fast.forms import fast_form, plain_form
from mask2camouflage.ops.memory import reuse_freed_memory

Work = Callable[[], object]


@dataclass(frozen=True)
class Setting:
    device: str
    height: int
    width: int
    batch: int
    op: str
    scratch: Path
    photos: tuple[Path, ...] = ()
    options: tuple[Any, ...] = ()  # KEY VALUE pairs for our networks.

    def images(self, *shape: int) -> torch.Tensor:
        return torch.randn(self.batch, 3, *shape, device=self.device)

    @property
    def longest(self) -> int:
        return max(self.height, self.width)

    def config(self, name: str) -> Any:
        options = ["MODEL.TRUNK.PRETRAINED", False, "MODEL.MASK2CAMOUFLAGE.DEFORMABLE_OP", self.op]
        content = read_config(model_zoo.get_config_file(name))
        if not content["INPUT"].get("SQUARE_SIZE"):
            options += ["INPUT.MIN_SIZE_TEST", self.longest, "INPUT.MAX_SIZE_TEST", self.longest]
        return prediction_config(content, [*options, *self.options])

    def masks(self, side: int) -> torch.Tensor:
        labels = torch.from_numpy(make_scene(0, side, side)[1]).to(self.device)
        return torch.stack([labels == 1, labels == 2])


def _peer(setting: Setting) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    stages: dict[str, Any] = {"out_features": ["stage1", "stage2", "stage3", "stage4"]}
    trunk = transformers.ResNetConfig(**stages)
    options: dict[str, Any] = {"backbone_config": trunk, "num_queries": 10, "num_labels": 1}
    model: Any = transformers.Mask2FormerForUniversalSegmentation(
        transformers.Mask2FormerConfig(**options)
    )
    return model.to(setting.device)


def peer_predict(setting: Setting, half: bool = False) -> Work:
    """The network alone: it gets its input ready-made, and makes no masks."""
    reuse_freed_memory()  # As `Predictor` does.
    model = _peer(setting).eval()
    images = setting.images(*padded_shape([(setting.height, setting.width)], 32))
    precision = torch.autocast(images.device.type, enabled=half)
    return torch.no_grad()(precision(lambda: model(images)))


def peer_train(setting: Setting) -> Work:
    reuse_freed_memory()  # As our trainer does.
    model, shape = _peer(setting), padded_shape([(setting.longest,) * 2], 32)
    masks = [pad_to(setting.masks(setting.longest), shape).float()] * setting.batch
    classes = [torch.zeros(2, dtype=torch.long, device=setting.device)] * setting.batch
    images = setting.images(*shape)
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        model(images, mask_labels=masks, class_labels=classes).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.01)
        optimizer.step()

    return step


def predictor_for(name: str, setting: Setting) -> Predictor:
    """Weights are random if none ship."""
    cfg, model = setting.config(name), name
    if not cfg.MODEL.WEIGHTS:
        model = str(setting.scratch / "random.safetensors")
        write_weights(Path(model), build_network(cfg).state_dict(), describe(cfg), "")
    options = ["MODEL.MASK2CAMOUFLAGE.DEFORMABLE_OP", setting.op, *setting.options]
    return Predictor(model, device=setting.device, options=options)


def predict(name: str, setting: Setting) -> Work:
    """Predictor with its defaults, from an RGB array to masks."""
    predictor = predictor_for(name, setting)
    photos = [make_scene(0, setting.height, setting.width)[0]] * setting.batch
    return lambda: predictor(photos)


def real_photos(name: str, setting: Setting, options: tuple[Any, ...] = ()) -> Work:
    """A new file at each call, so that second looks count as often as they happen."""
    predictor = Predictor(name, device=setting.device, options=[*setting.options, *options])
    files = cycle(setting.photos)
    return lambda: predictor(list(islice(files, setting.batch)))


def trainer_for(name: str, setting: Setting, data: Path, *options: Any) -> Any:
    """With random weights, and no feature cache."""
    from mask2camouflage.engine.trainer import Trainer

    cfg = model_zoo.get_config(name)
    cfg.MODEL.WEIGHTS, cfg.MODEL.TRUNK.PRETRAINED, cfg.MODEL.DEVICE = "", False, setting.device
    cfg.MODEL.MASK2CAMOUFLAGE.DEFORMABLE_OP, cfg.OUTPUT_DIR = setting.op, str(setting.scratch)
    cfg.DATASETS.TRAIN, cfg.DATASETS.TEST = (str(data),), ()
    cfg.INPUT.TRAIN_SIZE = cfg.INPUT.SQUARE_SIZE or setting.longest
    cfg.SOLVER.IMS_PER_BATCH, cfg.DATALOADER.FEATURE_CACHE = setting.batch, ""
    cfg.merge_from_list([*options, *setting.options])
    return Trainer(cfg)


def take_step(trainer: Any) -> float:
    """Its loss."""
    from detectron2.utils.events import EventStorage

    with EventStorage() as storage:
        trainer.run_step()
    return float(storage.history("total_loss").latest())


def train(name: str, setting: Setting) -> Work:
    """The trainer's own step in float32, on a batch that is ready."""
    write_scenes(setting.scratch / "scenes", 1)
    options = [
        "INPUT.SCALE_RANGE",
        [1, 1],
        "SOLVER.AMP.ENABLED",
        False,
        "DATALOADER.NUM_WORKERS",
        0,
    ]
    trainer = trainer_for(name, setting, setting.scratch / "scenes", *options)
    trainer.data_loader = repeat(next(iter(trainer.data_loader)))
    return lambda: take_step(trainer)


def stanet(fast: bool, setting: Setting) -> Work:
    """The plain form is the equations as written: torch's default layout, and nothing folded."""
    reuse_freed_memory()
    network = build_network(setting.config("stanet/R50")).to(setting.device).eval()
    images = setting.images(768, 768)  # The 1.5x view of 512 x 512.
    if fast:
        network, images = fast_form(network), images.contiguous(memory_format=torch.channels_last)
    else:
        plain_form(network)
    return torch.no_grad()(lambda: network(images))


def write_jpeg(path: Path, width: int, height: int, seed: int = 0) -> Path:
    """A scene with a camera's grain, so that the file is as heavy to decode as a real one."""
    scene = Image.fromarray(make_scene(seed)[0]).resize((width, height))
    grain = np.random.default_rng(seed).integers(0, 12, (height, width, 1), np.uint8)
    Image.fromarray(np.minimum(np.asarray(scene), 240) + grain).save(path, quality=92)
    return path


def jpeg(width: int, height: int, setting: Setting) -> Work:
    path = write_jpeg(setting.scratch / "photo.jpg", width, height)
    predictor = Predictor(device=setting.device)
    if not len(predictor(path)):
        raise RuntimeError("nothing was found, so making the masks would not be timed")
    return lambda: predictor(path)
