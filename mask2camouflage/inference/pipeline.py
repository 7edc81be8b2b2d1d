"""Everything around the network. The Predictor, ONNX files and the evaluator all go through it."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from yacs.config import CfgNode

from ..modeling.network import Outputs
from ..modeling.postprocess import Detections, Postprocessor
from ..modeling.preprocess import Resizer, make_batch, padded_shape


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
        self.postprocess = Postprocessor(
            cfg.TEST.DETECTIONS_PER_IMAGE, cfg.TEST.EXPECTED_IOU_SCORES, cfg.TEST.DROP_DUPLICATES
        )

    def batch(self, images: Sequence[Tensor]) -> Tensor:
        return make_batch(images, self.mean, self.std, self.size_divisibility)

    @torch.no_grad()
    def detect(
        self,
        network: Callable[[Tensor], Outputs],
        images: Sequence[Tensor],
        sizes: Sequence[Sequence[int]],
        threshold: float,
    ) -> list[Detections]:
        """Results of the given `sizes` for resized `images`.

        The networks see their padding, so only images that pad alike share a batch.
        """
        groups = defaultdict(list)
        for index, image in enumerate(images):
            groups[padded_shape([image.shape[1:]], self.size_divisibility)].append(index)
        found = {}
        for padded, members in groups.items():
            outputs = network(self.batch([images[index] for index in members]))
            for row, index in enumerate(members):
                own = {name: output[row] for name, output in outputs.items()}
                found[index] = self.postprocess(
                    own, padded, images[index].shape[1:], sizes[index], threshold
                )
        return [found[index] for index in range(len(images))]
