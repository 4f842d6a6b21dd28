"""`finish_block` at the released estimator's size."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from vocable.kernels.dense import Block, Dense
from vocable.kernels.fused.launch import card
from vocable.kernels.hopper.runtime import Kernel, TensorMap, launch, noise

_SHAPES = [(256, 1, 512), (1024, 1, 256), (256, 1, 1024), (1536, 1, 256)]  # of a `Block`
_FEWEST_ROWS = 5000  # each block reads all the weights, which a few do sooner as separate products
_ROWS, _WARP_ROWS, _WEIGHT_ROWS = 64, 16, 128  # of tiles
_THREADS, _SHARED_BYTES = 384, 225 << 10
_PROBED_ROWS = 9001  # some blocks get two warpgroups' rows, and the last are not whole


def variant(x: Tensor, layers: Sequence[Dense | None]) -> Kernel | None:
    pairs = zip(layers, _SHAPES, strict=True)
    if len(x) < _FEWEST_ROWS or any(one and one.weight.shape != shape for one, shape in pairs):
        return None
    return Kernel.of("block", x.dtype, SHARED_BYTES=_SHARED_BYTES)


def start(
    kernel: Kernel, x: Tensor, attended: Tensor, y: Tensor, layers: Sequence[Dense | None]
) -> Tensor | None:
    """Layers that are None are left out. Returns q, k and v."""
    last = layers[-1] or layers[1]
    assert last
    qkv = x.new_empty(len(x), len(last.weight)) if layers[-1] else None
    pairs = min(card(x.device).processors // 2, -(-len(x) // (2 * _ROWS)))
    args = (
        *(TensorMap(rows, _ROWS) for rows in (x, attended)),
        *(TensorMap(rows, _WARP_ROWS) for rows in (y, y if qkv is None else qkv)),
        *(TensorMap((layer or last).weight[:, 0], _WEIGHT_ROWS) for layer in layers),
        *(layer.bias if layer else None for layer in layers),
        *(len(x), last.eps),
    )
    launch(kernel, 2 * pairs, _THREADS, _SHARED_BYTES, args)
    return qkv


def choose(attended: Tensor, x: Tensor, block: Block) -> Kernel | None:
    return variant(x, block)


def run(kernel: Kernel, attended: Tensor, x: Tensor, block: Block) -> tuple[Tensor, Tensor | None]:
    y = torch.empty_like(x)
    return y, start(kernel, x, attended, y, block)


def probe(finish: Callable[..., Any], attended: Tensor, x: Tensor, block: Block) -> list[Tensor]:
    results = finish(noise(attended, _PROBED_ROWS), noise(x, _PROBED_ROWS), block)
    return [result for result in results if result is not None]
