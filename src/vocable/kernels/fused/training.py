"""Attention with gradients, over rows that are packed without padding.

`spans` is [rows, 4] in int32: the first key that a row sees and the one after its last, then the
same of the queries that see it. They are read on the device, so one CUDA graph serves any lengths.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.fused.attention import LOG2_E
from vocable.kernels.fused.launch import launch

_TILE = 64
_LOG2_E = tl.constexpr(LOG2_E)


@triton.jit
def _own(Spans, count, COLUMN: tl.constexpr, B: tl.constexpr):  # type: ignore[no-untyped-def]
    """This program's rows, and their spans. Any beyond the end repeat the last."""
    rows = tl.minimum(tl.program_id(0) * B + tl.arange(0, B), count - 1)
    return rows, tl.load(Spans + 4 * rows + COLUMN), tl.load(Spans + 4 * rows + COLUMN + 1)


@triton.jit
def _others(low, first, end, count, B: tl.constexpr):  # type: ignore[no-untyped-def]
    """A tile of rows, and which of them lie in each of those spans."""
    rows = low + tl.arange(0, B)
    is_inside = (rows[None, :] >= first[:, None]) & (rows[None, :] < end[:, None])
    return tl.minimum(rows, count - 1), is_inside


@triton.jit
def _at(rows, head, HEADS: tl.constexpr, D: tl.constexpr):  # type: ignore[no-untyped-def]
    return (rows[:, None] * HEADS + head) * D + tl.arange(0, D)[None, :]


@triton.jit(do_not_specialize=["count"])
def _forward(  # type: ignore[no-untyped-def]
    Qkv, Spans, Out, Sums, count,
    H: tl.constexpr, KV: tl.constexpr, D: tl.constexpr, SCALE: tl.constexpr, B: tl.constexpr,
):  # fmt: skip
    ALL: tl.constexpr = H + 2 * KV
    head = tl.program_id(1)
    i, first, end = _own(Spans, count, 0, B)
    q, key_head = tl.load(Qkv + _at(i, head, ALL, D)), H + head // (H // KV)
    peak, total = tl.full((B,), -1e30, tl.float32), tl.zeros((B,), tl.float32)
    y = tl.zeros((B, D), tl.float32)
    for low in range(tl.min(first), tl.max(end), B):
        j, is_seen = _others(low, first, end, count, B)
        keys = Qkv + _at(j, key_head, ALL, D)
        scores = tl.dot(q, tl.trans(tl.load(keys))) * (SCALE * _LOG2_E)
        scores = tl.where(is_seen, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        p, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        y = tl.dot(p.to(q.dtype), tl.load(keys + KV * D), y * fade[:, None])
        peak, total = higher, total * fade + tl.sum(p, 1)
    tl.store(Out + _at(i, head, H, D), y / total[:, None])
    tl.store(Sums + head * count + i, peak + tl.log2(total))


@triton.jit(do_not_specialize=["count"])
def _to_queries(  # type: ignore[no-untyped-def]
    Qkv, Spans, Out, Sums, DOut, Means, DQkv, count,
    H: tl.constexpr, KV: tl.constexpr, D: tl.constexpr, SCALE: tl.constexpr, B: tl.constexpr,
):  # fmt: skip
    ALL: tl.constexpr = H + 2 * KV
    head = tl.program_id(1)
    i, first, end = _own(Spans, count, 0, B)
    q, key_head = tl.load(Qkv + _at(i, head, ALL, D)), H + head // (H // KV)
    dy, sums = tl.load(DOut + _at(i, head, H, D)), tl.load(Sums + head * count + i)
    mean = tl.sum(dy.to(tl.float32) * tl.load(Out + _at(i, head, H, D)).to(tl.float32), 1)
    tl.store(Means + head * count + i, mean)
    dq = tl.zeros((B, D), tl.float32)
    for low in range(tl.min(first), tl.max(end), B):
        j, is_seen = _others(low, first, end, count, B)
        keys = Qkv + _at(j, key_head, ALL, D)
        k, v = tl.load(keys), tl.load(keys + KV * D)
        scores = tl.dot(q, tl.trans(k)) * (SCALE * _LOG2_E) - sums[:, None]
        p = tl.exp2(tl.where(is_seen, scores, -float("inf")))
        dq = tl.dot((p * (tl.dot(dy, tl.trans(v)) - mean[:, None])).to(q.dtype), k, dq)
    tl.store(DQkv + _at(i, head, ALL, D), dq * SCALE)


@triton.jit(do_not_specialize=["count"])
def _to_keys_and_values(  # type: ignore[no-untyped-def]
    Qkv, Spans, Sums, DOut, Means, DQkv, count,
    H: tl.constexpr, KV: tl.constexpr, D: tl.constexpr, SCALE: tl.constexpr, B: tl.constexpr,
):  # fmt: skip
    ALL: tl.constexpr = H + 2 * KV
    j, first, end = _own(Spans, count, 2, B)
    own = _at(j, H + tl.program_id(1), ALL, D)
    k, v = tl.load(Qkv + own), tl.load(Qkv + own + KV * D)
    dk, dv = tl.zeros((B, D), tl.float32), tl.zeros((B, D), tl.float32)
    for member in range(H // KV):
        head = tl.program_id(1) * (H // KV) + member
        for low in range(tl.min(first), tl.max(end), B):
            i, sees = _others(low, first, end, count, B)
            q, dy = tl.load(Qkv + _at(i, head, ALL, D)), tl.load(DOut + _at(i, head, H, D))
            sums, mean = tl.load(Sums + head * count + i), tl.load(Means + head * count + i)
            scores = tl.dot(k, tl.trans(q)) * (SCALE * _LOG2_E) - sums[None, :]
            p = tl.exp2(tl.where(sees, scores, -float("inf")))
            dv = tl.dot(p.to(k.dtype), dy, dv)
            dk = tl.dot((p * (tl.dot(v, tl.trans(dy)) - mean[None, :])).to(k.dtype), q, dk)
    tl.store(DQkv + own, dk * SCALE)
    tl.store(DQkv + own + KV * D, dv)


def _launch(kernel: Any, programs: int, num_heads: int, qkv: Tensor, *others: Tensor) -> None:
    count, num_all, size = qkv.shape
    shape = {"H": num_heads, "KV": (num_all - num_heads) // 2, "D": size, "SCALE": size**-0.5}
    grid = triton.cdiv(count, _TILE), programs
    launch(kernel, grid, qkv, *others, count, **shape, B=_TILE, num_warps=4, num_stages=2)


class SpanAttention(torch.autograd.Function):
    """From [rows, heads of queries then keys then values, size] to [rows, heads * size]."""

    @staticmethod
    def forward(context: Any, qkv: Tensor, spans: Tensor, num_heads: int) -> Tensor:
        qkv, y = qkv.contiguous(), qkv.new_empty(len(qkv), num_heads * qkv.shape[2])
        log_sums = qkv.new_empty(num_heads, len(qkv), dtype=torch.float32)
        _launch(_forward, num_heads, num_heads, qkv, spans, y, log_sums)
        context.save_for_backward(qkv, spans, y, log_sums)
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, None, None]:
        qkv, spans, y, log_sums = context.saved_tensors
        num_heads, dqkv = len(log_sums), torch.empty_like(qkv)
        shared = log_sums, dy.contiguous(), torch.empty_like(log_sums), dqkv
        _launch(_to_queries, num_heads, num_heads, qkv, spans, y, *shared)
        num_keys = (qkv.shape[1] - num_heads) // 2
        _launch(_to_keys_and_values, num_keys, num_heads, qkv, spans, *shared)
        return dqkv, None, None
