"""A batch as one block of memory, for its way from a loader's worker to the device.

Torch hands each tensor from process to process through a socket of its own, and pins each alone.
"""

import io
import pickle
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

ALIGNMENT = 16  # Bytes: the widest element's.


@dataclass(frozen=True)
class Packed:
    outline: bytes  # A pickle in which each tensor is a place in the block.
    block: Tensor

    @classmethod
    def of(cls, content: Any) -> Self:
        pieces: list[Tensor] = []
        end = 0

        class Writer(pickle.Pickler):
            def persistent_id(self, x: Any) -> Any:
                nonlocal end
                if type(x) is not Tensor or x.layout != torch.strided or x.requires_grad:
                    return None
                strides = torch.empty_like(x, device="meta").stride()  # Its order, without gaps.
                order = sorted(range(x.ndim), key=lambda axis: -strides[axis])
                padding = torch.zeros(-x.nbytes % ALIGNMENT, dtype=torch.uint8)
                if x.numel():
                    flat = x.permute(order).contiguous().as_strided([x.numel()], [1])
                    pieces.extend([flat.view(torch.uint8), padding])
                start, end = end, end + x.nbytes + len(padding)
                return x.dtype, tuple(x.shape), strides, start // x.element_size()

        outline = io.BytesIO()
        Writer(outline).dump(content)
        return cls(outline.getvalue(), torch.cat([*pieces, torch.zeros(ALIGNMENT).byte()]))

    def pin_memory(self) -> Self:
        """Torch's loader calls this."""
        return replace(self, block=self.block.pin_memory())

    def unpacked(self) -> Any:
        block = self.block

        class Reader(pickle.Unpickler):
            def persistent_load(self, place: Any) -> Tensor:
                dtype, *layout = place
                return block.view(dtype).as_strided(*layout)

        return Reader(io.BytesIO(self.outline)).load()
