"""A backbone and a head: the shape of both networks."""

from typing import Any

from torch import Tensor, nn

from .mask2camouflage.pixel_decoder import PixelDecoder
from .mask2camouflage.query_decoder import QueryDecoder

# Any of: class_logits B x Q x (K + 1), mask_logits B x Q x H x W, foreground_logits B x 1 x H x W.
Outputs = dict[str, Tensor]


class Mask2CamouflageHead(nn.Module):
    def __init__(self, pixel_decoder: PixelDecoder, query_decoder: QueryDecoder) -> None:
        super().__init__()
        self.pixel_decoder = pixel_decoder
        self.query_decoder = query_decoder
        pixel_decoder.freeze_unread(len(query_decoder.layers))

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


class Network(nn.Module):
    def __init__(self, backbone: Any, head: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def outputs(self, images: Tensor) -> Outputs:
        """`images` is a normalised, padded batch."""
        features = self.backbone(images)
        return self.head(
            list(features.values() if isinstance(features, dict) else features), images
        )

    def forward(self, inputs: Any) -> Any:
        return self.outputs(inputs)
