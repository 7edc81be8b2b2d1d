"""Workarounds for Detectron2 0.6 and its dependencies, each with its reason."""

import warnings
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.utils import comm
from detectron2.utils.file_io import PathHandler, PathManager
from iopath.common.event_logger import EventLogger

from .config.zoo import SCHEME
from .io import hub
from .io.files import atomic, cache_dir, digest, stamp
from .io.model_files import locate
from .io.weights import fitted, read_weights

# The stock training loader's class histogram uses this alias, which NumPy has removed.
np.int = int  # type: ignore[attr-defined]

# Without its telemetry package, iopath 0.1.9 prints a traceback on first use.
EventLogger.log_event = lambda *_, **__: None

# Detectron2's `comm` uses a deprecated storage class. DDP takes the strides of an axis of length
# one for a mismatch. Neither is anything that a user can act on.
warnings.filterwarnings("ignore", "TypedStorage is deprecated|Grad strides do not match")

# The checkpointer of Detectron2's main branch passes a path through `urlparse`, which leaves one
# slash of the three in mask2camouflage:///absolute/path.
_SHORTENED_SCHEME = SCHEME.removesuffix("/")


class _SafetensorsHandler(PathHandler):
    """The stock checkpointer reads torch files only, so it gets a converted copy."""

    def _get_supported_prefixes(self) -> list[str]:
        return [SCHEME, _SHORTENED_SCHEME, hub.SCHEME]

    def _get_local_path(self, path: str, **_: Any) -> str:
        if not path.startswith(SCHEME):
            path = path.replace(_SHORTENED_SCHEME, f"{SCHEME}/", 1)
        weights = read_weights(locate(path))
        copy = cache_dir() / "weights" / f"{digest(stamp(weights.path))}.pth"
        if not copy.exists():
            with atomic(copy) as scratch:
                torch.save({"model": weights.tensors}, scratch)
        return str(copy)


PathManager.register_handler(_SafetensorsHandler())


_stock_load_model = DetectionCheckpointer._load_model


def _load_model(checkpointer: Any, checkpoint: dict[str, Any]) -> Any:
    """The stock checkpointer would drop adapters of another rank, for their shape."""
    if hasattr(getattr(checkpointer.model, "backbone", None), "fit_to_weights"):
        fitted(checkpointer.model, checkpoint["model"])
    return _stock_load_model(checkpointer, checkpoint)


DetectionCheckpointer._load_model = _load_model


def set_local_group(processes_per_machine: int) -> None:
    """What Detectron2's `launch`, which insists on CUDA, would have told `comm`."""
    comm._LOCAL_PROCESS_GROUP, _ = dist.new_subgroups(processes_per_machine)
