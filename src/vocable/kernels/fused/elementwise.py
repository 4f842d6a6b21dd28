"""The vocoder's activations that no convolution precedes."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.fused import functions
from vocable.kernels.fused.launch import card, launch

_TILE_VALUES = 2048


@triton.jit(do_not_specialize=["num_rows"])
def _activate(  # type: ignore[no-untyped-def]
    Parts, Alpha, Live, Out, num_rows, slope,
    C: tl.constexpr, BM: tl.constexpr, BC: tl.constexpr, NATIVE: tl.constexpr,
):  # fmt: skip
    rows, channels = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, BC)
    at, present = rows * C + channels[None, :], (rows < num_rows) & (channels < C)[None, :]
    y = tl.load(Parts[0] + at, present, 0.0)
    for i in tl.static_range(1, len(Parts)):
        y += tl.load(Parts[i] + at, present, 0.0)
    y *= 1 / len(Parts)
    if Alpha is not None:
        y = functions.snake(y, tl.load(Alpha + channels, channels < C, 1.0), NATIVE)
    else:
        y = tl.where(y > 0, y, y * slope)
    y = tl.where(tl.load(Live + rows, rows < num_rows, 0), y, 0.0)
    tl.store(Out + at, y.to(Out.dtype.element_ty), present)


def _run(
    parts: Sequence[Tensor], alpha: Tensor | None, slope: float, live: Tensor, dtype: torch.dtype
) -> Tensor:
    out = torch.empty_like(parts[0], dtype=dtype)
    num_rows, channels = out.shape
    width = triton.next_power_of_2(channels)
    height = max(1, _TILE_VALUES // width)
    launch(
        _activate,
        (triton.cdiv(num_rows, height),),
        *(tuple(parts), alpha, live, out, num_rows, slope, channels, height, width),
        card(out.device).native,
    )
    return out


def snake(x: Tensor, alpha: Tensor, live: Tensor, dtype: torch.dtype) -> Tensor:
    return _run([x], alpha, 0.0, live, dtype)


def blend(parts: Sequence[Tensor], slope: float, live: Tensor, dtype: torch.dtype) -> Tensor:
    return _run(parts, None, slope, live, dtype)
