"""Drawing the next speech token in one kernel, without sorting."""

import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels import counter_random, decoding
from vocable.kernels.decoding import Slots
from vocable.kernels.fused.launch import await_inputs, card, launch

(
    POSITION, COUNT, LIVE, LAST, MIN_TOKENS, MAX_TOKENS, BARRED, TOP_K, WINDOW, MAX_REPEATS, SEED
) = (tl.constexpr(int(column)) for column in decoding.Counter)  # fmt: skip
NUM_COUNTERS = tl.constexpr(len(decoding.Counter))
IDLE, NOT_FINITE = tl.constexpr(decoding.IDLE), tl.constexpr(decoding.NOT_FINITE)
MAX_WINDOW = tl.constexpr(decoding.MAX_WINDOW)
MIX_1, MIX_2 = tl.constexpr(counter_random.MIX_1), tl.constexpr(counter_random.MIX_2)


@triton.jit
def _mix(x: tl.tensor) -> tl.tensor:
    x = (x ^ (x >> 16)) * MIX_1
    x = (x ^ (x >> 15)) * MIX_2
    return x ^ (x >> 16)


@triton.jit
def _noisy(scores: tl.tensor, seed: tl.tensor, number: tl.tensor) -> tl.tensor:
    classes = tl.arange(0, scores.shape[0]).to(tl.uint32)
    word = _mix(_mix(_mix(seed.to(tl.uint32)) ^ number.to(tl.uint32)) ^ _mix(classes))
    uniform = ((word >> 9).to(tl.float32) + 0.5) * (1 / 8388608)
    return scores - tl.log(-tl.log(uniform))


@triton.jit
def _sum_of_largest(mass: tl.tensor, count: tl.tensor) -> tl.tensor:
    rank = mass.to(tl.int32, bitcast=True)  # floats in [0, 1] order as their bits do
    edge = 0
    for bit in range(30):
        higher = edge | (1 << (29 - bit))
        edge = tl.where(tl.sum((rank >= higher).to(tl.int32)) >= count, higher, edge)
    num_tied = count - tl.sum((rank > edge).to(tl.int32))
    least = tl.cast(edge, tl.float32, bitcast=True)
    return tl.sum(tl.where(rank > edge, mass, 0.0)) + num_tied * least


@triton.jit
def _draw(noisy: tl.tensor, mass: tl.tensor, top_k: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """The best class with fewer than `top_k` before it, whose mass is less than `limit`.

    Classes go by falling mass and then rising index. One that fails rules out all after it, so
    trying the best that is left takes a few rounds, where finding the last to pass takes thirty.
    """
    classes = tl.arange(0, mass.shape[0])
    token, num_before = 0, 1
    while num_before > 0:
        token = tl.argmax(noisy, 0)
        own = tl.sum(tl.where(classes == token, mass, 0.0))
        before = (noisy > -float("inf")) & ((mass > own) | ((mass == own) & (classes < token)))
        num_before = tl.sum(before.to(tl.int32))
        passes = (num_before < top_k) & (tl.sum(tl.where(before, mass, 0.0)) < limit)
        noisy, num_before = tl.where(before, noisy, -float("inf")), tl.where(passes, 0, num_before)
    return token


@triton.jit(do_not_specialize_on_alignment=["SlotIndex"])
def _sample(  # type: ignore[no-untyped-def]
    Logits, Counters, Knobs, Recent, Seen, SlotIndex, Out,
    CLASSES: tl.constexpr, CODES: tl.constexpr, BLOCK: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    await_inputs(EARLY)
    row = tl.program_id(0)
    slot = tl.load(SlotIndex + row)
    Counters += slot * NUM_COUNTERS
    if tl.load(Counters + LIVE) == 0:
        tl.store(Out + row, IDLE)
        return
    count, seed = tl.load(Counters + COUNT), tl.load(Counters + SEED)
    position, window = tl.load(Counters + POSITION), tl.load(Counters + WINDOW)
    temperature, top_p = tl.load(Knobs + slot * 3), tl.load(Knobs + slot * 3 + 1)
    penalty = tl.load(Knobs + slot * 3 + 2)
    classes = tl.arange(0, BLOCK)
    real = classes < CLASSES
    logits = tl.load(Logits + row * CLASSES + classes, real, 0.0)
    finite = tl.min((tl.abs(logits) < float("inf")).to(tl.int32)) == 1
    penalised = tl.where(logits > 0, logits / penalty, logits * penalty)
    scores = tl.where(tl.load(Seen + slot * CLASSES + classes, real, 0), penalised, logits)
    barred = (classes >= CODES) & (classes < CODES + tl.load(Counters + BARRED))
    barred &= count < tl.load(Counters + MIN_TOKENS)
    scores = tl.where(real & ~barred, scores / temperature, -float("inf"))

    whole = tl.exp(scores - tl.max(scores))
    top_k, total = tl.load(Counters + TOP_K).to(tl.int32), tl.sum(whole)
    if (top_p < 1) & (window == 0):
        total = _sum_of_largest(whole, top_k)
    limit = tl.where(top_p < 1, top_p * total, float("inf"))
    token = _draw(_noisy(tl.where(finite, scores, 0.0), seed, 2 * count), whole, top_k, limit)

    columns = tl.arange(0, MAX_WINDOW)
    in_window = ((count - 1 - columns) & (MAX_WINDOW - 1)) < tl.minimum(window, count)
    repeats = in_window & (tl.load(Recent + slot * MAX_WINDOW + columns) == token)
    if (window > 0) & (tl.sum(repeats.to(tl.int32)) >= tl.load(Counters + MAX_REPEATS)):
        others = tl.where(classes != token, scores, -float("inf"))
        token = tl.argmax(_noisy(others, seed, 2 * count + 1), 0)

    spoken = finite & (token < CODES)
    live = spoken & (count + 1 < tl.load(Counters + MAX_TOKENS))
    tl.debug_barrier()  # every thread has read the state that is now overwritten
    tl.store(Out + row, tl.where(finite, token, NOT_FINITE))
    tl.store(Counters + LIVE, live.to(tl.int64))
    if spoken:
        tl.store(Recent + slot * MAX_WINDOW + count % MAX_WINDOW, token)
        tl.store(Seen + slot * CLASSES + token, 1)
        tl.store(Counters + LAST, token)
        tl.store(Counters + POSITION, position + 1)
        tl.store(Counters + COUNT, count + 1)


def sample(logits: Tensor, state: Slots, slots: Tensor, num_codes: int) -> Tensor:
    out = slots.new_empty(len(slots))
    num_classes = logits.shape[1]
    launch(
        _sample,
        (len(slots),),
        *(logits, *state, slots, out, num_classes, num_codes, triton.next_power_of_2(num_classes)),
        EARLY=card(logits.device).hopper,
        num_warps=16,
    )
    return out
