"""Everything between two attentions of the estimator in one kernel; hidden rows stay on chip."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.dense import Block
from vocable.kernels.fused import functions
from vocable.kernels.fused.launch import card, launch
from vocable.kernels.fused.linear import linear


class BlockTile(NamedTuple):
    rows: int
    hidden: int  # columns of the hidden layer in flight
    projected: int  # columns of the next q, k and v in flight
    warps: int
    stages: int


@triton.jit(do_not_specialize=["num_rows"])
def _finish_block(  # type: ignore[no-untyped-def]
    Attended, X, OutWeight, OutBias, UpWeight, UpBias, DownWeight, DownBias, QkvWeight, QkvBias,
    Y, Qkv, num_rows, eps,
    WIDTH: tl.constexpr, INNER: tl.constexpr, HIDDEN: tl.constexpr,
    BM: tl.constexpr, BH: tl.constexpr, BN: tl.constexpr, STAGES: tl.constexpr,
    NATIVE: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    present = rows < num_rows
    channels = tl.arange(0, WIDTH)
    dtype = X.dtype.element_ty

    y = tl.zeros((BM, WIDTH), tl.float32)
    for first in tl.range(0, INNER, 64, num_stages=3):
        k = first + tl.arange(0, 64)
        a = tl.load(Attended + rows * INNER + k[None, :], present, 0.0)
        y = tl.dot(a, tl.load(OutWeight + channels[None, :] * INNER + k[:, None]), y)
    y += tl.load(X + rows * WIDTH + channels[None, :], present, 0.0).to(tl.float32)
    y += tl.load(OutBias + channels)[None, :]

    normed = functions.standardise(y, eps, WIDTH).to(dtype)
    for first in tl.range(0, HIDDEN, BH, num_stages=STAGES):
        h = first + tl.arange(0, BH)
        hidden = tl.dot(normed, tl.load(UpWeight + h[None, :] * WIDTH + channels[:, None]))
        hidden = functions.gelu(hidden + tl.load(UpBias + h)[None, :], NATIVE).to(dtype)
        y = tl.dot(hidden, tl.load(DownWeight + channels[None, :] * HIDDEN + h[:, None]), y)
    y += tl.load(DownBias + channels)[None, :]
    tl.store(Y + rows * WIDTH + channels[None, :], y.to(dtype), present)

    if Qkv is not None:
        normed = functions.standardise(y, eps, WIDTH).to(dtype)
        for first in tl.range(0, 3 * INNER, BN, num_stages=STAGES):
            n = first + tl.arange(0, BN)
            qkv = tl.dot(normed, tl.load(QkvWeight + n[None, :] * WIDTH + channels[:, None]))
            qkv += tl.load(QkvBias + n)[None, :]
            tl.store(Qkv + rows * (3 * INNER) + n[None, :], qkv.to(dtype), present)


def finish_block(attended: Tensor, x: Tensor, block: Block) -> tuple[Tensor, Tensor | None]:
    here = card(x.device)
    # Every program streams all the weights, which pays only once there are enough to fill the card.
    if here.hopper and x.shape[1] == 256 and attended.shape[1] % 128 == 0 and len(x) > 3072:
        few = len(x) <= 64 * here.processors
        return in_one_kernel(
            attended,
            x,
            block,
            BlockTile(64, 64, 128, 4, 3) if few else BlockTile(128, 64, 128, 8, 2),
        )
    x = linear(attended, block.out, residual=x)
    x = linear(linear(x, block.up, act="gelu"), block.down, residual=x)
    return x, linear(x, block.next_qkv) if block.next_qkv else None


def in_one_kernel(
    attended: Tensor, x: Tensor, block: Block, tile: BlockTile
) -> tuple[Tensor, Tensor | None]:
    out, up, down, next_qkv = block
    y = torch.empty_like(x)
    qkv = x.new_empty(len(x), len(next_qkv.weight)) if next_qkv else None
    launch(
        _finish_block,
        (triton.cdiv(len(x), tile.rows),),
        *(attended, x, out.weight, out.bias, up.weight, up.bias, down.weight, down.bias),
        *((next_qkv.weight, next_qkv.bias) if next_qkv else (None, None)),
        *(y, qkv, len(x), up.eps, x.shape[1], attended.shape[1], len(up.weight)),
        *(tile.rows, tile.hidden, tile.projected, tile.stages, card(x.device).native),
        num_warps=tile.warps,
    )
    return y, qkv
