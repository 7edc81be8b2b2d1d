"""A frozen trunk's features on disk, so that each training picture passes the trunk once."""

import contextlib
import hashlib
import logging
import os
import shutil
from pathlib import Path

import torch
from detectron2.config import CfgNode
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from ..errors import InputError
from ..io.files import atomic, cache_dir, digest
from ..modeling.trunks import Features, Trunk

logger = logging.getLogger(__name__)

RESERVED_BYTES = 2 * 2**30  # Left free for checkpoints.
HEADER_BYTES = 1024  # More than an entry needs beside its tensors.
_NAME = "[0-9a-f]" * len(digest())
ENTRIES = f"{_NAME}/??/{_NAME}.safetensors"  # Nothing else in the folder is ours to drop.


def _bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data


class FeatureCache:
    """Stands in for `trunk.frozen_features`.

    An entry's name is a hash of the very pixels that enter the trunk, in a folder named by a hash
    of the trunk's frozen weights, its structure and the precision. So no entry can serve other
    photos, other augmentation or another trunk, and runs can share a cache.

    Past `limit` bytes, the entries used longest ago make room. This run's own stay: it goes
    through them in a cycle, so each would be dropped just before its next use.
    """

    def __init__(self, trunk: Trunk, root: Path, settings: str, limit: float) -> None:
        weights = hashlib.sha256()
        for name, tensor in trunk.state_dict(keep_vars=True).items():
            if not tensor.requires_grad:
                weights.update(name.encode())
                weights.update(_bytes(tensor))
        self.trunk = trunk
        self.folder = root / digest(weights.hexdigest(), settings + trunk.structure())
        self.folder.mkdir(parents=True, exist_ok=True)
        self.full = False
        found = {path: path.stat() for path in root.glob(ENTRIES)}
        newest_first = sorted(found, key=lambda path: -found[path].st_mtime_ns)
        self.unused = {path: found[path].st_size for path in newest_first}
        self.room = limit - sum(self.unused.values())
        self._make_room(0)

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
                entry = {name: stored.get_tensor(name) for name in self.trunk.frozen_names()}
            self.unused.pop(path, None)
            with contextlib.suppress(OSError):  # A read-only cache still serves.
                os.utime(path)
            return entry
        except (OSError, SafetensorError):  # Absent, cut short, or made for other blocks.
            pass
        with torch.no_grad():
            computed = self.trunk.frozen_features(image[None])
        # Rounded before use, so a run gives the same losses whether it fills the cache or finds it.
        entry = {name: x[0].half().contiguous().cpu() for name, x in computed.items()}
        self._store(path, entry)
        return entry

    def _make_room(self, size: int) -> bool:
        while self.room < size and self.unused:
            oldest, freed = self.unused.popitem()
            oldest.unlink(missing_ok=True)
            self.room += freed
        return self.room >= size

    def _store(self, path: Path, entry: Features) -> None:
        try:
            self.room += self.unused.pop(path, 0)  # A damaged entry is about to be replaced.
            if not self._make_room(sum(tensor.nbytes for tensor in entry.values()) + HEADER_BYTES):
                raise OSError("this run fills DATALOADER.FEATURE_CACHE_GB")
            if shutil.disk_usage(self.folder).free < RESERVED_BYTES:
                raise OSError("the disk is nearly full")
            with atomic(path) as scratch:
                save_file(entry, scratch)
            self.room -= path.stat().st_size
        except (OSError, SafetensorError) as error:
            if not self.full:
                logger.warning(
                    "%s: %s. Features that do not fit are recomputed.", self.folder, error
                )
            self.full = True


def attach_feature_cache(cfg: CfgNode, model: nn.Module, precision: torch.dtype | None) -> None:
    """Call it once the weights are loaded, as they name the cache's folder."""
    trunk = getattr(getattr(model, "backbone", None), "trunk", None)
    if trunk is None or not trunk.frozen:
        raise InputError(
            'DATALOADER.FEATURE_CACHE needs a frozen trunk (MODEL.TRUNK.FROZEN); or set it to ""'
        )
    if not cfg.INPUT.VARIANTS:
        raise InputError(
            "DATALOADER.FEATURE_CACHE needs INPUT.VARIANTS: no picture repeats without"
        )
    folder, limit = cfg.DATALOADER.FEATURE_CACHE, cfg.DATALOADER.FEATURE_CACHE_GB * 1e9
    root = cache_dir() / "features" if folder == "auto" else Path(folder).expanduser()
    trunk.cache = FeatureCache(trunk, root, repr((cfg.MODEL.TRUNK.NAME, str(precision))), limit)
    logger.info("Trunk features are cached in %s", trunk.cache.folder)
