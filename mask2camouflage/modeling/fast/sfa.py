"""SFA with each group's two convolutions composed into one narrow 5x5."""

from collections.abc import Sequence

from torch import Tensor

from ...ops.convolution import Kernel, compose, convolve_narrow
from ..stanet.sfa import ScaleFeatureAttention, ScaleGroup
from .forms import Composed


class ComposedScaleGroup(ScaleGroup, Composed):
    def compose(self) -> list[Kernel]:
        """One kernel for each member, so that they need not be joined."""
        weight, bias = self.score[0].weight, self.score[0].bias  # Folding a norm brings a bias.
        members = len(weight)
        second = Kernel(weight, weight.new_zeros(members) if bias is None else bias / members)
        whole = compose(second, Kernel(self.mix.weight, weight.new_zeros(weight.shape[1])))
        return [Kernel(share, whole.bias) for share in whole.weight.chunk(members, 1)]

    def logits(self, maps: Sequence[Tensor]) -> Tensor:
        if self.plain:
            return super().logits(maps)
        first, *rest = (
            convolve_narrow(x, kernel, padding=kernel.weight.shape[-1] // 2)
            for x, kernel in zip(maps, self.kernels(), strict=True)
        )
        _, norm, activation = self.score
        return activation(norm(sum(rest, first)))


class ComposedSFA(ScaleFeatureAttention):
    group_class = ComposedScaleGroup
