"""Everything around the network. The Predictor, ONNX files and the evaluator all go through it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from yacs.config import CfgNode

from ..errors import InputError
from ..modeling.fast.precision import half_precision
from ..ops.apple import safely_on
from .batches import Batcher, Forward, Request
from .finds import LIKELY, worthwhile
from .looks import Findings, Planner
from .merging import with_cuts_marked
from .postprocess import Look, Postprocessor
from .preprocess import Normaliser, Prepared, Resizer, padded_shape
from .rendering import Detections, choose, maps_of, render
from .windows import MOST_STRETCH

HOST = torch.device("cpu")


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


class Pipeline:
    def __init__(self, cfg: CfgNode, size_divisibility: int) -> None:
        keys = cfg.TEST
        half_precision(keys.PRECISION, HOST)  # A misspelt one is refused before any work.
        if keys.SMALLEST < 0:
            raise InputError(f"the smallest object must have a length, not {keys.SMALLEST} pixels")
        self.precision, self.each_once = keys.PRECISION, keys.DROP_DUPLICATES
        self.most_detections = keys.DETECTIONS_PER_IMAGE
        self.resize, self.size_divisibility = build_resizer(cfg), size_divisibility
        self.normalise = Normaliser(tuple(cfg.MODEL.PIXEL_MEAN), tuple(cfg.MODEL.PIXEL_STD))
        searches = keys.CLOSER_LOOKS or keys.SMALLEST > 0
        self.postprocess = Postprocessor(
            keys.EXPECTED_IOU_SCORES, keys.SPLIT_DISTANT_PARTS, with_hints=searches
        )
        self.batcher = Batcher(self.resize, self.normalise, self.postprocess, size_divisibility)
        self.plan = Planner(
            keys.SECOND_LOOK,
            keys.CLOSER_LOOKS,
            keys.SMALLEST,
            cfg.MODEL.MASK2CAMOUFLAGE.QUERIES,
            keys.EXPECTED_IOU_SCORES,
        )

    def batch(self, images: Sequence[Tensor]) -> Tensor:
        padded = padded_shape([image.shape[1:] for image in images], self.size_divisibility)
        return self.normalise(images, padded, images[0].device)

    @torch.no_grad()
    def detect(
        self,
        network: Forward,
        photos: Sequence[Prepared],
        sizes: Sequence[Sequence[int]],
        threshold: float,
        device: torch.device = HOST,
    ) -> list[Detections]:
        """Results of the given `sizes`, from a network on `device`."""
        plans = [self.plan(item.frame) for item in photos]
        wanted = {index: next(plan) for index, plan in enumerate(plans)}
        done: dict[int, Detections] = {}
        while wanted:
            requests = [
                Request(photos[index], sizes[index], window)
                for index, windows in wanted.items()
                for window in windows
            ]
            with safely_on(device):
                seen = iter(self._look(network, requests, device))
            for index, windows in list(wanted.items()):
                try:
                    wanted[index] = plans[index].send([next(seen) for _ in windows])
                except StopIteration as end:
                    done[index] = self._result(end.value, photos[index], sizes[index], threshold)
                    del wanted[index]
        return [done[index] for index in range(len(photos))]

    def _result(
        self, findings: Findings, item: Prepared, size: Sequence[int], threshold: float
    ) -> Detections:
        finds, crowded, foreground = findings
        choices = choose(finds, threshold, self.each_once)
        # As in Detectron2, a negative limit is none.
        most = self.most_detections if self.most_detections >= 0 else len(choices)
        crowded |= any(choice.score >= LIKELY for choice in choices[most:])
        # A view would keep its whole batch's maps for as long as the result lives.
        maps = maps_of(finds) if foreground is None else [(item.frame, foreground.copy())]
        return render(choices[:most], maps, item.frame, size, crowded)

    def _look(
        self, network: Forward, requests: Sequence[Request], device: torch.device
    ) -> list[Look]:
        seen: dict[int, Look] = {}
        half = half_precision(self.precision, device)
        for index, scored in self.batcher(network, requests, device, half):
            request = requests[index]
            seen[index] = look = self.postprocess.look(scored, request.window)
            if not request.is_whole:
                # A search may hold a thousand looks, so each keeps only what matters.
                finds = with_cuts_marked(worthwhile(look.finds), request.source.frame)
                finds = [replace(find, logits=find.logits.copy()) for find in finds]
                seen[index] = Look(look.window, finds, look.hints)
        return [seen[index] for index in range(len(requests))]
