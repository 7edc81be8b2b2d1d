"""The model that is looked into. Its weights and trunk are loaded only for what needs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor
from yacs.config import CfgNode

from ..config import prediction_config
from ..config.zoo import DEFAULT_MODEL
from ..errors import InputError
from ..inference.loading import load_network, model_file, resolve_config
from ..inference.onnx_model import OnnxNetwork
from ..inference.pipeline import Pipeline
from ..inference.predictor import Predictor
from ..inference.preprocess import padded_shape
from ..io.photos import PhotoLike
from ..io.weights import Weights, fitted
from ..modeling.build import build_network
from ..modeling.network import Network


@dataclass
class Subject:
    name: str
    cfg: CfgNode
    weights: Weights | None = None
    onnx: Path | None = None
    terms: str = ""
    options: Sequence[Any] = ()
    describes_itself: bool = False  # Or else `name` is that of its config.

    @classmethod
    def named(
        cls, model: str | None, weights: str | None, options: Sequence[Any] = ()
    ) -> "Subject":
        if not model:
            model, weights = weights or DEFAULT_MODEL, None
        file = model_file(model, weights)
        if file and file.suffix == ".onnx":
            exported = OnnxNetwork(file, "cpu")
            cfg = prediction_config(exported.config, options, file)
            return cls(model, cfg, None, file, exported.terms, options, describes_itself=True)
        cfg, loaded = resolve_config(file or model, weights, options)
        terms = loaded.terms if loaded else ""
        return cls(model, cfg, loaded, None, terms, options, describes_itself=bool(file))

    @property
    def file(self) -> Path | None:
        return self.weights.path if self.weights else self.onnx

    def untrained(self) -> Network:
        """The network's shape, with random weights. Nothing is downloaded for it."""
        cfg = self.cfg.clone()
        cfg.MODEL.TRUNK.PRETRAINED = False
        network = build_network(cfg).eval()
        if self.weights:
            fitted(network, self.weights.tensors)  # Makes room for their adapters.
        return network

    def trained(self) -> Network:
        if self.weights is None:
            lack = "an ONNX file shows only its outputs" if self.onnx else "comes without weights"
            raise InputError(f"{self.name}: {lack}; drawing needs a trained weight file")
        return load_network(self.cfg, self.weights)

    def predictor(self, device: str | None) -> Predictor:
        model, weights = (self.file, None) if self.describes_itself else (self.name, self.file)
        return Predictor(model, weights, device=device, options=self.options)

    def first_look(self, network: Network, photo: PhotoLike) -> tuple[Tensor, Sequence[int]]:
        """The network's input for the whole photo, and the size of the photo in its corner."""
        pipeline = Pipeline(self.cfg, network.size_divisibility)
        image, square = pipeline.resize.prepare(photo).resized, pipeline.resize.square
        shape = padded_shape([(square, square), image.shape[1:]], network.size_divisibility)
        return pipeline.normalise([image], shape, image.device), image.shape[1:]
