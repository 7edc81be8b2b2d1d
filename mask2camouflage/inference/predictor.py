"""Masks for photos, from any of the networks' files."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, cast, overload

import numpy as np
import torch
from torch import Tensor

from ..aliases import PathLike
from ..config import prediction_config
from ..config.zoo import DEFAULT_THRESHOLD
from ..errors import InputError
from ..io.photos import PhotoLike
from ..modeling.fast.forms import fast_form
from ..modeling.network import Outputs
from ..ops.apple import safely_on
from ..ops.memory import reuse_freed_memory
from .loading import choose_device, load_network, model_file, resolve_model
from .pipeline import Pipeline
from .preprocess import Prepared
from .replay import Replayed
from .result import Result


class Predictor:
    """`Predictor()("owl.jpg")` gives a `Result`, and a list gives a list.

    model: a name such as "dinov2_base", a config file, a weight file that describes itself, a
        run's folder, "hf://owner/repo", or what `export` wrote. By default, "dinov2_small".
    weights: a weight file, run's folder or address for that name or config.
    threshold: the lowest score to return. At 0, the result is all that the evaluator scores.
    device: by default the GPU if there is one.
    options: config overrides, as KEY, VALUE, KEY, VALUE.
    smallest: the length in pixels of the smallest object to search for. Halving it takes about
        four times the work. By default a large photo gets a quick search of about eight looks.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        weights: PathLike | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        device: str | torch.device | None = None,
        options: Sequence[Any] = (),
        smallest: float | None = None,
    ) -> None:
        if not 0 <= threshold <= 1:
            raise InputError(f"the threshold must be between 0 and 1, not {threshold}")
        if smallest is not None:
            if not 1 <= smallest < math.inf:
                raise InputError(f"the smallest object is a length in pixels, not {smallest}")
            options = [*options, "TEST.SMALLEST", round(smallest)]
        self.threshold = threshold
        self.network: Callable[[Tensor], Outputs]
        model = model_file(model, weights) or model
        if str(model).endswith(".onnx"):
            from .onnx_model import OnnxNetwork

            self.source = Path(str(model))
            self.network = onnx = OnnxNetwork(self.source, device)
            self.config = prediction_config(onnx.config, options, model)
            self.device, multiple = torch.device("cpu"), onnx.size_divisibility
        else:
            self.config, loaded = resolve_model(model, weights, options)
            self.device = choose_device(device or self.config.MODEL.DEVICE)
            self.source = loaded.path
            network = load_network(self.config, loaded).to(self.device)
            with safely_on(self.device):
                fast_form(network, self.config.TEST.PRECISION)
            self.network = torch.compile(network) if self.config.MODEL.COMPILE else network
            if self.config.TEST.CUDA_GRAPHS and self.device.type == "cuda":
                self.network = Replayed(self.network)
            multiple = network.size_divisibility
        if self.device.type == "cpu":
            reuse_freed_memory()
        self.pipeline = Pipeline(self.config, multiple)
        self.categories = [(number, name) for number, name in self.config.MODEL.CLASSES]
        self.batch_size = self.pipeline.batcher.photos_at_once(self.device)

    def prepare(self, photo: PhotoLike) -> Prepared:
        """Decode and resize. Threads may do this while the network runs."""
        return self.pipeline.resize.prepare(photo)

    def predict(self, batch: Sequence[Prepared]) -> list[Result]:
        sizes = [item.photo.size[::-1] for item in batch]
        detected = self.pipeline.detect(self.network, batch, sizes, self.threshold, self.device)
        return [
            Result(**vars(found), source=item.photo, categories=self.categories)
            for item, found in zip(batch, detected, strict=True)
        ]

    @overload
    def __call__(self, photos: PhotoLike) -> Result: ...

    @overload
    def __call__(self, photos: list[Any] | tuple[Any, ...]) -> list[Result]: ...

    def __call__(self, photos: Any) -> Result | list[Result]:
        if isinstance(photos, str | np.ndarray | Tensor) or not isinstance(photos, Iterable):
            return self.predict([self.prepare(cast(PhotoLike, photos))])[0]
        prepared, results = map(self.prepare, photos), []
        while batch := list(islice(prepared, self.batch_size)):
            results += self.predict(batch)
        return results
