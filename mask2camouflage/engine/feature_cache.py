"""A frozen trunk's features on disk, so that each training picture passes the trunk once."""

import hashlib
import logging
import shutil
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ..io.files import atomic, digest
from ..modeling.trunks import Features, Trunk

logger = logging.getLogger(__name__)

RESERVED_BYTES = 2 * 2**30  # Left free for checkpoints.


def _bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data


class FeatureCache:
    """Stands in for `trunk.frozen_features`.

    An entry's name is a hash of the very pixels that enter the trunk, in a folder named by a hash
    of the trunk's frozen weights, its structure and the precision. So no entry can serve other
    photos, other augmentation or another trunk, and runs can share a cache.
    """

    def __init__(self, trunk: Trunk, root: Path, settings: str) -> None:
        weights = hashlib.sha256()
        for name, tensor in trunk.state_dict(keep_vars=True).items():
            if not tensor.requires_grad:
                weights.update(name.encode())
                weights.update(_bytes(tensor))
        self.trunk = trunk
        self.folder = root / digest(weights.hexdigest(), settings + trunk.structure())
        self.folder.mkdir(parents=True, exist_ok=True)
        self.full = False

    def __call__(self, images: Tensor) -> Features:
        entries = [self._entry(image) for image in images]
        return {
            name: torch.stack([entry[name].to(images.device).float() for entry in entries])
            for name in self.trunk.frozen_names()
        }

    def _entry(self, image: Tensor) -> Features:
        key = digest(hashlib.sha256(_bytes(image)).hexdigest(), tuple(image.shape))
        path = self.folder / key[:2] / f"{key}.safetensors"
        try:
            with safe_open(path, "pt") as stored:
                return {name: stored.get_tensor(name) for name in self.trunk.frozen_names()}
        except (OSError, SafetensorError):  # Absent, cut short, or made for other blocks.
            pass
        with torch.no_grad():
            computed = self.trunk.frozen_features(image[None])
        # Rounded before use, so a run gives the same losses whether it fills the cache or finds it.
        entry = {name: x[0].half().contiguous().cpu() for name, x in computed.items()}
        self._store(path, entry)
        return entry

    def _store(self, path: Path, entry: Features) -> None:
        try:
            if shutil.disk_usage(self.folder).free < RESERVED_BYTES:
                raise OSError("the disk is nearly full")
            with atomic(path) as scratch:
                save_file(entry, scratch)
        except (OSError, SafetensorError) as error:
            if not self.full:
                logger.warning(
                    "%s: %s. Features that do not fit are recomputed.", self.folder, error
                )
            self.full = True
