"""Everything around the network. The Predictor, ONNX files and the evaluator all go through it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor
from yacs.config import CfgNode

from ..modeling.network import Outputs
from .postprocess import Detections, Postprocessor
from .preprocess import Resizer, make_batch, padded_shape
from .second_look import closer_window, confidence, placed


class Prepared(NamedTuple):
    photo: Image.Image
    resized: Tensor


class _Look(NamedTuple):
    outputs: Outputs
    padded: Sequence[int]
    valid: Sequence[int]

    @property
    def filled(self) -> list[float]:
        return [part / whole for part, whole in zip(self.valid, self.padded, strict=True)]


def fed_size(cfg: CfgNode, size: int) -> int:
    """The size at which photos enter the network, if its 1.0x view has `size`."""
    return size * 3 // 2 if cfg.MODEL.VIEWS.FEED_LARGE else size


def build_resizer(cfg: CfgNode) -> Resizer:
    return Resizer(
        fed_size(cfg, cfg.INPUT.SQUARE_SIZE), cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST
    )


class Pipeline:
    def __init__(self, cfg: CfgNode, size_divisibility: int) -> None:
        self.resize = build_resizer(cfg)
        self.mean, self.std = list(cfg.MODEL.PIXEL_MEAN), list(cfg.MODEL.PIXEL_STD)
        self.size_divisibility = size_divisibility
        self.second_look = cfg.TEST.SECOND_LOOK
        self.postprocess = Postprocessor(
            cfg.TEST.DETECTIONS_PER_IMAGE,
            cfg.TEST.EXPECTED_IOU_SCORES,
            cfg.TEST.DROP_DUPLICATES,
            cfg.TEST.SPLIT_DISTANT_PARTS,
        )

    def batch(self, images: Sequence[Tensor]) -> Tensor:
        return make_batch(images, self.mean, self.std, self.size_divisibility)

    @torch.no_grad()
    def detect(
        self,
        network: Callable[[Tensor], Outputs],
        photos: Sequence[Prepared],
        sizes: Sequence[Sequence[int]],
        threshold: float,
    ) -> list[Detections]:
        """Results of the given `sizes`."""
        first = self._look(network, [item.resized for item in photos])
        windows = {
            index: window
            for index, look in enumerate(first)
            if self.second_look
            and (window := closer_window(look.outputs, look.filled, self.second_look))
        }
        crops = []
        for index, window in windows.items():
            photo, resized = photos[index]
            crops.append(self.resize(photo.crop(window.box(*photo.size))).to(resized.device))
        second = dict(zip(windows, self._look(network, crops), strict=True))

        found = []
        for index, (look, size) in enumerate(zip(first, sizes, strict=True)):
            closer = second.get(index)
            before, after = (confidence(x.outputs) for x in (look, closer)) if closer else (1, 0)
            if closer is None or after < before / 2:  # No closer look, or it lost the object.
                found.append(self.postprocess(*look, size, threshold))
                continue
            left, top, right, bottom = box = windows[index].box(size[1], size[0])
            # Anything looks like something from close by, so the first look's doubt still counts.
            trust = min(1, before / after) ** 0.5
            within = self.postprocess(*closer, (bottom - top, right - left), threshold, trust)
            found.append(placed(within, box, size))
        return found

    def _look(self, network: Callable[[Tensor], Outputs], images: Sequence[Tensor]) -> list[_Look]:
        """The networks see their padding, so only images that pad alike share a batch."""
        groups = defaultdict(list)
        for index, image in enumerate(images):
            groups[padded_shape([image.shape[1:]], self.size_divisibility)].append(index)
        looks = {}
        for padded, members in groups.items():
            outputs = network(self.batch([images[index] for index in members]))
            for row, index in enumerate(members):
                own = {name: output[row] for name, output in outputs.items()}
                looks[index] = _Look(own, padded, images[index].shape[1:])
        return [looks[index] for index in range(len(images))]
