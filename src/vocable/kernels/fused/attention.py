"""Attention and convolution context for packed sequences, driven by the packing's table."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from vocable.kernels.fused import functions, table, tiles
from vocable.kernels.fused.launch import Card, await_inputs, card, launch, starts_early
from vocable.kernels.packing import QUERY_BLOCK, Packing, Site

LOG2_E = 1.4426950408889634
_FEW_ROWS = 1024  # these leave most processors with one program or none


class KeyTile(NamedTuple):
    """The launch settings of an attention kernel."""

    keys: int
    warps: int
    stages: int
    registers: int = 0  # a cap, which lets more programs share a processor
    copied: int = 0  # 1 has Hopper's copy engine fetch whole tiles

    @property
    def cap(self) -> dict[str, int]:
        return {"maxnreg": self.registers} if self.registers else {}


@triton.jit(
    do_not_specialize=["index", "count", "reach"], do_not_specialize_on_alignment=["Table", "Step"]
)
def _attention(  # type: ignore[no-untyped-def]
    Qkv, Tiles, Out, Table, Step, Relative, Offset, index, count, reach,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, D: tl.constexpr, SCALE: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, TWO_LOOPS: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    ROW: tl.constexpr = (HEADS + 2 * KV_HEADS) * D
    KV_ROW: tl.constexpr = 2 * KV_HEADS * D
    await_inputs(EARLY)
    entry, head = table.entry(Table, tl.program_id(0) // HEADS), tl.program_id(0) % HEADS
    start, length = table.read(entry, table.START), table.read(entry, table.LENGTH)
    first, chunk = table.read(entry, table.FIRST), table.read(entry, table.CHUNK)
    kv_head, num_past, num_later = head // (HEADS // KV_HEADS), 0, 0
    if Step is not None:
        site = tl.load(Step) * count + index
        num_past, past = table.keys_values(entry, table.PAST, site, Qkv, KV_ROW)
        num_later, later = table.keys_values(entry, table.LATER_PAST, site, Qkv, KV_ROW)
        num_kept, keep = table.keys_values(entry, table.KEEP, site, Qkv, KV_ROW)
    if length == 0:
        return

    d, i = tl.arange(0, D)[None, :], first + tl.arange(0, BM)
    real = (i < length)[:, None]
    q = tl.load(Qkv + (start + i)[:, None] * ROW + head * D + d, real, 0.0)
    own = Qkv + start * ROW + (HEADS + kv_head) * D
    if Step is not None:  # noqa: SIM102 (the outer test is resolved when compiling)
        if first < num_kept:
            for part in tl.static_range(2):
                at, kept = part * KV_HEADS * D + d, (i < num_kept)[:, None]
                rows = tl.load(own + i[:, None] * ROW + at, kept)
                tl.store(keep + kv_head * D + i[:, None] * KV_ROW + at, rows, kept)
    if Relative is not None:
        shifted = (q.to(tl.float32) + tl.load(Offset + head * D + d)).to(q.dtype)

    peak = tl.full((BM,), -1e30, tl.float32)
    total, y = tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    unmasked = 0
    if TWO_LOOPS:  # whole tiles that every query sees need no mask
        unmasked = tl.minimum((first // chunk + 1) * chunk, length) // BN * BN
        within = tl.arange(0, BN)[:, None] * ROW + d
        for seen in range(0, unmasked, BN):
            if Tiles is not None:
                whole_keys = Tiles.load([start + seen, (HEADS + kv_head) * D])
                whole_values = Tiles.load([start + seen, (HEADS + KV_HEADS + kv_head) * D])
            else:
                whole = own + seen * ROW + within
                whole_keys, whole_values = tl.load(whole), tl.load(whole + KV_HEADS * D)
            products = tl.dot(q, tl.trans(whole_keys))
            y, total, peak = functions.attend(products, whole_values, y, total, peak, SCALE)

    visible = tl.minimum((i // chunk + 1) * chunk, length)
    visible_to_any = tl.minimum(((first + BM - 1) // chunk + 1) * chunk, length)
    earlier_tiles = (num_past + BN - 1) // BN
    past_tiles = earlier_tiles + (num_later + BN - 1) // BN
    for tile in range(past_tiles + tl.cdiv(visible_to_any - unmasked, BN)):
        low = unmasked + (tile - past_tiles) * BN
        end, limit, base, stride = length, visible, own, ROW
        if Step is not None:
            in_past, is_later = tile < past_tiles, tile >= earlier_tiles
            low = tl.where(in_past, (tile - tl.where(is_later, earlier_tiles, 0)) * BN, low)
            end = tl.where(in_past, tl.where(is_later, num_later, num_past), end)
            # Triton's AMD compiler cannot choose between pointers, only between their addresses.
            memory = tl.where(
                is_later, (later + kv_head * D).to(tl.int64), (past + kv_head * D).to(tl.int64)
            )
            base = functions.pointer(tl.where(in_past, memory, own.to(tl.int64)), Qkv)
            stride = tl.where(in_past, KV_ROW, ROW)
            limit = tl.where(in_past, end, visible)
        j = low + tl.arange(0, BN)
        keys = base + j[:, None] * stride + d
        scores = tl.dot(q, tl.trans(tl.load(keys, (j < end)[:, None], 0.0)))
        if Relative is not None:
            near = (reach + first - low - (BN - 1) + tl.arange(0, BM + BN))[:, None]
            distances = Relative + near * (HEADS * D) + head * D + d
            by_distance = tl.load(distances, (near >= 0) & (near < 2 * reach), 0.0)
            skew = tl.arange(0, BM)[:, None] - tl.arange(0, BN)[None, :] + (BN - 1)
            scores += tl.gather(tl.dot(shifted, tl.trans(by_distance)), skew, 1)
        scores = tl.where(tl.arange(0, BN)[None, :] < (limit - low)[:, None], scores, -float("inf"))
        values = tl.load(keys + KV_HEADS * D, (j < end)[:, None], 0.0)
        y, total, peak = functions.attend(scores, values, y, total, peak, SCALE)
    y *= (1 / total)[:, None]
    tl.store(Out + (start + i)[:, None] * (HEADS * D) + head * D + d, y.to(q.dtype), real)


def table_key(num_heads: int, num_kv_heads: int, head_size: int, relative: bool) -> str:
    return f"attention {num_heads}/{num_kv_heads}x{head_size}" + " relative" * relative


def _choose(key: str, num_rows: int, relative: bool, here: Card) -> KeyTile:
    if settings := tiles.measured(key, num_rows, here):
        return KeyTile(*settings)
    few = here.hopper and num_rows <= _FEW_ROWS
    return KeyTile(128, 4, 3) if few and not relative else KeyTile(QUERY_BLOCK, 4, 2)


def attention(
    qkv: Tensor,
    packing: Packing,
    num_heads: int,
    num_kv_heads: int,
    *,
    site: Site | None = None,
    relative: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    head_size = qkv.shape[1] // (num_heads + 2 * num_kv_heads)
    out = qkv.new_empty(len(qkv), num_heads * head_size)
    step, index, count, *_ = site or (None, 0, 0)
    distances, offset = relative or (None, None)
    here, few = card(qkv.device), len(qkv) <= _FEW_ROWS
    key = table_key(num_heads, num_kv_heads, head_size, relative is not None)
    tile = _choose(key, len(qkv), relative is not None, here)
    copied = TensorDescriptor.from_tensor(qkv, [tile.keys, head_size]) if tile.copied else None
    launch(
        _attention,
        (len(packing.table) * num_heads,),
        *(qkv, copied, out, packing.table, step, distances, offset, index, count),
        0 if distances is None else len(distances) // 2,
        *(num_heads, num_kv_heads, head_size, head_size**-0.5 * LOG2_E, QUERY_BLOCK),
        BN=tile.keys,
        # A second loop waits for its first loads, which only other programs' work can hide.
        TWO_LOOPS=not few and relative is None,
        EARLY=starts_early(qkv),
        num_warps=tile.warps,
        num_stages=tile.stages,
        **tile.cap,
    )
    return out


@triton.jit(do_not_specialize=["index", "count"], do_not_specialize_on_alignment=["Table", "Step"])
def _carry_context(  # type: ignore[no-untyped-def]
    X, Table, Step, index, count, channels, width,
    ROWS: tl.constexpr, BC: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    await_inputs(EARLY)
    entry = table.entry(Table, tl.program_id(0))
    start, num_kept = table.read(entry, table.START), table.read(entry, table.KEEP)
    r, c = tl.arange(0, ROWS)[:, None], tl.arange(0, BC)[None, :]
    past, keep = table.tails(entry, X)
    at = ((tl.load(Step) * count + index) * ROWS + r) * width + c
    leads = (table.read(entry, table.LENGTH) > 0) & (table.read(entry, table.FIRST) == 0)
    mine, before = (c < channels) & leads, X + (start - ROWS + r) * channels + c
    tl.store(before, tl.load(past + at, mine & (table.read(entry, table.PAST) > 0), 0.0), mine)
    keeps = mine & (num_kept > 0)
    tl.store(keep + at, tl.load(before + num_kept * channels, keeps), keeps)


def carry_context(x: Tensor, packing: Packing, site: Site) -> None:
    launch(
        _carry_context,
        (len(packing.table),),
        *(x, packing.table, site.step, site.number, site.per_step, x.shape[1], site.width),
        *(site.context_rows, triton.next_power_of_2(site.width)),
        EARLY=card(x.device).hopper,
    )
