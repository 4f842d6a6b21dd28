"""Everything between two attentions of the estimator in one kernel; hidden rows stay on chip."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from vocable.kernels import plain
from vocable.kernels.dense import Block, Dense, Opening
from vocable.kernels.fused import functions, tiles
from vocable.kernels.fused.launch import Card, card, launch
from vocable.kernels.fused.linear import linear


class BlockTile(NamedTuple):
    """The launch settings of the kernel for a whole block."""

    rows: int
    hidden: int  # columns of the hidden layer in flight
    projected: int  # columns of the next q, k and v in flight
    warps: int
    stages: int
    copied: int = 0  # 1 has the copy engine store q, k and v


@triton.jit(do_not_specialize=["num_rows"])
def _finish_block(  # type: ignore[no-untyped-def]
    Attended, X, OutWeight, OutBias, UpWeight, UpBias, DownWeight, DownBias, QkvWeight, QkvBias,
    Y, Qkv, num_rows, eps,
    WIDTH: tl.constexpr, INNER: tl.constexpr, HIDDEN: tl.constexpr,
    BM: tl.constexpr, BH: tl.constexpr, BN: tl.constexpr, COPIED: tl.constexpr,
    NATIVE: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    present = rows < num_rows
    channels = tl.arange(0, WIDTH)
    dtype = X.dtype.element_ty

    y = tl.zeros((BM, WIDTH), tl.float32)
    for first in range(0, INNER, 64):
        k = first + tl.arange(0, 64)
        a = tl.load(Attended + rows * INNER + k[None, :], present, 0.0)
        y = tl.dot(a, OutWeight.load([0, first]).T, y)
    y += tl.load(X + rows * WIDTH + channels[None, :], present, 0.0).to(tl.float32)
    y += tl.load(OutBias + channels)[None, :]

    normed = functions.standardise(y, eps, WIDTH).to(dtype)
    if BH > 32:
        # Registers cannot hold these too, and short of them ptxas serialises every product.
        # What is loaded goes to shared memory instead, so they take a trip through Y.
        tl.store(Y + rows * WIDTH + channels[None, :], normed, present)
        tl.debug_barrier()
        normed = tl.load(Y + rows * WIDTH + channels[None, :], present, 0.0)
    for first in range(0, HIDDEN, BH):
        h = first + tl.arange(0, BH)
        hidden = tl.dot(normed, UpWeight.load([first, 0]).T)
        hidden = functions.gelu(hidden + tl.load(UpBias + h)[None, :], NATIVE).to(dtype)
        y = tl.dot(hidden, DownWeight.load([0, first]).T, y)
    y += tl.load(DownBias + channels)[None, :]
    tl.store(Y + rows * WIDTH + channels[None, :], y.to(dtype), present)

    if Qkv is not None:
        normed = functions.standardise(y, eps, WIDTH).to(dtype)
        for first in range(0, 3 * INNER, BN):
            n = first + tl.arange(0, BN)
            qkv = tl.dot(normed, QkvWeight.load([first, 0]).T)
            qkv += tl.load(QkvBias + n)[None, :]
            if COPIED:
                Qkv.store([tl.program_id(0) * BM, first], qkv.to(dtype))
            else:
                tl.store(Qkv + rows * (3 * INNER) + n[None, :], qkv.to(dtype), present)


def table_key(width: int, inner: int, hidden: int) -> str:
    return f"block {inner}->{width}->{hidden}"


def _choose(width: int, inner: int, hidden: int, num_rows: int, here: Card) -> BlockTile | None:
    """None, like a bucket of the table without settings, stands for separate products."""
    settings = tiles.measured(table_key(width, inner, hidden), num_rows, here)
    if settings is not None:
        return BlockTile(*settings) if settings else None
    # Every program streams all the weights, which pays only once there are enough to fill the card.
    if not here.hopper or width != 256 or inner % 128 or hidden % 64 or num_rows <= 3072:
        return None
    few = num_rows <= 64 * here.processors
    return BlockTile(64, 64, 64, 4, 3) if few else BlockTile(128, 64, 128, 8, 2)


def open_blocks(y: Tensor, x: Tensor, opening: Opening) -> tuple[Tensor, Tensor]:
    return plain.open_blocks(y, x, opening, linear)


def finish_block(attended: Tensor, x: Tensor, block: Block) -> tuple[Tensor, Tensor | None]:
    if tile := _choose(x.shape[1], attended.shape[1], len(block.up.weight), len(x), card(x.device)):
        return in_one_kernel(attended, x, block, tile)
    return plain.finish_block(attended, x, block, linear)


def _in_tiles(layer: Dense, rows: int, columns: int) -> TensorDescriptor:
    """Hopper's copy engine fetches these. Pointers would need registers that the sums occupy."""
    return TensorDescriptor.from_tensor(layer.weight[:, 0], [rows, columns])


def in_one_kernel(
    attended: Tensor, x: Tensor, block: Block, tile: BlockTile
) -> tuple[Tensor, Tensor | None]:
    out, up, down, next_qkv = block
    y, width = torch.empty_like(x), x.shape[1]
    qkv = x.new_empty(len(x), len(next_qkv.weight)) if next_qkv else None
    target: Tensor | TensorDescriptor | None = qkv
    if qkv is not None and tile.copied:
        target = TensorDescriptor.from_tensor(qkv, [tile.rows, tile.projected])
    launch(
        _finish_block,
        (triton.cdiv(len(x), tile.rows),),
        *(attended, x, _in_tiles(out, width, 64), out.bias),
        *(_in_tiles(up, tile.hidden, width), up.bias),
        *(_in_tiles(down, width, tile.hidden), down.bias),
        *(
            (_in_tiles(next_qkv, tile.projected, width), next_qkv.bias)
            if next_qkv
            else (None, None)
        ),
        *(y, target, len(x), up.eps, width, attended.shape[1], len(up.weight)),
        *(tile.rows, tile.hidden, tile.projected, tile.copied, card(x.device).native),
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
    return y, qkv
