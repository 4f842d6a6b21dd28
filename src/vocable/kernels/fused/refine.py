"""Every pass of the codebook search in one kernel: a warp for each frame, and no sorting.

A group's candidates wait in a scratch row between levels, so that the loops over groups and
codebooks need no unrolling. Levels write to the two halves of that row in turn.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.fused.launch import launch
from vocable.kernels.search import widths


@triton.jit
def _lowest(scores: tl.tensor, KEPT: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The lowest scores, less the very lowest, and their places.

    A place rides in its score's last bits. Keys are then distinct whatever the scores hold, and
    one integer minimum finds both.
    """
    LAST: tl.constexpr = scores.numel - 1
    keys = (scores - tl.min(scores)).to(tl.uint32, bitcast=True)
    keys = ((keys | LAST) ^ LAST) | tl.arange(0, LAST + 1).to(tl.uint32)
    slots = tl.arange(0, KEPT)
    kept, floor = tl.zeros((KEPT,), tl.uint32), tl.zeros((), tl.uint32)
    for slot in range(KEPT):
        key = floor + tl.min(keys - floor)  # keys that are taken wrap round to the top
        kept, floor = tl.where(slots == slot, key, kept), key + 1
    return kept.to(tl.float32, bitcast=True), (kept & LAST).to(tl.int32)


@triton.jit
def _sums(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Every a + b. Flat, so that threads lie along b in every version of Triton."""
    return tl.reshape(a[:, None] + b[None, :], (a.numel * b.numel,))


@triton.jit
def _shortlist(  # type: ignore[no-untyped-def]
    Held, Costs, Pairs, Members, Scores,
    N: tl.constexpr, K: tl.constexpr, KEPT: tl.constexpr, ROOM: tl.constexpr,
):  # fmt: skip
    """Each codebook's best entries, with the other codebooks held still."""
    places, slots = tl.arange(0, K), tl.arange(0, KEPT)
    for n in range(N):
        scores = tl.load(Costs + n * K + places, eviction_policy="evict_first")
        for m in tl.range(N, loop_unroll_factor=8):
            scores += tl.load(Pairs + tl.load(Held + m) * (N * K) + n * K + places).to(tl.float32)
        best, entries = _lowest(scores, KEPT)
        tl.store(Scores + n * ROOM + slots, best)
        tl.store(Members + n * ROOM + slots, n * K + entries)


@triton.jit
def _merge(  # type: ignore[no-untyped-def]
    Held, Pairs, Members, Scores, NewMembers, NewScores,
    N: tl.constexpr, K: tl.constexpr, SPAN: tl.constexpr, WIDTH: tl.constexpr,
    KEPT: tl.constexpr, ROOM: tl.constexpr,
):  # fmt: skip
    """Join neighbouring groups of SPAN codebooks and WIDTH candidates."""
    old, slots = tl.arange(0, WIDTH), tl.arange(0, KEPT)
    for first in range(0, N, 2 * SPAN):
        middle = first + SPAN
        left, right = tl.load(Scores + first * ROOM + old), tl.load(Scores + middle * ROOM + old)
        scores = tl.zeros((WIDTH * WIDTH,), tl.float32)
        for n in range(first, middle):
            a, held_a = tl.load(Members + n * ROOM + old), tl.load(Held + n)
            for m in range(middle, middle + SPAN):
                b, held_b = tl.load(Members + m * ROOM + old), tl.load(Held + m)
                # Each side was scored against what the other holds, and now meets its candidates.
                left -= tl.load(Pairs + held_b * (N * K) + a).to(tl.float32)
                right -= tl.load(Pairs + held_a * (N * K) + b).to(tl.float32)
                scores += tl.load(Pairs + _sums(a * (N * K), b)).to(tl.float32)
        best, places = _lowest(scores + _sums(left, right), KEPT)
        tl.store(NewScores + first * ROOM + slots, best)
        for n in range(first, middle + SPAN):
            source = tl.where(n < middle, places // WIDTH, places % WIDTH)
            tl.store(NewMembers + n * ROOM + slots, tl.load(Members + n * ROOM + source))


@triton.jit(do_not_specialize=["passes"])
def _refine(  # type: ignore[no-untyped-def]
    Held, Costs, Pairs, Members, Scores, passes, costs_stride,
    N: tl.constexpr, K: tl.constexpr, WIDTHS: tl.constexpr, LEVELS: tl.constexpr,
    ROOM: tl.constexpr,
):  # fmt: skip
    HALF: tl.constexpr = N * ROOM
    frame, codebooks = tl.program_id(0).to(tl.int64), tl.arange(0, N)
    Held += frame * N
    Costs += frame * costs_stride
    Members += frame * 2 * HALF
    Scores += frame * 2 * HALF
    while passes > 0:
        _shortlist(Held, Costs, Pairs, Members, Scores, N, K, WIDTHS[0], ROOM)
        for level in tl.static_range(LEVELS):
            tl.debug_barrier()
            source, target = level % 2 * HALF, (level + 1) % 2 * HALF
            _merge(
                Held, Pairs, Members + source, Scores + source, Members + target, Scores + target,
                N, K, 1 << level, WIDTHS[level], WIDTHS[level + 1], ROOM,
            )  # fmt: skip
        tl.debug_barrier()
        found = tl.load(Members + LEVELS % 2 * HALF + codebooks * ROOM)
        moved = tl.max((found != tl.load(Held + codebooks)).to(tl.int32))
        passes = (passes - 1) * moved
        tl.debug_barrier()
        tl.store(Held + codebooks, found)
        tl.debug_barrier()


def refine(start: Tensor, costs: Tensor, pairs: Tensor, passes: int) -> Tensor:
    num_frames, num_codebooks, size = costs.shape
    assert costs[0].is_contiguous()
    assert pairs.is_contiguous()
    kept = tuple(widths(num_codebooks, size))
    room = max(kept)
    firsts = torch.arange(0, len(pairs), size, device=start.device)
    held = (start + firsts).int().contiguous()
    members = held.new_empty(num_frames, 2, num_codebooks, room)
    scores = costs.new_empty(members.shape)
    launch(
        _refine,
        (num_frames,),
        *(held, costs, pairs, members, scores, passes, costs.stride(0)),
        *(num_codebooks, size, kept, len(kept) - 1, room),
        num_warps=max(1, room * room // 1024),
        num_stages=1,
    )
    return held - firsts
