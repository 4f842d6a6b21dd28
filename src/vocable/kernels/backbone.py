"""The language model's layers, and the order in which operations run them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from vocable.kernels.decoding import Watch
from vocable.kernels.dense import Dense

if TYPE_CHECKING:
    from vocable.kernels.ops import Ops


class Layer(NamedTuple):
    """One Qwen2 transformer layer."""

    qkv: Dense
    out: Dense
    gate_up: Dense
    down: Dense


@dataclass(frozen=True)
class Backbone:
    """A stack of layers with rotary attention."""

    layers: Sequence[Layer]
    rotary: Tensor  # [positions, cosines then sines]

    @cached_property
    def addresses(self) -> Tensor:
        """[layers, products, weight then bias], for a kernel that runs every layer."""
        found = [[(d.weight.data_ptr(), d.bias.data_ptr()) for d in one] for one in self.layers]
        return torch.tensor(found, device=self.rotary.device)

    def run(
        self, ops: "Ops", x: Tensor, cache: Tensor, attend: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """As many layers as `cache` has. `attend` takes a layer's `qkv` and its part of `cache`."""
        linear = ops.linear
        for layer, layer_cache in zip(self.layers, cache, strict=False):
            # Trained key biases are large, so keys are rotated before they are rounded.
            x = linear(attend(linear(x, layer.qkv, wide=True), layer_cache), layer.out, residual=x)
            x = linear(linear(x, layer.gate_up, act="swiglu"), layer.down, residual=x)
        return x


def decode_layers(
    ops: "Ops",
    x: Tensor,
    backbone: Backbone,
    positions: Tensor,
    pages: Tensor,
    cache: Tensor,
    watch: Watch | None = None,
) -> Tensor:
    """Take one new token for each row through every layer, with the other operations of `ops`."""
    watches = (watch._replace(heads=heads) for heads in watch.heads) if watch else iter(())

    def attend(qkv: Tensor, layer_cache: Tensor) -> Tensor:
        here = next(watches, None)
        return ops.paged_attention(qkv, backbone.rotary, positions, pages, layer_cache, here)

    return backbone.run(ops, x, cache, attend)
