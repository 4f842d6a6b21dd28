"""One matrix product kernel for linear layers and convolutions, with their norms and epilogues."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.dense import Activation, Dense
from vocable.kernels.fused import functions, tiles
from vocable.kernels.fused.launch import await_inputs, card, launch, prefetch, starts_early
from vocable.kernels.fused.norm import normalise
from vocable.kernels.fused.split import in_parts

# Up to here a norm rides along, although every tile of columns then computes it again.
_FEW_VALUES = 1 << 18
_WIDE, _FEW_WIDE_ROWS = 768, 64  # a loop over so many channels outlasts an early launch


@triton.jit(do_not_specialize=["num_rows", "taps", "dilation", "left"])
def _linear(  # type: ignore[no-untyped-def]
    X, Weight, Bias, Sums, Gain, Shift, Add, Residual, Alpha, Live, Out, Snaked,
    num_rows, taps, dilation, left, eps,
    N: tl.constexpr, C: tl.constexpr, CONV: tl.constexpr, NORM: tl.constexpr, ACT: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    LINES: tl.constexpr, EARLY: tl.constexpr, NATIVE: tl.constexpr,
):  # fmt: skip
    COLUMN_TILES: tl.constexpr = (N + BN - 1) // BN
    STEPS: tl.constexpr = (C + BK - 1) // BK
    first_row = tl.program_id(0) // COLUMN_TILES * BM
    first_column = tl.program_id(0) % COLUMN_TILES * BN
    rows, columns = first_row + tl.arange(0, BM), first_column + tl.arange(0, BN)
    inside = columns if N % BN == 0 else tl.minimum(columns, N - 1)
    num_taps = taps if CONV else 1
    if EARLY:  # noqa: SIM102 (the outer test is resolved when compiling)
        if first_row == 0:
            count = tl.minimum(BN, N - first_column) * num_taps * C
            prefetch(Weight + first_column * num_taps * C, count, LINES)
    bias = tl.load(Bias + inside)
    if NORM == "layer":
        sums = tl.load(Sums + inside)
    await_inputs(EARLY)

    # These loads are not shared with the product: given a second reader, Triton 3.6 refills a
    # pipeline buffer while Hopper's asynchronous product is still reading it.
    if NORM is not None:
        SPAN: tl.constexpr = 64 if BM > 32 else 128
        total, squares = tl.zeros((BM, SPAN), tl.float32), tl.zeros((BM, SPAN), tl.float32)
        for first in tl.static_range(0, C, SPAN):
            c = first + tl.arange(0, SPAN)[None, :]
            x = tl.load(X + rows[:, None] * C + c, (rows < num_rows)[:, None] & (c < C), 0.0)
            total += x.to(tl.float32)
            squares += x.to(tl.float32) * x.to(tl.float32)
        variance = tl.sum(squares, 1) / C
        if NORM == "layer":
            mean = tl.sum(total, 1) / C
            variance = tl.maximum(variance - mean * mean, 0.0)
        scale = tl.rsqrt(variance + eps)

    y = tl.zeros((BM, BN), tl.float32)
    weights = Weight + inside[None, :] * (num_taps * C)
    for i in range(num_taps * STEPS):
        tap = i // STEPS if CONV else 0
        k = (i - tap * STEPS) * BK + tl.arange(0, BK)
        source = rows + (tap * dilation - left) if CONV else rows
        present = ((source >= 0) & (source < num_rows))[:, None]
        if C % BK == 0:
            a = tl.load(X + source[:, None] * C + k[None, :], present, 0.0)
            w = tl.load(weights + (tap * C + k)[:, None])
        else:
            a = tl.load(X + source[:, None] * C + k[None, :], present & (k < C)[None, :], 0.0)
            w = tl.load(weights + (tap * C + k)[:, None], (k < C)[:, None], 0.0)
        y = tl.dot(a, w, y)

    # A norm of the input is linear but for its scale, so it can follow the product.
    if NORM == "layer":
        y -= mean[:, None] * sums[None, :]
    if NORM is not None:
        y *= scale[:, None]
    y += bias[None, :]
    if Gain is not None:
        if N != BN:
            y = tl.where((columns < N)[None, :], y, 0.0)
        y = functions.standardise(y, eps, N)
        y = y * tl.load(Gain + inside)[None, :] + tl.load(Shift + inside)[None, :]

    WIDTH: tl.constexpr = N // 2 if ACT == "swiglu" else N
    if ACT == "swiglu":
        gate, value = tl.split(tl.reshape(y, (BM, BN // 2, 2)))
        y = functions.silu(gate) * value
        columns = first_column // 2 + tl.arange(0, BN // 2)
    elif ACT == "gelu":
        y = functions.gelu(y, NATIVE)
    elif ACT == "gelu_tanh":
        y = functions.gelu_tanh(y, NATIVE)
    elif ACT == "silu":
        y = functions.silu(y)
    elif ACT == "mish":
        y = functions.mish(y)
    at = rows[:, None] * WIDTH + columns[None, :]
    stored = (rows < num_rows)[:, None] & (columns < WIDTH)[None, :]
    if Add is not None:
        y += tl.load(Add + inside)[None, :]
    if Residual is not None:
        y += tl.load(Residual + at, stored, 0.0).to(tl.float32)
    if Out is not None:
        tl.store(Out + at, y.to(Out.dtype.element_ty), stored)
    if Snaked is not None:
        live = tl.load(Live + rows, rows < num_rows, 0)
        y = tl.where(live[:, None], functions.snake(y, tl.load(Alpha + inside), NATIVE), 0.0)
        tl.store(Snaked + at, y.to(Snaked.dtype.element_ty), stored)


def _run(
    x: Tensor,
    layer: Dense,
    out: Tensor | None,
    act: Activation | None = None,
    add: Tensor | None = None,
    residual: Tensor | None = None,
    snake: tuple[Tensor, Tensor, Tensor] | None = None,
) -> None:
    num_rows, (outputs, taps, inputs) = len(x), layer.weight.shape
    assert x.is_contiguous()
    assert num_rows * max(inputs, outputs) < 1 << 31  # offsets are 32-bit
    norm, here = layer.input_norm, card(x.device)
    is_delayed = here.hopper and inputs >= _WIDE and num_rows > _FEW_WIDE_ROWS
    if norm and (x.numel() > _FEW_VALUES or is_delayed):
        x, norm = normalise(x, layer), None
    gain, shift, eps = layer.output_norm or (None, None, layer.eps)
    alpha, live, snaked = snake or (None, None, None)
    wide_residual = residual is not None and residual.dtype == torch.float32
    problem = tiles.Problem(outputs, inputs, taps, gain is not None, wide_residual)
    tile = tiles.choose(problem, num_rows, here)
    if tile.split and out is not None and not (norm or act or snake or add is not None):
        return in_parts(x, layer, residual, out, tile)
    early = starts_early(x)
    launch(
        _linear,
        (triton.cdiv(num_rows, tile.rows) * triton.cdiv(outputs, tile.columns),),
        *(x, layer.weight, layer.bias, layer.weight_sums, gain, shift, add, residual),
        *(alpha, live, out, snaked, num_rows, taps, layer.dilation, layer.left, eps),
        *(outputs, inputs, taps > 1, norm, act, tile.rows, tile.columns, tile.depth),
        LINES=min(4096, triton.next_power_of_2(tile.columns * taps * inputs // 64)) if early else 0,
        EARLY=early,
        NATIVE=here.native,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )


def linear(
    x: Tensor,
    layer: Dense,
    *,
    act: Activation | None = None,
    add: Tensor | None = None,
    residual: Tensor | None = None,
    wide: bool = False,
) -> Tensor:
    outputs, taps, inputs = layer.weight.shape
    extras = layer.input_norm, layer.output_norm, add, residual
    is_bare = not wide and act in (None, "gelu_tanh") and all(one is None for one in extras)
    problem = tiles.Problem(outputs, inputs, taps, whole_rows=False, wide_residual=False)
    if is_bare and x.is_cuda and tiles.suits_library(problem, len(x), card(x.device)):
        return _in_library(x, layer, act)
    width = outputs // (2 if act == "swiglu" else 1)
    out = x.new_empty(len(x), width, dtype=torch.float32 if wide else x.dtype)
    _run(x, layer, out, act, add, residual)
    return out


def _in_library(x: Tensor, layer: Dense, act: Activation | None) -> Tensor:
    """cuBLAS, which can add the bias and take GELU's tanh form as it stores the product."""
    operands = layer.narrow_bias, x, layer.weight[:, 0].T
    if act:
        return torch._addmm_activation(*operands, use_gelu=True)  # noqa: SLF001 (no public twin)
    return torch.addmm(*operands)


def snake_conv(
    x: Tensor, layer: Dense, alpha: Tensor, live: Tensor, residual: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    snaked = x.new_empty(len(x), len(layer.weight))
    out = None if residual is None else torch.empty_like(residual)
    _run(x, layer, out, residual=residual, snake=(alpha, live, snaked))
    return snaked, out
