"""A layer's input norm on its own, for inputs too large to normalise inside the product."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.dense import Dense
from vocable.kernels.fused import functions
from vocable.kernels.fused.launch import await_inputs, launch, starts_early

_TILE_VALUES = 2048


@triton.jit(do_not_specialize=["num_rows"])
def _normalise(  # type: ignore[no-untyped-def]
    X, Out, num_rows, eps,
    C: tl.constexpr, NORM: tl.constexpr, BM: tl.constexpr, BC: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    rows, channels = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, BC)[None, :]
    at, present = rows * C + channels, (rows < num_rows) & (channels < C)
    await_inputs(EARLY)
    x = tl.load(X + at, present, 0.0).to(tl.float32)
    if NORM == "layer":
        x = functions.standardise(x, eps, C)
    else:
        x *= tl.rsqrt(tl.sum(x * x, 1) / C + eps)[:, None]
    tl.store(Out + at, x.to(Out.dtype.element_ty), present)


def normalise(x: Tensor, layer: Dense) -> Tensor:
    out, (num_rows, channels) = torch.empty_like(x), x.shape
    width = triton.next_power_of_2(channels)
    height = max(1, _TILE_VALUES // width)
    launch(
        _normalise,
        (triton.cdiv(num_rows, height),),
        *(x, out, num_rows, layer.eps, channels, layer.input_norm, height, width),
        EARLY=starts_early(x),
    )
    return out
