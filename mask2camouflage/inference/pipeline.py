"""Everything around the network. The Predictor, ONNX files and the evaluator all go through it."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor
from yacs.config import CfgNode

from ..errors import InputError, check_choice
from ..modeling.network import Outputs
from ..ops.dense import computes_bfloat16
from .boxes import Box
from .finds import LIKELY, worthwhile
from .looks import Findings, Planner
from .merging import with_cuts_marked
from .postprocess import Look, Postprocessor
from .preprocess import Resizer, make_batch, padded_shape
from .rendering import Detections, choose, render
from .windows import MOST_STRETCH

Forward = Callable[[Tensor], Outputs]


class Prepared(NamedTuple):
    photo: Image.Image
    resized: Tensor

    @property
    def frame(self) -> Box:
        return Box(0, 0, *self.photo.size)


class _Request(NamedTuple):
    source: Prepared
    size: Sequence[int]  # Of the whole photo's result.
    window: Box


def fed_size(cfg: CfgNode, size: int) -> int:
    """The size at which photos enter the network, if its 1.0x view has `size`."""
    return size * 3 // 2 if cfg.MODEL.VIEWS.FEED_LARGE else size


def build_resizer(cfg: CfgNode) -> Resizer:
    return Resizer(
        fed_size(cfg, cfg.INPUT.SQUARE_SIZE),
        cfg.INPUT.MIN_SIZE_TEST,
        cfg.INPUT.MAX_SIZE_TEST,
        MOST_STRETCH if cfg.TEST.CLOSER_LOOKS else math.inf,
    )


def looks_at_once(device: torch.device) -> int:
    """A CPU is fastest on one picture at a time, which stays in its cache."""
    return 1 if device.type == "cpu" else 8


def half_precision(cfg: CfgNode, device: torch.device) -> torch.dtype | None:
    return torch.bfloat16 if cfg.TEST.PRECISION == "auto" and computes_bfloat16(device) else None


class Pipeline:
    def __init__(self, cfg: CfgNode, size_divisibility: int) -> None:
        keys = cfg.TEST
        check_choice("TEST.PRECISION", keys.PRECISION, ["float32", "auto"])
        if keys.SMALLEST < 0:
            raise InputError(f"the smallest object must have a length, not {keys.SMALLEST} pixels")
        self.cfg = cfg.clone()
        # Read now: the trainer refuses a key that nothing has read by the end of the first step.
        self.most_detections = keys.DETECTIONS_PER_IMAGE
        self.resize = build_resizer(cfg)
        self.mean, self.std = list(cfg.MODEL.PIXEL_MEAN), list(cfg.MODEL.PIXEL_STD)
        self.size_divisibility = size_divisibility
        self.postprocess = Postprocessor(keys.EXPECTED_IOU_SCORES, keys.SPLIT_DISTANT_PARTS)
        self.plan = Planner(
            keys.SECOND_LOOK, keys.CLOSER_LOOKS, keys.SMALLEST, cfg.MODEL.MASK2CAMOUFLAGE.QUERIES
        )

    def batch(self, images: Sequence[Tensor]) -> Tensor:
        shapes = [image.shape[1:] for image in images]
        return make_batch(images, self.mean, self.std, padded_shape(shapes, self.size_divisibility))

    @torch.no_grad()
    def detect(
        self,
        network: Forward,
        photos: Sequence[Prepared],
        sizes: Sequence[Sequence[int]],
        threshold: float,
    ) -> list[Detections]:
        """Results of the given `sizes`."""
        plans = [self.plan(item.frame) for item in photos]
        wanted = {index: next(plan) for index, plan in enumerate(plans)}
        done: dict[int, Findings] = {}
        while wanted:
            requests = [
                _Request(photos[index], sizes[index], window)
                for index, windows in wanted.items()
                for window in windows
            ]
            seen = iter(self._look(network, requests))
            for index, windows in list(wanted.items()):
                try:
                    wanted[index] = plans[index].send([next(seen) for _ in windows])
                except StopIteration as end:
                    done[index] = end.value
                    del wanted[index]
        return [
            self._result(done[index], item, size, threshold)
            for index, (item, size) in enumerate(zip(photos, sizes, strict=True))
        ]

    def _result(
        self, findings: Findings, item: Prepared, size: Sequence[int], threshold: float
    ) -> Detections:
        choices = choose(findings.finds, threshold, self.cfg.TEST.DROP_DUPLICATES)
        # As in Detectron2, a negative limit is none.
        most = self.most_detections if self.most_detections >= 0 else len(choices)
        kept, left_out = choices[:most], choices[most:]
        found = render(kept, findings.finds, item.frame, size, item.resized.device)
        return found._replace(crowded=findings.crowded or any(x.score >= LIKELY for x in left_out))

    def _look(self, network: Forward, requests: Sequence[_Request]) -> list[Look]:
        """The networks see their padding, so only pictures that pad alike share a batch."""
        square, device = self.resize.square, requests[0].source.resized.device
        half, at_once = half_precision(self.cfg, device), looks_at_once(device)
        seen: dict[int, Look] = {}
        for start in range(0, len(requests), at_once):
            groups: dict[tuple[int, int], dict[int, Tensor]] = defaultdict(dict)
            for index, (source, _, window) in enumerate(requests[start : start + at_once], start):
                whole = window == source.frame
                image = source.resized if whole else self.resize(source.photo, window).to(device)
                shapes = [(square, square), image.shape[1:]]
                groups[padded_shape(shapes, self.size_divisibility)][index] = image
            for padded, images in groups.items():
                batch = make_batch(list(images.values()), self.mean, self.std, padded)
                with torch.autocast(device.type, half) if half else nullcontext():
                    outputs = network(batch)
                for row, (index, image) in enumerate(images.items()):
                    own = {name: output[row] for name, output in outputs.items()}
                    seen[index] = self._read(own, padded, image.shape[1:], requests[index])
        return [seen[index] for index in range(len(requests))]

    def _read(
        self, outputs: Outputs, padded: Sequence[int], valid: Sequence[int], request: _Request
    ) -> Look:
        source, (height, width), window = request
        placed = window.mapped(source.frame, Box(0, 0, width, height))
        left, top, right, bottom = placed.whole_pixels()
        size = (max(1, bottom - top), max(1, right - left))
        # Whatever the caller's precision: a mask's area passes float16's range.
        with torch.autocast(source.resized.device.type, enabled=False):
            look = self.postprocess(outputs, padded, valid, window, size)
        if window == source.frame:
            return look
        # A search may hold a thousand looks, so each keeps only what matters.
        finds = with_cuts_marked(worthwhile(look.finds), source.frame)
        return look._replace(finds=[replace(x, logits=x.logits.clone()) for x in finds])
