"""Rotary attention over the language model's paged cache."""

import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.decoding import PAGE_TOKENS, Watch
from vocable.kernels.fused import functions, tiles
from vocable.kernels.fused.attention import LOG2_E, KeyTile
from vocable.kernels.fused.launch import Card, await_inputs, card, launch


@triton.jit
def _rotated(heads: tl.tensor, mask: tl.tensor, angles: tl.tensor, D: tl.constexpr) -> tl.tensor:
    """Load and rotate the float32 heads that start at the pointers `heads` [n, 1]."""
    d = tl.arange(0, D)[None, :]
    cos, sin = tl.load(angles + d % (D // 2)), tl.load(angles + D // 2 + d % (D // 2))
    partner = tl.load(heads + (d + D // 2) % D, mask, 0.0)
    return tl.load(heads + d, mask, 0.0) * cos + partner * tl.where(d < D // 2, -sin, sin)


@triton.jit(do_not_specialize_on_alignment=["Positions", "Cells"])
def _rotate_and_store(  # type: ignore[no-untyped-def]
    Qkv, Rotary, Positions, Cells, Cache, Out,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, D: tl.constexpr, BH: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0)
    h, d = tl.arange(0, BH)[:, None], tl.arange(0, D)[None, :]
    real = h < HEADS + 2 * KV_HEADS
    at = (row * (HEADS + 2 * KV_HEADS) + h) * D
    rotated = _rotated(Qkv + at, real, Rotary + tl.load(Positions + row) * D, D)
    y = tl.where(h < HEADS + KV_HEADS, rotated, tl.load(Qkv + at + d, real, 0.0))
    y = y.to(Out.dtype.element_ty)
    tl.store(Out + at + d, y, real)
    cell = Cache + tl.load(Cells + row) * (2 * KV_HEADS * D)
    tl.store(cell + (h - HEADS) * D + d, y, real & (h >= HEADS))


def _heads(qkv: Tensor, rotary: Tensor, cache: Tensor) -> tuple[int, int, int]:
    size = rotary.shape[1]
    return (qkv.shape[1] - cache.shape[1]) // size, cache.shape[1] // size // 2, size


def rotate_and_store(
    qkv: Tensor, rotary: Tensor, positions: Tensor, cells: Tensor, cache: Tensor
) -> Tensor:
    out = cache.new_empty(qkv.shape)
    launch(
        _rotate_and_store,
        (len(qkv),),
        *(qkv, rotary, positions, cells, cache, out, *_heads(qkv, rotary, cache)),
        triton.next_power_of_2(qkv.shape[1] // rotary.shape[1]),
    )
    return out


@triton.jit(
    do_not_specialize=["pages_per_row"],
    do_not_specialize_on_alignment=["Positions", "Pages", "Watched", "SlotIndex"],
)
def _paged_attention(  # type: ignore[no-untyped-def]
    Qkv, Rotary, Positions, Pages, Cache, Out, pages_per_row, Watched, Texts, Trace, SlotIndex,
    STEPS: tl.constexpr, CHANNELS: tl.constexpr, TEXT: tl.constexpr,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, D: tl.constexpr, SCALE: tl.constexpr,
    PAGE: tl.constexpr, BH: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    GROUP: tl.constexpr = HEADS // KV_HEADS
    CELL: tl.constexpr = 2 * KV_HEADS * D
    await_inputs(EARLY)
    kv_head, row = tl.program_id(0), tl.program_id(1)  # a cell's heads are then read together
    dtype = Cache.dtype.element_ty
    position = tl.load(Positions + row).to(tl.int32)
    if Trace is not None:
        bits = tl.load(Watched + 2 * kv_head).to(tl.int32)
    Qkv += row * (HEADS + 2 * KV_HEADS) * D
    Pages += row * pages_per_row
    Cache += kv_head * D
    h, d = tl.arange(0, BH)[:, None], tl.arange(0, D)[None, :]
    angles, one = Rotary + position * D, tl.zeros((1, 1), tl.int32)
    q = _rotated(Qkv + (kv_head * GROUP + h) * D, h < GROUP, angles, D).to(dtype)
    key = _rotated(Qkv + (HEADS + kv_head) * D + one, one == 0, angles, D).to(dtype)
    value = tl.load(Qkv + (HEADS + KV_HEADS + kv_head) * D + d).to(dtype)
    cell = Cache + (tl.load(Pages + position // PAGE) * PAGE + position % PAGE) * CELL
    tl.store(cell + d, key)
    tl.store(cell + KV_HEADS * D + d, value)

    # The new token opens the running softmax, so its cell is not read back.
    peak = tl.sum(q.to(tl.float32) * key.to(tl.float32), 1) * SCALE
    total = tl.full((BH,), 1.0, tl.float32)
    y = tl.zeros((BH, D), tl.float32) + value.to(tl.float32)
    for low in range(0, position, BN):
        j = low + tl.arange(0, BN)
        old = j < position
        pages = tl.load(Pages + j // PAGE, old, 0).to(tl.int32)
        cells = Cache + ((pages * PAGE + j % PAGE)[:, None] * CELL + d)
        scores = tl.dot(q, tl.trans(tl.load(cells, old[:, None], 0.0)))
        scores = tl.where(old[None, :], scores, -float("inf"))
        values = tl.load(cells + KV_HEADS * D, old[:, None], 0.0)
        y, total, peak = functions.attend(scores, values, y, total, peak, SCALE)
    out = Out + (row * HEADS + kv_head * GROUP + h) * D + d
    tl.store(out, (y / total[:, None]).to(dtype), h < GROUP)

    if Trace is not None:  # noqa: SIM102 (the outer test is resolved when compiling)
        if bits != 0:
            slot, channel = tl.load(SlotIndex + row), tl.load(Watched + 2 * kv_head + 1)
            first, length = tl.load(Texts + 2 * slot), tl.load(Texts + 2 * slot + 1)
            trace = Trace + ((slot * STEPS + position % STEPS) * CHANNELS + channel) * TEXT
            share = tl.where((bits >> h) & 1 != 0, 1 / total[:, None], 0.0)
            for done in tl.range(0, length.to(tl.int32), PAGE, num_stages=1):
                n = done + tl.arange(0, PAGE)
                at, real = first + n, n < length
                text_cells = tl.load(Pages + at // PAGE, real, 0) * PAGE + at % PAGE
                keys = tl.load(Cache + text_cells[:, None] * CELL + d, real[:, None], 0.0)
                weights = tl.exp2(tl.dot(q, tl.trans(keys)) * SCALE - peak[:, None])
                tl.store(trace + n, tl.sum(weights * share, 0), real)


def table_key(num_heads: int, num_kv_heads: int, head_size: int) -> str:
    return f"paged {num_heads}/{num_kv_heads}x{head_size}"


def _choose(key: str, num_rows: int, here: Card) -> KeyTile:
    if settings := tiles.measured(key, num_rows, here):
        return KeyTile(*settings)
    if here.hopper and num_rows <= 64:  # few programs: each should have many loads in flight
        return KeyTile(256, 8, 2)
    return KeyTile(64, 4, 3)


def paged_attention(
    qkv: Tensor,
    rotary: Tensor,
    positions: Tensor,
    pages: Tensor,
    cache: Tensor,
    watch: Watch | None = None,
) -> Tensor:
    num_heads, num_kv_heads, size = _heads(qkv, rotary, cache)
    out = cache.new_empty(len(qkv), num_heads * size)
    here = card(qkv.device)
    tile = _choose(table_key(num_heads, num_kv_heads, size), len(qkv), here)
    launch(
        _paged_attention,
        (num_kv_heads, len(qkv)),
        *(qkv, rotary, positions, pages, cache, out, pages.stride(0)),
        *((*watch, *watch.trace.shape[1:]) if watch else (None,) * 7),
        *(num_heads, num_kv_heads, size, size**-0.5 * LOG2_E, PAGE_TOKENS),
        BH=max(16, triton.next_power_of_2(num_heads // num_kv_heads)),
        BN=tile.keys,
        EARLY=here.hopper,
        num_warps=tile.warps,
        num_stages=tile.stages,
        **tile.cap,
    )
    return out
