"""Float32 on tensor cores: each operand is split in two, and a product takes three of halves.

The halves are float16 for the wide products, and TF32, which needs no scale, for the rest. Each
step's result is added outside the tensor core, whose own sums are truncated. Sizes are arguments,
not constants, so that all layers share a kernel or two. The tiles are for Hopper.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.fused.launch import launch
from vocable.kernels.gated import SEGMENT, GatedLayer

_TILE, _WIDE_TILE, _SPLIT_COLUMNS = 64, 128, 1024


@triton.jit(do_not_specialize=["num_rows"])
def _split(X, Weight, Halves, Units, num_rows, inputs, depth, B: tl.constexpr):  # type: ignore[no-untyped-def]
    """The rows of x, then the weight's, in units that put each one's peak just within float16."""
    row, columns = tl.program_id(0), tl.arange(0, B)
    source = X + row * inputs if row < num_rows else Weight + (row - num_rows) * inputs
    peaks = tl.zeros((B,), tl.float32)
    for done in range(0, inputs, B):
        k = done + columns
        peaks = tl.maximum(peaks, tl.abs(tl.load(source + k, k < inputs, 0.0)))
    exponent = tl.maximum((tl.max(peaks).to(tl.int32, bitcast=True) >> 23) - 14, 1)
    tl.store(Units + row, (exponent << 23).to(tl.float32, bitcast=True))
    scale = ((254 - exponent) << 23).to(tl.float32, bitcast=True)
    for done in range(0, depth, B):
        k = done + columns
        x = tl.load(source + k, k < inputs, 0.0) * scale
        high, halves = x.to(tl.float16), Halves + row * 2 * depth + k
        tl.store(halves, high, k < depth)
        tl.store(halves + depth, (x - high.to(tl.float32)).to(tl.float16), k < depth)


@triton.jit(do_not_specialize=["num_rows"])
def _linear(  # type: ignore[no-untyped-def]
    Halves, Units, Bias, Out, num_rows, outputs, depth, TILE: tl.constexpr, BK: tl.constexpr
):
    column_tiles, k = tl.cdiv(outputs, TILE), tl.arange(0, BK)
    rows = tl.program_id(0) // column_tiles * TILE + tl.arange(0, TILE)
    columns = tl.program_id(0) % column_tiles * TILE + tl.arange(0, TILE)
    x_rows, w_rows = tl.minimum(rows, num_rows - 1), num_rows + tl.minimum(columns, outputs - 1)
    xs = Halves + x_rows[:, None] * 2 * depth + k[None, :]
    ws = Halves + w_rows[None, :] * 2 * depth + k[:, None]
    y = tl.zeros((TILE, TILE), tl.float32)
    for step in range(depth // BK):
        x, w = tl.load(xs + step * BK), tl.load(ws + step * BK)
        small = tl.dot(tl.load(xs + depth + step * BK), w)
        y += tl.dot(x, w, tl.dot(x, tl.load(ws + depth + step * BK), small))
    y = y * tl.load(Units + x_rows)[:, None] * tl.load(Units + w_rows)[None, :]
    y += tl.load(Bias + columns, columns < outputs)[None, :]
    stored = (rows < num_rows)[:, None] & (columns < outputs)[None, :]
    tl.store(Out + rows[:, None] * outputs + columns[None, :], y, stored)


def exact_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    outputs, inputs = weight.shape
    out, num_rows = x.new_empty(*x.shape[:-1], outputs), x.numel() // inputs
    count, depth = num_rows + outputs, _count_tiles(inputs) * _TILE
    halves, units = x.new_empty(count, 2, depth, dtype=torch.float16), x.new_empty(count)
    _run(_split, (count,), (x, weight, halves, units), num_rows, inputs, depth, _SPLIT_COLUMNS)
    grid = (_count_tiles(num_rows, _WIDE_TILE) * _count_tiles(outputs, _WIDE_TILE),)
    sizes = num_rows, outputs, depth, _WIDE_TILE, _TILE
    _run(_linear, grid, (halves, units, bias, out), *sizes, num_warps=_WIDE_TILE // 16)
    return out


@triton.jit(do_not_specialize=["num_frames", "num_bins", "stride", "adds"])
def _conv(  # type: ignore[no-untyped-def]
    X, Weight, Bias, Lengths, Residual, Out, num_frames, num_bins, stride, adds,
    N: tl.constexpr, C: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    item, num_rows = tl.program_id(1), num_frames * num_bins // stride
    rows, columns, k = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, N), tl.arange(0, BK)
    centres, length = rows * stride, tl.load(Lengths + item).to(tl.int32)
    bins, frames = centres % num_bins, centres // num_bins
    X += item * num_frames * num_bins * C
    y = tl.zeros((BM, N), tl.float32)
    for tap in range(9 * (tl.min(frames) < length).to(tl.int32)):
        up, later = tap // 3 - 1, tap % 3 - 1
        present = (bins + up >= 0) & (bins + up < num_bins)
        present &= (frames + later >= 0) & (frames + later < length)
        sources = X + (centres + later * num_bins + up)[:, None] * C + k[None, :]
        x = tl.load(sources, present[:, None] & (k < C)[None, :], 0.0)
        w = tl.load(Weight + (columns[None, :] * 9 + tap) * C + k[:, None], (k < C)[:, None], 0.0)
        y = tl.dot(x, w, y, input_precision="tf32x3")
    at, real = (item * num_rows + rows)[:, None] * N + columns[None, :], (frames < length)[:, None]
    y += tl.load(Bias + columns)[None, :] + tl.load(Residual + at, real & (adds != 0), 0.0)
    tl.store(Out + at, tl.where((y < 0) | ~real, 0.0, y), (rows < num_rows)[:, None])


def exact_conv(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, lengths: Tensor, residual: Tensor | None
) -> Tensor:
    """The outputs must be a power of two."""
    (batch, num_frames, num_bins, inputs), outputs = x.shape, len(weight)
    out = x.new_empty(batch, num_frames, num_bins // stride, outputs)
    tensors = x, weight, bias, lengths, out if residual is None else residual, out
    sizes = num_frames, num_bins, stride, int(residual is not None), outputs, inputs, _TILE
    grid = _count_tiles(num_frames * num_bins // stride), batch
    _run(_conv, grid, tensors, *sizes, max(16, triton.next_power_of_2(inputs)))
    return out


@triton.jit
def _rotated(heads: tl.tensor, angles: tl.tensor, real: tl.tensor, D: tl.constexpr) -> tl.tensor:
    d = tl.arange(0, D)[None, :]
    partner = tl.load(heads + (d + D // 2) % D, real, 0.0) * tl.load(angles + D + d, real, 0.0)
    return tl.load(heads + d, real, 0.0) * tl.load(angles + d, real, 0.0) + partner


@triton.jit(do_not_specialize=["num_positions"])
def _attention(  # type: ignore[no-untyped-def]
    X, Qkv, Lengths, Rotary, Taps, Out, num_positions,
    WIDTH: tl.constexpr, D: tl.constexpr, TAPS: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    item, head, d = tl.program_id(2), tl.program_id(1) * D, tl.arange(0, D)[None, :]
    length, tile = tl.load(Lengths + item).to(tl.int32), tl.arange(0, TILE)[:, None]
    rows = tl.program_id(0) * TILE + tile
    Qkv += item * num_positions * 3 * WIDTH + head
    q = _rotated(Qkv + rows * 3 * WIDTH, Rotary + rows * 2 * D, rows < length, D)
    peak, total = tl.full((TILE,), -float("inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    y = tl.zeros((TILE, D), tl.float32)
    for done in range(0, length, TILE):
        j = done + tile
        k = _rotated(Qkv + j * 3 * WIDTH + WIDTH, Rotary + j * 2 * D, j < length, D)
        scores = tl.dot(q, tl.trans(k), input_precision="tf32x3") * D**-0.5
        scores = tl.where(done + tl.arange(0, TILE)[None, :] < length, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        v = tl.load(Qkv + (j * 3 + 2) * WIDTH + d, j < length, 0.0)
        y = tl.dot(weights, v, y * fade[:, None], input_precision="tf32x3")
        peak, total = new_peak, total * fade + tl.sum(weights, 1)
    at = (item * num_positions + rows) * WIDTH + head + d
    tl.store(Out + at, y / total[:, None], rows < num_positions)

    filtered = tl.zeros((TILE, D), tl.float32)
    for tap in range(TAPS):
        j = rows + tap - TAPS // 2
        v = tl.load(Qkv + (j * 3 + 2) * WIDTH + d, (j >= 0) & (j < length), 0.0)
        filtered += v * tl.load(Taps + tap * WIDTH + head + d)
    tl.store(X + at, tl.load(X + at, rows < length) + filtered, rows < length)


def exact_attention(
    x: Tensor, qkv: Tensor, lengths: Tensor, rotary: Tensor, taps: Tensor
) -> Tensor:
    assert x.is_contiguous()
    (batch, num_positions, width), size, out = x.shape, rotary.shape[2], torch.empty_like(x)
    grid = _count_tiles(num_positions), width // size, batch
    sizes = num_positions, width, size, len(taps), _TILE
    _run(_attention, grid, (x, qkv, lengths, rotary, taps, out), *sizes, num_stages=1)
    return out


@triton.jit(do_not_specialize=["num_parts"])
def _narrow(  # type: ignore[no-untyped-def]
    Channels, Lengths, Hidden, Sums, Low, High, Weight, Bias, num_parts, width, inputs,
    N: tl.constexpr, PART: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    """A program takes half a segment, and also sums it for the gate."""
    part, m, n = tl.program_id(0), tl.arange(0, BM)[:, None], tl.arange(0, N)[None, :]
    num_real = tl.load(Lengths + part // num_parts).to(tl.int32) - part % num_parts * PART
    rows, real = part * PART + m, (m < PART) & (m < num_real)
    y = tl.zeros((BM, N), tl.float32)
    for step in range(inputs // BK * (num_real > 0).to(tl.int32)):
        k = step * BK + tl.arange(0, BK)
        x = tl.load(Channels + rows * width + k[None, :], real, 0.0)
        low, high = tl.load(Low + k)[None, :], tl.load(High + k)[None, :]
        x = tl.where(x < low, low, tl.where(x > high, high, x))
        y = tl.dot(x, tl.load(Weight + n * inputs + k[:, None]), y, input_precision="tf32x3")
    y += tl.load(Bias + n)
    y = tl.where((y < 0) | ~real, 0.0, y)
    tl.store(Hidden + rows * N + n, y, m < PART)
    tl.store(Sums + part * N + tl.arange(0, N), tl.sum(y, 0))


@triton.jit(do_not_specialize=["num_parts", "dilation"])
def _gate(  # type: ignore[no-untyped-def]
    Channels, Lengths, Hidden, Sums, Local, Squeeze, SqueezeBias, Excite, ExciteBias,
    num_parts, width, inputs, dilation, N: tl.constexpr, PART: tl.constexpr, BM: tl.constexpr,
    SQUEEZED: tl.constexpr, GROWTH: tl.constexpr,
):  # fmt: skip
    item, part = tl.program_id(0) // num_parts, tl.program_id(0) % num_parts
    m, n = tl.arange(0, BM)[:, None], tl.arange(0, N)
    s, g = tl.arange(0, SQUEEZED), tl.arange(0, GROWTH)
    length, first = tl.load(Lengths + item).to(tl.int32), part // 2 * 2
    sums, whole = Sums + item * num_parts * N + n, tl.zeros((N,), tl.float32)
    for other in range(num_parts):
        whole += tl.load(sums + other * N)
    own = tl.load(sums + first * N) + tl.load(sums + (first + 1) * N)
    context = whole / length + own / tl.minimum(tl.maximum(length - first * PART, 1), 2 * PART)
    squeezed = tl.sum(tl.load(Squeeze + s[:, None] * N + n[None, :]) * context[None, :], 1)
    squeezed = tl.maximum(squeezed + tl.load(SqueezeBias + s), 0.0)
    gate = tl.sum(tl.load(Excite + g[:, None] * SQUEEZED + s[None, :]) * squeezed[None, :], 1)
    gate = tl.sigmoid(gate + tl.load(ExciteBias + g))

    start, y = item * num_parts * PART, tl.zeros((BM, GROWTH), tl.float32)
    for tap in range(3):
        j = part * PART + m + (tap - 1) * dilation
        x = tl.load(Hidden + (start + j) * N + n[None, :], (j >= 0) & (j < length), 0.0)
        w = tl.load(Local + (g[None, :] * 3 + tap) * N + n[:, None])
        y = tl.dot(x, w, y, input_precision="tf32x3")
    out = Channels + (start + part * PART + m) * width + inputs + g[None, :]
    tl.store(out, y * gate[None, :], m < PART)


def exact_gated(
    channels: Tensor, lengths: Tensor, layers: Sequence[GatedLayer], dilation: int
) -> None:
    """A layer's sizes must be powers of two, and its inputs a multiple of its outputs."""
    assert channels.is_contiguous()
    (batch, length, width), part = channels.shape, SEGMENT // 2
    size, squeezed, growth = map(len, (layers[0].bottleneck, layers[0].squeeze, layers[0].local))
    num_parts, grid = length // part, (batch * length // part,)
    shared = channels, lengths, *(channels.new_empty(n, size) for n in (batch * length, *grid))
    for layer in layers:
        sizes, tile = (num_parts, width, layer.low.shape[0]), (size, part, _TILE)
        _run(_narrow, grid, (*shared, *layer[:4]), *sizes, *tile, growth)
        _run(
            _gate,
            grid,
            (*shared, *layer[4:]),
            *sizes,
            dilation,
            *tile,
            squeezed,
            growth,
            num_stages=1,
        )


def _count_tiles(size: int, tile: int = _TILE) -> int:
    return -(-size // tile)


def _run(
    kernel: Any,
    grid: tuple[int, ...],
    tensors: tuple[Tensor, ...],
    *sizes: int,
    num_warps: int = 4,
    num_stages: int = 3,
) -> None:
    assert all(tensor.numel() < 1 << 31 for tensor in tensors)  # offsets are 32-bit
    with torch.cuda.device(tensors[0].get_device()):
        whole = (tensor.contiguous() for tensor in tensors)
        launch(kernel, grid, *whole, *sizes, num_warps=num_warps, num_stages=num_stages)
