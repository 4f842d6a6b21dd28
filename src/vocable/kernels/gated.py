"""The weights of a layer of CAM++'s dense blocks."""

from typing import NamedTuple

from torch import Tensor

SEGMENT = 100  # positions that share a gate


class GatedLayer(NamedTuple):
    """A bottleneck, then a convolution that its context gates. Weights are [out, in]."""

    low: Tensor  # the bounds to which each input channel is clamped
    high: Tensor
    bottleneck: Tensor
    bottleneck_bias: Tensor
    local: Tensor  # by tap, of which there are three, then input
    squeeze: Tensor
    squeeze_bias: Tensor
    excite: Tensor
    excite_bias: Tensor
