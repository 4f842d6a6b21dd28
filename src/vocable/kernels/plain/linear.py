"""Matrix products over packed rows, with what surrounds them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.kernels.dense import Activation, Block, Dense, Opening

_ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_tanh": lambda y: F.gelu(y, approximate="tanh"),
    "silu": F.silu,
    "mish": F.mish,
    "swiglu": lambda y: F.silu(y[:, 0::2]) * y[:, 1::2],  # gate and value alternate
}


def normalise(x: Tensor, layer: Dense) -> Tensor:
    if layer.input_norm == "layer":
        return F.layer_norm(x, x.shape[1:], eps=layer.eps)
    if layer.input_norm == "rms":
        return F.rms_norm(x, x.shape[1:], eps=layer.eps)
    return x


def _product(x: Tensor, layer: Dense) -> Tensor:
    if layer.product:
        return layer.product(x)
    taps, bias = layer.weight.unbind(1), layer.narrow_bias
    if len(taps) == 1:
        return F.linear(x, taps[0], bias)
    y = bias.repeat(len(x), 1)
    for k, weight in enumerate(taps):
        shift = k * layer.dilation - layer.left
        first, end = max(0, -shift), min(len(x), len(x) - shift)
        if first < end:
            y[first:end].addmm_(x[first + shift : end + shift], weight.T)
    return y


def linear(
    x: Tensor,
    layer: Dense,
    *,
    act: Activation | None = None,
    add: Tensor | None = None,
    residual: Tensor | None = None,
    wide: bool = False,
) -> Tensor:
    """`act(layer(x)) + add + residual` for x [rows, inputs]. `wide` returns float32."""
    if wide and x.dtype != torch.float32:  # a 16-bit product would round, or overflow, its sums
        x, layer = x.float(), replace(layer, weight=layer.weight.float())
    y = _product(normalise(x, layer), layer)
    if layer.output_norm:
        y = F.layer_norm(y.float(), y.shape[1:], *layer.output_norm)
    if act:
        y = _ACTIVATIONS[act](y)
    if add is not None:
        y += add
    if residual is not None:
        y += residual
    return y.to(x.dtype)


def open_blocks(
    y: Tensor, x: Tensor, opening: Opening, linear: Callable[..., Tensor] = linear
) -> tuple[Tensor, Tensor]:
    """The residual stream from a unit's hidden rows and its input, and its q, k and v."""
    x = linear(y, opening.conv, act="mish", residual=linear(x, opening.shortcut))
    return x, linear(x, opening.qkv)


def finish_block(
    attended: Tensor, x: Tensor, block: Block, linear: Callable[..., Tensor] = linear
) -> tuple[Tensor, Tensor | None]:
    """The residual stream after a GELU transformer layer, and the next layer's q, k and v."""
    x = linear(attended, block.out, residual=x)
    x = linear(linear(x, block.up, act="gelu"), block.down, residual=x)
    return x, linear(x, block.next_qkv) if block.next_qkv else None


def snake(x: Tensor, alpha: Tensor, live: Tensor, dtype: torch.dtype) -> Tensor:
    """Snake of float32 x in the `live` rows, and zero in the others."""
    y = torch.addcmul(x, (x * alpha).sin_().square_(), 1 / (alpha + 1e-9))
    return y.masked_fill_(~live[:, None], 0).to(dtype)


def snake_conv(
    x: Tensor, layer: Dense, alpha: Tensor, live: Tensor, residual: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """Snake of `layer(x) + residual`, and that float32 sum itself if there is a residual."""
    y = linear(x, layer, residual=residual, wide=True)
    return snake(y, alpha, live, x.dtype), None if residual is None else y


def blend(parts: Sequence[Tensor], slope: float, live: Tensor, dtype: torch.dtype) -> Tensor:
    """Leaky ReLU of the mean of float32 `parts` in the `live` rows, and zero in the others."""
    mean = sum(parts[1:], parts[0]) / len(parts)
    return F.leaky_relu_(mean, slope).masked_fill_(~live[:, None], 0).to(dtype)
