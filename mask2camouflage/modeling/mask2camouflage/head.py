"""Mask2Camouflage's head: a pixel decoder, then the queries."""

from torch import Tensor, nn

from ..network import Outputs
from .pixel_decoder import PixelDecoder
from .query_decoder import QueryDecoder


class Mask2CamouflageHead(nn.Module):
    def __init__(self, pixel_decoder: PixelDecoder, query_decoder: QueryDecoder) -> None:
        super().__init__()
        self.pixel_decoder = pixel_decoder
        self.query_decoder = query_decoder
        pixel_decoder.freeze_unread(
            getattr(query_decoder, "levels_read", pixel_decoder.level_count)
        )

    def forward(self, features: list[Tensor], images: Tensor) -> Outputs:
        """In training, class and mask logits have a first axis over the decoder's layers."""
        pixels = self.pixel_decoder(features, images)
        classes, masks = self.query_decoder(pixels, every_layer=self.training)
        if not self.training:
            classes, masks = classes[0], masks[0]
        outputs = {"class_logits": classes, "mask_logits": masks}
        if pixels.foreground is not None:
            outputs["foreground_logits"] = pixels.foreground
        return outputs
