"""A diffusion transformer's positions and gated norms."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.dense import Branch, Dense, Norm
from vocable.kernels.fused import functions, table
from vocable.kernels.fused.launch import await_inputs, launch, starts_early
from vocable.kernels.packing import QUERY_BLOCK, Packing, Site

_FEW_ROWS = 4224  # up to here each thread must take a small share, to fill the card


@triton.jit(do_not_specialize=["index", "count"], do_not_specialize_on_alignment=["Table", "Step"])
def _grouped_conv(  # type: ignore[no-untyped-def]
    X, Weight, Bias, Units, Out, Table, Step, index, count,
    WIDTH: tl.constexpr, C: tl.constexpr, TAPS: tl.constexpr,
    BM: tl.constexpr, BC: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    GROUPS: tl.constexpr = WIDTH // C
    BEFORE: tl.constexpr = TAPS - 1
    await_inputs(EARLY)
    entry, group = table.entry(Table, tl.program_id(0) // GROUPS), tl.program_id(0) % GROUPS
    start, length = table.read(entry, table.START), table.read(entry, table.LENGTH)
    first = table.read(entry, table.FIRST)
    num_past, num_kept = table.read(entry, table.PAST), table.read(entry, table.KEEP)
    if (length == 0) | (first % BM != 0):  # a tile may span several of the table's blocks
        return

    c, i = tl.arange(0, BC), first + tl.arange(0, BM)[:, None]
    channels, inside = group * C + c[None, :], (c < C)[None, :]
    own = X + start * WIDTH + channels
    past, keep = table.tails(entry, X)
    tails = (tl.load(Step) * count + index) * (BEFORE * WIDTH) + channels
    weights, square = Weight + channels * (TAPS * C) + c[:, None], inside & (c < C)[:, None]
    y = tl.zeros((BM, BC), tl.float32)
    for tap in range(TAPS):
        j = i + (tap - BEFORE)
        a = tl.load(own + j * WIDTH, inside & (j >= 0) & (j < length), 0.0)
        y = tl.dot(a, tl.load(weights + tap * C, square, 0.0), y)
    for tap in range(tl.where((first == 0) & (num_past > 0), BEFORE, 0)):
        earlier = tl.load(past + tails + (i + tap) * WIDTH, inside & (i + tap < BEFORE), 0.0)
        y = tl.dot(earlier, tl.load(weights + tap * C, square, 0.0), y)
    units = tl.load(Units + channels, inside, 1.0)
    y = functions.mish((y + tl.load(Bias + channels, inside, 0.0)) * units) * (1 / units)
    at = (start + i) * WIDTH + channels
    tl.store(Out + at, y.to(Out.dtype.element_ty), inside & (i < length))
    if (first == 0) & (num_kept > 0):
        source, kept = i + (num_kept - BEFORE), inside & (i < BEFORE)
        inherited = kept & (source < 0) & (num_past > 0)
        rows = tl.load(past + tails + (i + num_kept) * WIDTH, inherited, 0.0)
        rows += tl.load(own + source * WIDTH, kept & (source >= 0), 0.0)
        tl.store(keep + tails + i * WIDTH, rows, kept)


def grouped_conv(x: Tensor, layer: Dense, units: Tensor, packing: Packing, site: Site) -> Tensor:
    out, (width, taps, channels) = torch.empty_like(x), layer.weight.shape
    assert taps <= QUERY_BLOCK  # only a member's first tile reads its past
    launch(
        _grouped_conv,
        (len(packing.table) * (width // channels),),
        *(x, layer.weight, layer.bias, units, out, packing.table),
        *(site.step, site.number, site.per_step, width, channels, taps),
        BM=QUERY_BLOCK * (1 if len(x) <= _FEW_ROWS else 2),
        BC=max(16, triton.next_power_of_2(channels)),
        EARLY=starts_early(x),
        num_stages=3,
    )
    return out


@triton.jit
def _modulate(  # type: ignore[no-untyped-def]
    Stream, Branches, Gates, Gain, Shift, Out, eps,
    C: tl.constexpr, UPDATE: tl.constexpr, BC: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    # Last rows first: the product before this has just left those in the cache.
    row, channels = tl.num_programs(0) - 1 - tl.program_id(0), tl.arange(0, BC)[None, :]
    at, inside = row * C + channels, channels < C
    await_inputs(EARLY)
    x = tl.load(Stream + at, inside, 0.0)
    for i in tl.static_range(len(Branches)):
        gate = tl.load(Gates[i] + channels, inside, 0.0)
        x += tl.load(Branches[i] + at, inside, 0.0).to(tl.float32) * gate
    gain, shift = tl.load(Gain + channels, inside), tl.load(Shift + channels, inside)
    if UPDATE:
        tl.store(Stream + at, x, inside)
    y = functions.standardise(x, eps, C) * gain + shift
    tl.store(Out + at, y.to(Out.dtype.element_ty), inside)


def modulate(stream: Tensor, branches: Sequence[Branch], norm: Norm, update: bool) -> Tensor:
    out, (num_rows, channels) = torch.empty_like(branches[0].rows), stream.shape
    launch(
        _modulate,
        (num_rows,),
        *(stream, *zip(*branches, strict=True), norm.gain, norm.shift, out, norm.eps),
        *(channels, update, triton.next_power_of_2(channels)),
        EARLY=starts_early(stream),
        num_warps=8 if num_rows <= _FEW_ROWS else 4,
    )
    return out


@triton.jit(do_not_specialize_on_alignment=["Table"])
def _rotate_first_head(  # type: ignore[no-untyped-def]
    Qkv, Rotary, Table, WIDTH: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, EARLY: tl.constexpr
):  # fmt: skip
    await_inputs(EARLY)
    entry = table.entry(Table, tl.program_id(0))
    start, length = table.read(entry, table.START), table.read(entry, table.LENGTH)
    num_past = table.read(entry, table.PAST) + table.read(entry, table.LATER_PAST)
    i = table.read(entry, table.FIRST) + tl.arange(0, BM)[:, None]
    head = Qkv + (start + i) * (3 * WIDTH) + tl.program_id(1) * WIDTH + tl.arange(0, D)[None, :]
    angles = Rotary + (num_past + i) * D + tl.arange(0, D // 2)[None, :]
    cos, sin = tl.load(angles, i < length), tl.load(angles + D // 2, i < length)
    even, odd = tl.split(tl.reshape(tl.load(head, i < length).to(tl.float32), (BM, D // 2, 2)))
    turned = tl.reshape(tl.join(even * cos - odd * sin, odd * cos + even * sin), (BM, D))
    tl.store(head, turned.to(Qkv.dtype.element_ty), i < length)


def rotate_first_head(qkv: Tensor, rotary: Tensor, packing: Packing) -> None:
    launch(
        _rotate_first_head,
        (len(packing.table), 2),
        *(qkv, rotary, packing.table, qkv.shape[1] // 3, rotary.shape[1], QUERY_BLOCK),
        EARLY=starts_early(qkv),
    )
