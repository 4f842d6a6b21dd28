"""Operations that keep float32's precision, for the networks that analyse a voice.

Items are padded to one length. `lengths` is [batch, 1], and no padding reaches a real position.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from vocable.kernels.gated import SEGMENT, GatedLayer


def real_positions(lengths: Tensor, num_positions: int) -> Tensor:
    """[batch, positions], false in the padding."""
    return torch.arange(num_positions, device=lengths.device) < lengths


def exact_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """[..., in] -> [..., out], with a weight of [out, in].

    Its twin loses digits of numbers that are under 1e-5 of their row's largest, in either operand.
    """
    return F.linear(x, weight, bias)


def exact_conv(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, lengths: Tensor, residual: Tensor | None
) -> Tensor:
    """A 3 by 3 convolution over [batch, time, bins, in], plus the residual, through a ReLU.

    The weight is [out, 9 * in]: by bin, then time, then input. The stride divides the bins.
    Zeros surround x. They must fill its padding, as they do the result's.
    """
    patches = F.pad(x, (0, 0, 1, 1, 1, 1)).unfold(2, 3, stride).unfold(1, 3, 1)
    y = F.linear(patches.movedim(3, 5).flatten(3), weight, bias)
    y = y if residual is None else y.add_(residual)
    return y.relu_().masked_fill_(~real_positions(lengths, x.shape[1])[:, :, None, None], 0.0)


def exact_attention(
    x: Tensor, qkv: Tensor, lengths: Tensor, rotary: Tensor, taps: Tensor
) -> Tensor:
    """Rotary attention for qkv [batch, positions, 3 * width]. Filtered values are added to x.

    `rotary` is [positions, cosines then signed sines, head size], and `taps` is [taps, width].
    """
    num_positions, size = x.shape[1], rotary.shape[2]
    real, heads = real_positions(lengths, num_positions), qkv.unflatten(2, (3, -1, size))
    qk, v = heads[:, :, :2], heads[:, :, 2].masked_fill(~real[:, :, None, None], 0.0)
    by_channel = v.flatten(2).transpose(1, 2).contiguous()
    x += F.conv1d(by_channel, taps.T[:, None], padding="same", groups=x.shape[2]).transpose(1, 2)
    cos, sin = rotary[:num_positions, :, None, None].unbind(1)
    q, k = qk.roll(size // 2, -1).mul_(sin).addcmul_(qk, cos).permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(q, k, v.transpose(1, 2), real[:, None, None])
    return attended.transpose(1, 2).flatten(2)


def exact_gated(
    channels: Tensor, lengths: Tensor, layers: Sequence[GatedLayer], dilation: int
) -> None:
    """Each layer reads the first of `channels` [batch, whole segments, all], and writes the next.

    Its gate sees the mean over the item plus the mean over the real part of each segment.
    """
    batch, length, _ = channels.shape
    real, rows = real_positions(lengths, length), channels.flatten(0, 1)
    segment = torch.arange(length, device=real.device) // SEGMENT
    members = real[:, None] & (segment == segment[::SEGMENT, None])
    pooling = members / members.sum(2, keepdim=True).clamp(min=1) + (real / lengths)[:, None]
    ceiling = torch.where(real, torch.inf, 0.0)[:, :, None]
    floor = torch.zeros_like(ceiling)
    # One buffer serves every layer, and its margins stay zero for the convolution.
    margined = channels.new_zeros(batch, length + 2 * dilation, len(layers[0].bottleneck))
    hidden = margined[:, dilation:-dilation]
    taps = margined.unfold(1, 2 * dilation + 1, 1)[..., ::dilation].transpose(2, 3)
    for layer in layers:
        width, growth = len(layer.low), len(layer.local)
        clamped = torch.clamp(rows[:, :width], layer.low, layer.high)
        narrow = F.linear(clamped, layer.bottleneck, layer.bottleneck_bias)
        torch.clamp(narrow.view(hidden.shape), floor, ceiling, out=hidden)
        local = F.linear(taps.contiguous().flatten(2), layer.local).view(batch, -1, SEGMENT, growth)
        context = F.linear(torch.bmm(pooling, hidden), layer.squeeze, layer.squeeze_bias).relu_()
        gate = F.linear(context, layer.excite, layer.excite_bias).sigmoid_()
        torch.mul(local, gate[:, :, None], out=rows[:, width : width + growth].view(local.shape))
