"""Reading and writing weight files. No file can make them run code."""

import json
import pickle
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from ..errors import InputError
from .files import atomic
from .tensor_names import to_our_layout

FORMAT_VERSION = 1
CLASSIFIER = "head.query_decoder.classifier"
_LFS_POINTER = b"version https://git-lfs"

# NumPy's functions that rebuild its objects. Their modules differ between its versions.
_NUMPY: dict[tuple[str, str], Any] = {
    ("multiarray", "_reconstruct"): np.zeros(1).__reduce__()[0],
    ("multiarray", "scalar"): np.float64(0).__reduce__()[0],
    ("numeric", "_frombuffer"): np.zeros(1).__reduce_ex__(5)[0],
}
# All that a pickle of arrays refers to, under NumPy 1's names and NumPy 2's.
_HARMLESS: dict[tuple[str, str], Any] = {
    (f"numpy.{core}.{module}", name): function
    for core in ("core", "_core")
    for (module, name), function in _NUMPY.items()
} | {
    (module, name): getattr(import_module(module), name)
    for module, name in [
        ("numpy", "ndarray"),
        ("numpy", "dtype"),
        ("collections", "OrderedDict"),
        ("_codecs", "encode"),
    ]
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _HARMLESS:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return _HARMLESS[module, name]


@dataclass
class Weights:
    path: Path
    tensors: dict[str, Tensor]
    config: dict[str, Any] | None = None  # The file's description of its network, if it has one.
    terms: str = ""
    extras: dict[str, Any] = field(default_factory=dict)  # The rest of a checkpoint.

    def classes(self, configured: list[Any]) -> list[Any]:
        """The classes that these weights predict. A bare state dict only tells their number."""
        if self.config:
            return list(self.config["MODEL"]["CLASSES"])
        bias = to_our_layout(self.tensors, ()).get(f"{CLASSIFIER}.bias")
        if bias is None or len(bias) - 1 == len(configured):
            return configured
        return [[number, f"class {number}"] for number in range(1, len(bias))]


def describe_format(config: Mapping[str, Any], terms: str) -> dict[str, str]:
    """The fields that make a safetensors, checkpoint or ONNX file describe itself."""
    return {"format_version": str(FORMAT_VERSION), "config": json.dumps(config), "terms": terms}


def read_description(fields: Mapping[str, Any], path: Path) -> dict[str, Any] | None:
    if "format_version" not in fields:
        return None
    if fields["format_version"] != str(FORMAT_VERSION):
        raise InputError(
            f"{path}: is in format {fields['format_version']}, and this release reads format "
            f"{FORMAT_VERSION}. Upgrade mask2camouflage"
        )
    try:
        description: dict[str, Any] = json.loads(fields["config"])
        list(description["MODEL"]["CLASSES"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: its description of its network is damaged") from error
    return description


def refuse_placeholder(path: Path) -> None:
    """A clone without Git LFS has a few lines of text in each large file's place."""
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(f"{path}: only points to the weights; run `git lfs pull` beside it")


def _read_file(path: Path) -> Any:
    if path.suffix == ".safetensors":
        with safe_open(path, "pt") as file:
            return {**(file.metadata() or {}), "model": file.get_tensors()}
    if path.suffix == ".pkl":
        with path.open("rb") as stream:
            return _ArrayUnpickler(stream, encoding="latin1").load()
    named = [(value, ".".join(name)) for name, value in _HARMLESS.items()]
    dtypes = [type(np.dtype(code)) for code in "?bBhilefd"]
    with torch.serialization.safe_globals([*named, *dtypes]):
        return torch.load(path, map_location="cpu", weights_only=True)


def read_weights(path: Path) -> Weights:
    """A .safetensors file, a torch checkpoint, or one of Detectron2's .pkl files."""
    if not path.is_file():
        raise InputError(f"{path}: no such weight file")
    if path.suffix == ".onnx":
        raise InputError(f"{path}: an ONNX file only predicts; this needs the model's weight file")
    refuse_placeholder(path)
    try:
        content = _read_file(path)
    except Exception as error:  # Each reader has its own many ways to fail on a damaged file.
        # Torch's message advises switching its safety off.
        cause = "damaged, or holds code" if "weights_only" in str(error) else str(error) or "empty"
        raise InputError(f"{path}: cannot be read as weights ({cause})") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds a {type(content).__name__}, not named weights")
    key = next(
        (key for key in ("model", "blobs", "state_dict") if isinstance(content.get(key), dict)),
        None,
    )
    tensors = {
        name: value if isinstance(value, Tensor) else torch.tensor(value)
        for name, value in (content.pop(key) if key else content).items()
        if isinstance(value, Tensor | np.ndarray)
    }
    extras = content if key else {}
    return Weights(
        path, tensors, read_description(extras, path), str(extras.get("terms", "")), extras
    )


def write_weights(
    path: Path, tensors: Mapping[str, Tensor], config: Mapping[str, Any], terms: str
) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path, durable=True) as scratch:
        scratch.write_bytes(save(plain, describe_format(config, terms)))


def summarise(names: Collection[str]) -> str:
    return f"{len(names)} tensors ({', '.join(sorted(names)[:3])}{', ...' * (len(names) > 3)})"


def required_keys(network: nn.Module, optional: Collection[str]) -> set[str]:
    return {key for key in network.state_dict() if key not in optional and "num_batches" not in key}


def fitted(network: nn.Module, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`tensors` as `network` loads them, after it has made room for their optional parts.

    Those are a trunk's adapters: weights may hold any, at any rank, or none.
    """
    renamed = to_our_layout(tensors, network.state_dict())
    for name, module in network.named_modules():
        if fit := getattr(module, "fit_to_weights", None):
            fit(renamed, f"{name}." if name else "")
    return renamed


def load_whole(network: nn.Module, weights: Weights, optional: Collection[str]) -> None:
    """Load all of `weights` into all of `network` but the `optional` keys, or say what is amiss."""
    tensors = fitted(network, weights.tensors)
    state = network.state_dict()
    faults = {
        "leaves unset": required_keys(network, optional) - set(tensors),
        "has no place for": {
            key for key in tensors if key not in state and "num_batches" not in key
        },
        "has other shapes for": {
            key for key in tensors if key in state and tensors[key].shape != state[key].shape
        },
        "holds NaN or infinity in": {
            key for key, tensor in tensors.items() if not tensor.isfinite().all()
        },
    }
    if found := [f"{fault} {summarise(keys)}" for fault, keys in faults.items() if keys]:
        raise InputError(
            f"{weights.path}: not trained weights of this network. Loading {'; '.join(found)}"
        )
    network.load_state_dict(tensors, strict=False)
