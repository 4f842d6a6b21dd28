"""The vocoder's sines and short Fourier transforms, each in one pass over its samples."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vocable.kernels.fused.launch import launch
from vocable.kernels.spectrum import Spectrum

_TILE_ROWS = 32


@triton.jit(do_not_specialize=["frame_stride", "part_stride", "sine_stride"])
def _mix_sines(  # type: ignore[no-untyped-def]
    Phases, Mix, FromCentre, Out, frame_stride, part_stride, sine_stride,
    SINES: tl.constexpr, WIDTH: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    frame, samples = tl.program_id(0), tl.arange(0, BN)
    from_centre = tl.load(FromCentre + samples, samples < WIDTH, 0.0)
    y = tl.zeros((BN,), tl.float32)
    for i in range(SINES):
        at = Phases + frame * frame_stride + i * sine_stride
        rise = tl.where(from_centre < 0, tl.load(at + part_stride), tl.load(at + 2 * part_stride))
        y += tl.sin((tl.load(at) + rise * from_centre) * 6.283185307179586) * tl.load(Mix + i)
    tl.store(Out + frame * WIDTH + samples, y, samples < WIDTH)


def mix_sines(phases: Tensor, mix: Tensor, from_centre: Tensor) -> Tensor:
    width = len(from_centre)
    out = phases.new_empty(len(phases), width)
    sizes = *phases.stride(), len(mix), width, triton.next_power_of_2(width)
    launch(_mix_sines, (len(out),), phases, mix, from_centre, out, *sizes)
    return out


@triton.jit(do_not_specialize=["num_rows"])
def _analyse(  # type: ignore[no-untyped-def]
    Samples, Basis, LiveFrames, Live, Out, num_rows,
    FRAME: tl.constexpr, SIZE: tl.constexpr, HOP: tl.constexpr, C: tl.constexpr, BM: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    taps, channels = tl.arange(0, SIZE), tl.arange(0, C)[None, :]
    live = tl.load(Live + rows, rows < num_rows, 0)
    at = (rows + 1) * HOP - SIZE // 2 + taps[None, :]
    present = live & (at >= 0) & (at < num_rows * HOP)
    within = at % FRAME
    reflected = at + tl.where(within < FRAME // 2, -2 * within - 2, 2 * (FRAME - within))
    at = tl.where(tl.load(LiveFrames + at // FRAME, present, 1), at, reflected)
    windows = tl.load(Samples + at, present, 0.0)
    y = tl.dot(windows, tl.load(Basis + taps[:, None] * C + channels), input_precision="ieee")
    tl.store(Out + rows * C + channels, y.to(Out.dtype.element_ty), rows < num_rows)


def analyse(
    samples: Tensor, spectrum: Spectrum, live_frames: Tensor, live: Tensor, dtype: torch.dtype
) -> Tensor:
    out = samples.new_empty(len(live), spectrum.channels, dtype=dtype)
    launch(
        _analyse,
        (triton.cdiv(len(live), _TILE_ROWS),),
        *(samples.contiguous(), spectrum.analysis, live_frames, live, out, len(live)),
        *(samples.shape[1], spectrum.size, spectrum.hop, spectrum.channels, _TILE_ROWS),
    )
    return out


@triton.jit(do_not_specialize=["num_rows"])
def _synthesise(  # type: ignore[no-untyped-def]
    X, Basis, Power, Live, Out, num_rows, max_magnitude,
    SIZE: tl.constexpr, HOP: tl.constexpr, BM: tl.constexpr,
):  # fmt: skip
    BINS: tl.constexpr = SIZE // 2 + 1
    PIECES: tl.constexpr = SIZE // HOP  # the windows over a sample, by all but one of which
    KEPT: tl.constexpr = BM - PIECES + 1  # the tiles overlap
    local, columns = tl.arange(0, BM)[:, None], tl.arange(0, SIZE)[None, :]
    rows = tl.program_id(0) * KEPT + local - PIECES // 2
    live = tl.load(Live + rows, (rows >= 0) & (rows < num_rows), 0)
    at, present = X + rows * 2 * BINS + columns, live & (columns < BINS)
    level = tl.load(at, present, -float("inf"))
    magnitude = tl.minimum(tl.exp(level), max_magnitude, tl.PropagateNan.ALL)
    angle = tl.sin(tl.load(at + BINS, present, 0.0))
    bins = tl.arange(0, SIZE)[:, None]
    real = tl.load(Basis + bins * SIZE + columns, bins < BINS, 0.0)
    imaginary = tl.load(Basis + (BINS + bins) * SIZE + columns, bins < BINS, 0.0)
    windows = tl.dot(magnitude * tl.cos(angle), real, input_precision="ieee")
    windows = tl.dot(magnitude * tl.sin(angle), imaginary, windows, input_precision="ieee")

    sources = tl.minimum(local + PIECES - 1 - columns // HOP, BM - 1)
    total = _sum_pieces(tl.gather(windows, sources, 0), HOP)
    power = _sum_pieces(tl.gather(tl.where(live, tl.load(Power + columns), 0.0), sources, 0), HOP)
    rows += PIECES // 2
    stored = (local < KEPT) & (rows < num_rows)
    tl.store(
        Out + rows * HOP + tl.arange(0, HOP)[None, :], total / tl.where(power > 0, power, 1), stored
    )


@triton.jit
def _sum_pieces(x: tl.tensor, HOP: tl.constexpr) -> tl.tensor:
    return tl.sum(tl.reshape(x, (x.shape[0], x.shape[1] // HOP, HOP)), 1)


def synthesise(x: Tensor, spectrum: Spectrum, live: Tensor) -> Tensor:
    size, hop = spectrum.size, spectrum.hop
    out = x.new_empty(len(x) * hop)
    launch(
        _synthesise,
        (triton.cdiv(len(x), _TILE_ROWS - size // hop + 1),),
        *(x, spectrum.synthesis, spectrum.window_power, live, out, len(x), spectrum.max_magnitude),
        *(size, hop, _TILE_ROWS),
    )
    return out
