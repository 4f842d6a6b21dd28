"""The weights of a linear layer or a convolution, laid out for a matrix product."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import torch
from torch import Tensor

Activation = Literal["gelu", "gelu_tanh", "silu", "mish", "swiglu"]


class Norm(NamedTuple):
    """A layer norm over channels, or an RMS norm if it has no shift."""

    gain: Tensor
    shift: Tensor | None
    eps: float


@dataclass(frozen=True)
class Dense:
    """A linear layer or a convolution, with its norms.

    Output row t is `bias + sum(weight[:, k] @ x[t + k * dilation - left] for k in taps)`.

    Rows outside `x` count as zeros. Sequences packed in `x` need zero rows between them.
    """

    weight: Tensor  # [outputs, taps, inputs], in the operands' type
    bias: Tensor  # [outputs], float32
    left: int
    dilation: int
    input_norm: Literal["layer", "rms"] | None  # its gain and shift are folded into the above
    eps: float
    weight_sums: Tensor  # [outputs], float32; takes a row's mean out after the product
    output_norm: Norm | None
    # The sum above, from weights in another form; `weight` may then be a shape without values.
    product: Callable[[Tensor], Tensor] | None = None

    @property
    def right(self) -> int:
        return (self.weight.shape[1] - 1) * self.dilation - self.left

    @cached_property
    def narrow_bias(self) -> Tensor:
        """In the operands' type, for PyTorch's products."""
        return self.bias.to(self.weight.dtype)

    @classmethod
    def build(
        cls,
        weight: Tensor,
        bias: Tensor | None,
        device: torch.device,
        dtype: torch.dtype,
        *,
        left: int = 0,
        dilation: int = 1,
        input_norm: Norm | None = None,
        output_norm: Norm | None = None,
    ) -> "Dense":
        """From torch's layout: [outputs, inputs] or [outputs, inputs, taps]."""

        def place(tensor: Tensor) -> Tensor:
            return tensor.to(device).float()

        weight = place(weight)
        bias = weight.new_zeros(len(weight)) if bias is None else place(bias)
        if input_norm:
            if input_norm.shift is not None:
                bias = bias + weight @ place(input_norm.shift)
            weight = weight * place(input_norm.gain)
        weight = weight[:, None] if weight.ndim == 2 else weight.transpose(1, 2)
        weight = weight.to(dtype).contiguous()
        if output_norm:
            assert output_norm.shift is not None
            output_norm = Norm(place(output_norm.gain), place(output_norm.shift), output_norm.eps)
        return cls(
            weight=weight,
            bias=bias,
            left=left,
            dilation=dilation,
            input_norm=input_norm and ("rms" if input_norm.shift is None else "layer"),
            eps=input_norm.eps if input_norm else 0.0,
            weight_sums=weight.sum((1, 2), dtype=torch.float32),
            output_norm=output_norm,
        )


Packer = Callable[[Dense], Dense]  # gives a layer a `product`, if it gains from one


class Unit(NamedTuple):
    """A residual unit: x + second(snake(first(snake(x))))."""

    first_alpha: Tensor
    first: Dense
    second_alpha: Tensor
    second: Dense


@dataclass(frozen=True, eq=False)
class Residuals:
    """Residual blocks that read the same input. Each is a chain of units."""

    blocks: list[list[Unit]]

    @property
    def dtype(self) -> torch.dtype:
        return self.blocks[0][0].first.weight.dtype


class Branch(NamedTuple):
    """Rows that join a residual stream, each channel times its gate."""

    rows: Tensor
    gate: Tensor  # [channels], float32


class Opening(NamedTuple):
    """The end of a residual unit of convolutions, up to the first attention after it."""

    conv: Dense
    shortcut: Dense
    qkv: Dense


class Block(NamedTuple):
    """What follows attention in a transformer layer, up to the next layer's attention."""

    out: Dense
    up: Dense
    down: Dense
    next_qkv: Dense | None
