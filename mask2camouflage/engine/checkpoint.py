"""Checkpoints that a kill or a full disk cannot damage, and loading starting weights."""

import io
import logging
import re
from pathlib import Path
from typing import Any

import torch
from detectron2.checkpoint.c2_model_loading import convert_c2_detectron_names
from detectron2.config import CfgNode
from detectron2.utils.file_io import PathManager
from torch import nn

from ..config import describe
from ..config.zoo import SCHEME, weights_file
from ..errors import InputError
from ..io.files import atomic
from ..io.tensor_names import to_our_layout
from ..io.weights import (
    CLASSIFIER,
    Weights,
    describe_format,
    load_whole,
    read_weights,
    write_weights,
)

logger = logging.getLogger(__name__)

_PERIODIC = re.compile(r"model_\d+\.pth")


def fetch_weights(name: str) -> Weights:
    """MODEL.WEIGHTS: a path, a shipped model, or an address that Detectron2 can fetch."""
    remote = "://" in name and not name.startswith(SCHEME)
    weights = read_weights(Path(PathManager.get_local_path(name)) if remote else weights_file(name))
    if "conv1_w" in weights.tensors:  # Caffe2's names, as in Detectron2's ImageNet ResNets.
        blobs = {
            key: blob for key, blob in weights.tensors.items() if not key.endswith("_momentum")
        }
        weights.tensors, _ = convert_c2_detectron_names(blobs)
        weights.extras["caffe2"] = True
    return weights


def load_weights(model: Any, name: str) -> None:
    load_whole(model, fetch_weights(name), model.downloaded)


def load_starting_weights(model: Any, weights: Weights, classes: list[Any]) -> None:
    """Training may start from a bare trunk, or from a model of other classes."""
    state = model.state_dict()
    tensors = to_our_layout(weights.tensors, state)
    fresh = set(model.downloaded)
    if any(key.startswith("head.") for key in tensors):
        if len(weights.classes(classes)) != len(classes):
            logger.info(
                "The data has other classes than %s, so the classifier starts anew.", weights.path
            )
            fresh |= {key for key in state if key.startswith(CLASSIFIER)}
            tensors = {
                key: value for key, value in tensors.items() if not key.startswith(CLASSIFIER)
            }
    else:
        if weights.extras.get("caffe2") and "backbone.trunk.net.stem.conv1.weight" not in state:
            raise InputError(
                f'{weights.path}: a Caffe2 ResNet needs MODEL.TRUNK.NAME "build_resnet_backbone"'
            )
        tensors = {key: value for key, value in tensors.items() if key in state}
        if not tensors:
            raise InputError(f"{weights.path}: holds nothing that fits this network or its trunk")
        # Caffe2's norms come with their statistics already folded in.
        fresh |= {
            key for key in state if not key.startswith("backbone.trunk.net.") or ".running_" in key
        }
    logger.info("Starting from the weights in %s.", weights.path)
    load_whole(model, Weights(weights.path, tensors), fresh)


class Checkpoints:
    """One output folder. Its .pth files are Detectron2 checkpoints that describe themselves."""

    def __init__(self, cfg: CfgNode) -> None:
        self.cfg = cfg
        self.folder = Path(cfg.OUTPUT_DIR)
        self.pointer = self.folder / "last_checkpoint"
        self.best = self.folder / "model_best.pth"

    def existing(self) -> list[Path]:
        return sorted(self.folder.glob("model_*.pth")) + sorted(
            self.folder.glob("model_*.safetensors")
        )

    def _periodic(self) -> list[Path]:
        return [path for path in self.existing() if _PERIODIC.fullmatch(path.name)]

    def latest(self) -> Path | None:
        if (
            self.pointer.is_file()
            and (named := self.folder / self.pointer.read_text().strip()).is_file()
        ):
            return named
        checkpoints = [path for path in self.existing() if path.suffix == ".pth"]
        return max(checkpoints, key=lambda path: path.stat().st_mtime_ns, default=None)

    def save(self, name: str, model: nn.Module, terms: str, **state: Any) -> Path:
        path = self.folder / f"{name}.pth"
        # Through memory, as torch would report a full disk as an unrelated RuntimeError.
        content = io.BytesIO()
        torch.save(
            {"model": model.state_dict(), **describe_format(describe(self.cfg), terms), **state},
            content,
        )
        try:
            with atomic(path, durable=True) as scratch:
                scratch.write_bytes(content.getbuffer())
            if path != self.best:
                with atomic(self.pointer, durable=True) as scratch:
                    scratch.write_text(path.name)
        except OSError as error:
            raise InputError(
                f"{path}: could not be written ({error}). Earlier checkpoints are intact"
            ) from error
        for old in self._periodic()[: -max(1, self.cfg.SOLVER.CHECKPOINTS_KEPT)]:
            if old != self.latest():
                old.unlink()
        logger.info("Saved %s", path)
        return path

    def save_portable(self, name: str, model: nn.Module, terms: str, omitted: set[str]) -> None:
        tensors = {key: value for key, value in model.state_dict().items() if key not in omitted}
        write_weights(self.folder / f"{name}.safetensors", tensors, describe(self.cfg), terms)

    def refuse_if_used(self) -> None:
        if found := self.existing():
            raise InputError(
                f"{self.folder}: holds another run's {found[0].name}. "
                "Continue that run with --resume, or choose another OUTPUT_DIR"
            )

    def prepare_folder(self) -> None:
        for scrap in self.folder.glob(".partial-*"):  # What a killed run was writing.
            scrap.unlink()
        with atomic(self.folder / "config.yaml") as scratch:
            scratch.write_text(self.cfg.dump())
