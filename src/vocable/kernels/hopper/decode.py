"""A decoding step of a few rows through every layer of the language model, as one kernel.

It takes about half of the processors, so that the flow can render beside it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from vocable.kernels import plain
from vocable.kernels.backbone import Backbone
from vocable.kernels.decoding import PAGE_TOKENS, Watch
from vocable.kernels.hopper import runtime
from vocable.kernels.hopper.runtime import Kernel
from vocable.kernels.ops import Ops

MAX_ROWS = 8  # the columns of a warp's product
WIDTH, HIDDEN, KV_HEADS, HEAD = 896, 4864, 2, 64  # of every released model
_CELL = 2 * KV_HEADS * HEAD
_WARPS, _SHARED_BYTES = 16, 226 << 10
_PRODUCT_BLOCKS = WIDTH // 16
_EXCHANGE_WORDS = WIDTH + _CELL + (3 * WIDTH + HIDDEN) // 2  # of decode_step.cuh's `Exchange`
_MISSING = -1
_PROBED_POSITIONS, _PROBED_LAYERS = (600, 45, 9), 2


def choose(
    ops: Ops, x: Tensor, backbone: Backbone, positions: Tensor, pages: Tensor, cache: Tensor,
    watch: Watch | None = None,
) -> Kernel | None:  # fmt: skip
    sizes = *backbone.layers[0].down.weight.shape, backbone.rotary.shape[1], cache.shape[2]
    if len(x) > MAX_ROWS or x.itemsize != 2 or sizes != (WIDTH, 1, HIDDEN, HEAD, _CELL):
        return None
    return Kernel.of(
        "decode", x.dtype, WIDTH=WIDTH, HIDDEN=HIDDEN, KV_HEADS=KV_HEADS, PAGE=PAGE_TOKENS,
        MAX_ROWS=MAX_ROWS, WARPS=_WARPS, SHARED_BYTES=_SHARED_BYTES,
    )  # fmt: skip


def run(
    kernel: Kernel, ops: Ops, x: Tensor, backbone: Backbone, positions: Tensor, pages: Tensor,
    cache: Tensor, watch: Watch | None = None,
) -> Tensor:  # fmt: skip
    (num_layers, num_cells, _), num_rows, y = cache.shape, len(x), torch.empty_like(x)
    exchanges = x.new_full((num_layers, num_rows, _EXCHANGE_WORDS), _MISSING, dtype=torch.int32)
    args: Sequence[runtime.Argument] = (
        *(x, y, exchanges, backbone.addresses, num_layers, num_rows),
        *(float(backbone.layers[0].qkv.eps), backbone.rotary),
        *(positions, pages, pages.stride(0), cache, num_cells),
        *((*watch, *watch.trace.shape[1:]) if watch else (None, None, None, None, 0, 0, 0)),
    )
    blocks = _PRODUCT_BLOCKS + num_rows * KV_HEADS
    runtime.launch(kernel, blocks, 32 * _WARPS, _SHARED_BYTES, args, cooperative=True)
    return y


def probe(
    operation: Callable[..., Tensor], ops: Ops, x: Tensor, backbone: Backbone, *_: object
) -> Sequence[Tensor]:
    """The first layers on a made-up cache: their output, and the cells that they write."""
    positions = torch.tensor(_PROBED_POSITIONS, device=x.device)
    per_row = max(_PROBED_POSITIONS) // PAGE_TOKENS + 1
    pages = torch.arange(len(positions) * per_row, device=x.device).view(-1, per_row)
    backbone = replace(backbone, layers=backbone.layers[:_PROBED_LAYERS])
    shape = len(backbone.layers), pages.numel() * PAGE_TOKENS
    cache = runtime.noise(x[:, :_CELL], shape[0] * shape[1]).unflatten(0, shape)
    y = operation(plain, runtime.noise(x, len(positions)), backbone, positions, pages, cache)
    return y, cache[:, pages[:, 0] * PAGE_TOKENS + positions]
