"""Checkpoints that a kill or a full disk cannot damage."""

import io
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.checkpoint.c2_model_loading import convert_c2_detectron_names
from detectron2.config import CfgNode
from detectron2.utils import comm
from detectron2.utils.file_io import PathManager
from torch import nn

from ..config import describe
from ..config.zoo import SCHEME
from ..errors import InputError
from ..io.files import atomic
from ..io.hub import is_address
from ..io.model_files import locate
from ..io.tensor_names import to_our_layout
from ..io.weights import (
    Weights,
    describe_format,
    load_whole,
    read_weights,
    write_weights,
)

logger = logging.getLogger(__name__)

_PERIODIC = re.compile(r"model_\d+\.pth")


def fetch_weights(name: str) -> Weights:
    """MODEL.WEIGHTS: whatever `locate` finds, or an address that Detectron2 can fetch."""
    remote = "://" in name and not (name.startswith(SCHEME) or is_address(name))
    weights = read_weights(Path(PathManager.get_local_path(name)) if remote else locate(name))
    if "conv1_w" in weights.tensors:  # Caffe2's names, as in Detectron2's ImageNet ResNets.
        blobs = {
            key: blob for key, blob in weights.tensors.items() if not key.endswith("_momentum")
        }
        weights.tensors, _ = convert_c2_detectron_names(blobs)
        weights.extras["caffe2"] = True
    return weights


def downloaded_keys_of(model: nn.Module) -> set[str]:
    """The tensors that come by name. A model that is not ours has none."""
    return set(getattr(model, "downloaded", ()))


def load_weights(model: nn.Module, name: str) -> None:
    load_whole(model, fetch_weights(name), downloaded_keys_of(model))


class RunFolder:
    """An output folder. Its .pth files are Detectron2 checkpoints that describe themselves."""

    def __init__(self, folder: str) -> None:
        self.path = Path(folder)
        self.pointer = self.path / "last_checkpoint"
        self.best = self.path / "model_best.pth"

    def models(self) -> list[Path]:
        return sorted(self.path.glob("model_*.pth")) + sorted(self.path.glob("model_*.safetensors"))

    def latest(self) -> Path | None:
        if (
            self.pointer.is_file()
            and (named := self.path / self.pointer.read_text().strip()).is_file()
        ):
            return named
        checkpoints = [path for path in self.models() if path.suffix == ".pth"]
        return max(checkpoints, key=lambda path: path.stat().st_mtime_ns, default=None)

    def read_latest(self) -> Weights | None:
        """Read by the main process for all, so that machines need not share a disk."""
        path = self.latest() if comm.is_main_process() else None
        shared = [read_weights(path) if path else None]
        if comm.get_world_size() > 1:
            dist.broadcast_object_list(shared)
        return shared[0]

    def refuse_if_used(self) -> None:
        if found := self.models():
            raise InputError(
                f"{self.path}: holds another run's {found[0].name}. "
                "Continue that run with --resume, or choose another OUTPUT_DIR"
            )

    def remove_scraps(self) -> None:
        for scrap in self.path.glob(".partial-*"):  # What a killed run was writing.
            scrap.unlink()

    def write(self, name: str, checkpoint: dict[str, Any], kept: int) -> None:
        """Then only the last `kept` numbered checkpoints stay."""
        path = self.path / f"{name}.pth"
        # Through memory, as torch would report a full disk as an unrelated RuntimeError.
        content = io.BytesIO()
        torch.save(checkpoint, content)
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
        numbered = [path for path in self.models() if _PERIODIC.fullmatch(path.name)]
        for old in numbered[: -max(1, kept)]:
            if old != self.latest():
                old.unlink()
        logger.info("Saved %s", path)


class RunCheckpointer(DetectionCheckpointer):
    """Detectron2's checkpointer, writing whole files or none, and reading no code.

    `state` gives what the trainer needs in order to resume.
    """

    def __init__(self, cfg: CfgNode, model: nn.Module, state: Callable[[], dict[str, Any]]) -> None:
        super().__init__(model, cfg.OUTPUT_DIR)
        self.cfg, self.state, self.folder = cfg, state, RunFolder(cfg.OUTPUT_DIR)
        self.terms = ""
        self.by_name = downloaded_keys_of(model)  # A .safetensors file leaves these out.

    def note_origin(self, weights: Weights) -> None:
        """Derived weights keep their source's terms, and a trunk that is not the one by name."""
        self.terms = weights.terms
        state = self.model.state_dict()
        tensors = to_our_layout(weights.tensors, state)
        self.by_name = {
            key
            for key in self.by_name
            if key not in tensors
            or tensors[key].shape != state[key].shape
            or torch.equal(tensors[key].float(), state[key].float().cpu())
        }

    def save(self, name: str, **extras: Any) -> None:
        if not self.save_to_disk:
            return
        tensors, description = self.model.state_dict(), describe(self.cfg)
        if name in ("model_final", "model_best"):
            own = {key: tensor for key, tensor in tensors.items() if key not in self.by_name}
            write_weights(self.folder.path / f"{name}.safetensors", own, description, self.terms)
        checkpoint = {"model": tensors, **describe_format(description, self.terms), **self.state()}
        checkpoint |= {key: part.state_dict() for key, part in self.checkpointables.items()}
        self.folder.write(name, checkpoint | extras, self.cfg.SOLVER.CHECKPOINTS_KEPT)

    def restore(self, weights: Weights, checkpointables: list[str] | None = None) -> None:
        self.note_origin(weights)
        load_whole(self.model, weights, downloaded_keys_of(self.model))
        for key in self.checkpointables if checkpointables is None else checkpointables:
            if key in weights.extras:
                self.checkpointables[key].load_state_dict(weights.extras[key])

    def load(self, path: str, checkpointables: list[str] | None = None) -> dict[str, Any]:
        """The model and what was given to `add_checkpointable`. To go on training, resume."""
        if not path:
            return {}
        weights = fetch_weights(path)
        self.restore(weights, checkpointables)
        return weights.extras
