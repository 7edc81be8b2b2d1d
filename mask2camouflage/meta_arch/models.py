"""The two meta-architectures."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY, build_backbone
from detectron2.utils import events
from torch import Tensor

from ..aliases import Record
from ..config.unused_keys import UNUSED_KEYS
from ..errors import InputError, check_choice
from ..inference.instances import to_instances
from ..inference.pipeline import Pipeline
from ..inference.preprocess import Prepared
from ..io.lazy_photo import LazyPhoto
from ..io.photos import photo_from_tensor
from ..io.weights import fitted, required_keys, summarise
from ..modeling import build
from ..modeling.layers import Recomputable, is_hooked
from ..modeling.mask2camouflage.losses import SetCriterion
from ..modeling.mask2camouflage.matcher import LossWeights
from ..modeling.mask2camouflage.pixel_decoder import PixelDecoder
from ..modeling.network import Network, Outputs, Target
from ..modeling.stanet.loss import stanet_loss
from ..modeling.targets import uploaded
from ..modeling.trunks import Trunk
from .fast_copy import FastCopy
from .truth import objects_per_photo, targets_of

_STOCK_THRESHOLD, _ = UNUSED_KEYS["MODEL.ROI_HEADS.SCORE_THRESH_TEST"]


def reports_full_memory(device: torch.device) -> bool:
    """Whether running out is an error to recover from. On a CPU, the process is killed instead."""
    return device.type == "cuda"


class Segmenter(Network):
    """Takes Detectron2's records. Gives losses, or "instances", "foreground" and "crowded"."""

    def __init__(self, cfg: CfgNode) -> None:
        backbone = build_backbone(cfg)
        head = build.build_head(cfg, backbone)
        super().__init__(backbone, head, build.build_class_reader(cfg, backbone))
        if cfg.INPUT.FORMAT != "RGB":
            raise InputError('these networks need INPUT.FORMAT "RGB"')
        self.pipeline = Pipeline(cfg, self.size_divisibility)
        # Detectron2's demos set this key. Its default would cut off what the evaluator scores.
        threshold = cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST
        self.threshold = 0 if threshold == _STOCK_THRESHOLD else threshold
        self.downloaded = build.downloaded_keys(cfg, self)
        self.unloaded_keys = required_keys(self, self.downloaded)
        self.compiled = torch.compile(Network.outputs) if cfg.MODEL.COMPILE else Network.outputs
        scope = cfg.SOLVER.ACTIVATION_CHECKPOINTING
        check_choice("SOLVER.ACTIVATION_CHECKPOINTING", scope, ["auto", "none", "layers", "all"])
        if scope == "auto":
            scope = "none" if reports_full_memory(torch.device(cfg.MODEL.DEVICE)) else "layers"
        self.recompute(scope)
        self.fast_copy = FastCopy()

    def recompute(self, scope: str) -> None:
        """Widen activation checkpointing to the "layers" or to "all"."""
        self.recomputed = scope
        for module in self.modules():
            chosen = scope == "all" or (
                scope == "layers" and isinstance(module, Trunk | PixelDecoder)
            )
            if chosen and isinstance(module, Recomputable):
                module.recompute_activations()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def outputs(self, images: Tensor) -> Outputs:
        return self.compiled(self, images)

    @property
    def predicts_by_copy(self) -> bool:
        """Not with a user's hooks or `outputs`, which may keep things on their own module."""
        is_ours = type(self).outputs is Segmenter.outputs and not is_hooked(self)
        return self.pipeline.precision != "float32" and is_ours

    def train(self, mode: bool = True) -> Self:
        self.fast_copy.held = None
        return super().train(mode)

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Also takes the authors' layout, and notes what no weights have set so far."""
        tensors = fitted(self, state_dict)
        result = super().load_state_dict(tensors, *args, **kwargs)
        self.unloaded_keys -= set(tensors)
        return result._replace(
            missing_keys=[key for key in result.missing_keys if key not in self.downloaded]
        )

    def forward(self, inputs: Sequence[Record]) -> Any:
        if self.training:
            self.unloaded_keys = set()
            device = self.device
            images = self.pipeline.batch([uploaded(record["image"], device) for record in inputs])
            outputs = self.outputs(images)
            targets = targets_of(inputs, images.shape[2:], device)
            with torch.autocast(device.type, enabled=False):
                return self.losses(outputs, targets, inputs)
        if self.unloaded_keys:
            raise InputError(
                f"no weights have set {summarise(self.unloaded_keys)}, so predictions would be "
                "noise. Load trained weights (MODEL.WEIGHTS)"
            )
        sizes = [
            (
                record.get("height", record["image"].shape[1]),
                record.get("width", record["image"].shape[2]),
            )
            for record in inputs
        ]
        photos = [self._prepared(record) for record in inputs]
        network: Network = self
        # A part that is left in training mode, as for Monte Carlo dropout, has no fast form.
        if self.predicts_by_copy and not any(part.training for part in self.modules()):
            network = self.fast_copy.of(self, self.pipeline.precision)
        detected = self.pipeline.detect(network.outputs, photos, sizes, self.threshold, self.device)
        return [
            {
                "instances": to_instances(found).to(self.device),
                "foreground": torch.from_numpy(found.foreground).to(self.device),
                "crowded": found.crowded,
            }
            for found in detected
        ]

    def losses(
        self, outputs: Outputs, targets: list[Target], inputs: Sequence[Record]
    ) -> dict[str, Tensor]:
        raise NotImplementedError

    def _prepared(self, record: Record) -> Prepared:
        image, square = record["image"], self.pipeline.resize.square
        photo = record.get("photo") or LazyPhoto(photo_from_tensor(image))
        # Detectron2's stock predictor and mapper cannot stretch to a square, so it is done here.
        if square and image.shape[1:] != (square, square):
            image = self.pipeline.resize(photo.reduced)
        return Prepared(photo, image)


@META_ARCH_REGISTRY.register()
class Mask2Camouflage(Segmenter):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg)
        keys = cfg.MODEL.MASK2CAMOUFLAGE
        weights = LossWeights(
            keys.CLASS_WEIGHT,
            keys.MASK_WEIGHT,
            keys.DICE_WEIGHT,
            keys.NO_OBJECT_WEIGHT,
            keys.FOCAL_LOSS,
        )
        self.criterion = SetCriterion(weights, keys.POINTS)

    def losses(
        self, outputs: Outputs, targets: list[Target], inputs: Sequence[Record]
    ) -> dict[str, Tensor]:
        # Our trainer counts over all the passes of a step; any other gives one pass a step.
        objects = inputs[0].get("objects_per_photo") or objects_per_photo(inputs)
        return self.criterion(outputs, targets, objects)


@META_ARCH_REGISTRY.register()
class STANet(Segmenter):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg)
        self.steps = cfg.SOLVER.MAX_ITER

    def losses(
        self, outputs: Outputs, targets: list[Target], inputs: Sequence[Record]
    ) -> dict[str, Tensor]:
        try:
            step = events.get_event_storage().iter
        except AssertionError:  # Called outside any trainer.
            step = 0
        return stanet_loss(outputs, targets, step / self.steps)
