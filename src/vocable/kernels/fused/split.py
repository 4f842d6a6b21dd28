"""A deep product of few rows, cut along its depth so that every processor has a share."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.dense import Dense
from vocable.kernels.fused.launch import await_inputs, launch, starts_early
from vocable.kernels.fused.tiles import Tile

_SUMMED_VALUES = 256


@triton.jit(do_not_specialize=["num_rows"])
def _part(  # type: ignore[no-untyped-def]
    X, Weight, Parts, num_rows,
    N: tl.constexpr, C: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, STEPS: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    columns = tl.program_id(0) * BN + tl.arange(0, BN)[None, :]
    k = tl.program_id(1) * (STEPS * BK) + tl.arange(0, BK)
    rows = tl.program_id(2) * BM + tl.arange(0, BM)[:, None]
    w = tl.load(Weight + columns * C + k[:, None], (columns < N) & (k < C)[:, None], 0.0)
    await_inputs(EARLY)
    a = tl.load(X + rows * C + k[None, :], (rows < num_rows) & (k < C)[None, :], 0.0)
    y = tl.dot(a, w)
    for step in range(1, STEPS):
        later = k + step * BK
        w = tl.load(
            Weight + columns * C + later[:, None], (columns < N) & (later < C)[:, None], 0.0
        )
        a = tl.load(X + rows * C + later[None, :], (rows < num_rows) & (later < C)[None, :], 0.0)
        y = tl.dot(a, w, y)
    at = (tl.program_id(1) * num_rows + rows) * N + columns
    tl.store(Parts + at, y, (rows < num_rows) & (columns < N))


@triton.jit(do_not_specialize=["num_rows"])
def _add_parts(  # type: ignore[no-untyped-def]
    Parts, Bias, Residual, Out, num_rows,
    N: tl.constexpr, COUNT: tl.constexpr, B: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    at, size = tl.program_id(0) * B + tl.arange(0, B), num_rows * N
    y = tl.load(Bias + at % N)
    await_inputs(EARLY)
    for i in tl.static_range(COUNT):
        y += tl.load(Parts + i * size + at, at < size, 0.0)
    if Residual is not None:
        y += tl.load(Residual + at, at < size, 0.0).to(tl.float32)
    tl.store(Out + at, y.to(Out.dtype.element_ty), at < size)


def in_parts(x: Tensor, layer: Dense, residual: Tensor | None, out: Tensor, tile: Tile) -> None:
    (num_rows, inputs), outputs, early = x.shape, len(layer.weight), starts_early(x)
    num_parts = triton.cdiv(inputs, tile.split * tile.depth)
    parts = x.new_empty(num_parts, *out.shape, dtype=torch.float32)
    launch(
        _part,
        (triton.cdiv(outputs, tile.columns), len(parts), triton.cdiv(num_rows, tile.rows)),
        *(x, layer.weight, parts, num_rows, outputs, inputs, tile.rows, tile.columns, tile.depth),
        STEPS=tile.split,
        EARLY=early,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
    launch(
        _add_parts,
        (triton.cdiv(out.numel(), _SUMMED_VALUES),),
        *(parts, layer.bias, residual, out, num_rows, outputs, len(parts), _SUMMED_VALUES),
        EARLY=early,
    )
