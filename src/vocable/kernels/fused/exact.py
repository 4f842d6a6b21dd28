"""Float32 products on tensor cores: each operand is split in two, which takes three TF32 products.

Triton adds each step's result outside the tensor core, whose own sums are truncated. Sizes are
arguments, not constants, so that all layers share a kernel or two. The tiles are for Hopper.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.fused.launch import launch

_LINEAR_TILE, _LINEAR_DEPTH = 128, 64
_CONV_ROWS = 64


@triton.jit(do_not_specialize=["num_rows"])
def _linear(  # type: ignore[no-untyped-def]
    X, Weight, Bias, Out, num_rows, outputs, inputs, TILE: tl.constexpr, DEPTH: tl.constexpr
):
    column_tiles = tl.cdiv(outputs, TILE)
    rows = tl.program_id(0) // column_tiles * TILE + tl.arange(0, TILE)
    columns = tl.program_id(0) % column_tiles * TILE + tl.arange(0, TILE)
    sources = X + tl.minimum(rows, num_rows - 1)[:, None] * inputs
    weights = Weight + tl.minimum(columns, outputs - 1)[None, :] * inputs
    y = tl.zeros((TILE, TILE), tl.float32)
    for i in range(tl.cdiv(inputs, DEPTH)):
        k = i * DEPTH + tl.arange(0, DEPTH)
        x = tl.load(sources + k[None, :], (k < inputs)[None, :], 0.0)
        w = tl.load(weights + k[:, None], (k < inputs)[:, None], 0.0)
        y = tl.dot(x, w, y, input_precision="tf32x3")
    y += tl.load(Bias + columns, columns < outputs)[None, :]
    stored = (rows < num_rows)[:, None] & (columns < outputs)[None, :]
    tl.store(Out + rows[:, None] * outputs + columns[None, :], y, stored)


@triton.jit(do_not_specialize=["num_rows", "num_frames", "num_bins", "stride"])
def _conv(  # type: ignore[no-untyped-def]
    X, Weight, Bias, Out, num_rows, num_frames, num_bins, stride,
    N: tl.constexpr, C: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    rows, columns, k = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, N), tl.arange(0, BK)
    centres = rows * stride
    bins, frames = centres % num_bins, centres // num_bins % num_frames
    y = tl.zeros((BM, N), tl.float32)
    for tap in range(9):
        up, later = tap // 3 - 1, tap % 3 - 1
        present = (rows < num_rows) & (bins + up >= 0) & (bins + up < num_bins)
        present &= (frames + later >= 0) & (frames + later < num_frames)
        sources = X + (centres + later * num_bins + up)[:, None] * C + k[None, :]
        x = tl.load(sources, present[:, None] & (k < C)[None, :], 0.0)
        w = tl.load(Weight + (columns[None, :] * 9 + tap) * C + k[:, None], (k < C)[:, None], 0.0)
        y = tl.dot(x, w, y, input_precision="tf32x3")
    y += tl.load(Bias + columns)[None, :]
    tl.store(Out + rows[:, None] * N + columns[None, :], y, (rows < num_rows)[:, None])


def exact_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    outputs, inputs = weight.shape
    out, num_rows = x.new_empty(*x.shape[:-1], outputs), x.numel() // inputs
    num_tiles = triton.cdiv(num_rows, _LINEAR_TILE) * triton.cdiv(outputs, _LINEAR_TILE)
    sizes = num_rows, outputs, inputs, _LINEAR_TILE, _LINEAR_DEPTH
    _run(_linear, num_tiles, (x, weight, bias, out), sizes, num_warps=8)
    return out


def exact_conv(x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    """The outputs must be a power of two."""
    (batch, num_frames, num_bins, inputs), outputs = x.shape, len(weight)
    out = x.new_empty(batch, num_frames, num_bins // stride, outputs)
    num_rows, depth = out.numel() // outputs, max(16, triton.next_power_of_2(inputs))
    sizes = num_rows, num_frames, num_bins, stride, outputs, inputs, _CONV_ROWS, depth
    _run(_conv, triton.cdiv(num_rows, _CONV_ROWS), (x, weight, bias, out), sizes, num_warps=4)
    return out


def _run(
    kernel: object, count: int, tensors: tuple[Tensor, ...], sizes: tuple[int, ...], num_warps: int
) -> None:
    assert all(tensor.numel() < 1 << 31 for tensor in tensors)  # offsets are 32-bit
    with torch.cuda.device(tensors[0].get_device()):
        whole = (tensor.contiguous() for tensor in tensors)
        launch(kernel, (count,), *whole, *sizes, num_warps=num_warps, num_stages=3)
