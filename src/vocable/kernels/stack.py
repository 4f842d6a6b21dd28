"""The order in which operations run the language model's layers."""

from collections.abc import Callable

from torch import Tensor

from vocable.kernels.backbone import Backbone
from vocable.kernels.decoding import Watch
from vocable.kernels.ops import Ops


def run_layers(
    ops: Ops,
    x: Tensor,
    backbone: Backbone,
    cache: Tensor,
    attend: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """As many layers as `cache` has. `attend` takes a layer's `qkv` and its part of `cache`."""
    linear = ops.linear
    for layer, layer_cache in zip(backbone.layers, cache, strict=False):
        # Trained key biases are large, so keys are rotated before they are rounded.
        x = linear(attend(linear(x, layer.qkv, wide=True), layer_cache), layer.out, residual=x)
        x = linear(linear(x, layer.gate_up, act="swiglu"), layer.down, residual=x)
    return x


def decode_layers(
    ops: Ops,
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

    return run_layers(ops, x, backbone, cache, attend)
