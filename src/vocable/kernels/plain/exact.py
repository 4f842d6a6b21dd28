"""Matrix products that keep float32's precision, for the networks that analyse a voice."""

import torch.nn.functional as F
from torch import Tensor


def exact_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """[..., in] -> [..., out], with a weight of [out, in]."""
    return F.linear(x, weight, bias)


def exact_conv(x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    """A 3 by 3 convolution over [batch, time, bins, in], with zeros around it.

    The weight is [out, 9 * in]: by bin, then time, then input. The stride divides the bins.
    """
    patches = F.pad(x, (0, 0, 1, 1, 1, 1)).unfold(2, 3, stride).unfold(1, 3, 1)
    return F.linear(patches.movedim(3, 5).flatten(3), weight, bias)
