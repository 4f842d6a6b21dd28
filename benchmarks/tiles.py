"""Time candidate tiles on a Hopper card and write the table that `fused/tiles.py` reads.

    PYTHONPATH=src python benchmarks/tiles.py --output src/vocable/data/h100-tiles.json

Each line gives the microseconds of the chosen settings, of the built-in rule and, where it has
the same operation, of PyTorch (the bare cuBLAS product, or flash attention). The language model's
decoding rows are timed as a whole layer.
"""

import argparse
import importlib
import json
import math
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from multiprocessing.pool import AsyncResult, Pool
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from vocable.kernels import Ops, fused, plain
from vocable.kernels.backbone import Backbone, Layer
from vocable.kernels.decoding import PAGE_TOKENS
from vocable.kernels.dense import Block, Dense, Norm
from vocable.kernels.fused import tiles
from vocable.kernels.fused.attention import table_key as attention_key
from vocable.kernels.fused.block import table_key as block_key
from vocable.kernels.fused.launch import card
from vocable.kernels.fused.paged import table_key as paged_key
from vocable.kernels.packing import FULL, Member, Packing, Site, count_blocks

DEVICE = torch.device("cuda")
CLOSE_ENOUGH = 0.03  # every further tile is a compilation at start-up
COLD_BYTES = 120 << 20  # of weights to cycle through, so that none is still in the L2 cache
DECODED_ROWS = (16, 32, 64, 128, 192, 256, 384, 512)
COMPILE_SECONDS = 30  # the longest wait for one kernel

Settings = tuple[int, ...]
Timings = dict[int, dict[Settings, float]]  # seconds, by row count


class Case(NamedTuple):
    """An operation with its operands. Calls take a launch number, which may rotate weights."""

    call: Callable[[Ops, int], Any]
    flops: float
    bytes_moved: float
    library: Callable[[int], object] | None = None
    launches: int = 16
    share: float = 1.0  # of its time that the settings bear on, roughly


class Job(NamedTuple):
    """One key of the table, with the sizes and settings to time."""

    key: str
    rows: Sequence[int]
    case: Callable[[int], Case]
    candidates: Callable[[int], Sequence[Settings]]


# What is timed


def noise(*shape: int, dtype: torch.dtype = torch.float16) -> Tensor:
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def dense(
    inputs: int, taps: int, outputs: int, norm: str = "", dtype: torch.dtype = torch.float16
) -> Dense:
    ones = torch.ones(outputs if norm == "output" else inputs, device=DEVICE)
    unit = Norm(ones, None if norm == "rms" else 0 * ones, 1e-5)
    return Dense.build(
        noise(outputs, inputs, taps).squeeze(2) * (inputs * taps) ** -0.5,
        noise(outputs),
        DEVICE,
        dtype,
        left=taps // 2,
        input_norm=unit if norm in ("layer", "rms") else None,
        output_norm=unit if norm == "output" else None,
    )


def linear_tiles(problem: tiles.Problem, rows: int) -> list[Settings]:
    """Tiles that neither leave most of the card idle nor cut the work needlessly fine."""
    width, here = triton.next_power_of_2(problem.outputs), card(DEVICE)
    if problem.whole_rows:
        shapes = [(16, 32, 8, 5), (16, 64, 8, 6), (16, 128, 8, 3), (32, 64, 8, 4), (32, 64, 4, 3)]
        shapes += [(64, 32, 4, 4), (64, 64, 4, 3), (64, 64, 8, 3), (64, 64, 8, 5), (128, 64, 8, 4)]
        found = [tiles.Tile(m, width, *rest) for m, *rest in shapes if m * width <= 128 * 256]
    else:
        found = [tiles.Tile(*tile) for tile in (
            (16, 8, 256, 2, 6), (16, 8, 512, 4, 4), (16, 16, 128, 2, 8), (16, 16, 256, 2, 5),
            (16, 16, 512, 4, 4), (16, 32, 128, 4, 4), (16, 32, 256, 4, 5), (16, 64, 128, 4, 4),
            (32, 16, 256, 2, 5), (32, 32, 128, 4, 5), (32, 64, 128, 4, 4), (64, 16, 128, 4, 6),
            (64, 32, 64, 4, 4), (64, 32, 128, 4, 5), (64, 64, 64, 4, 3), (64, 64, 64, 4, 6),
            (64, 32, 64, 4, 8), (64, 16, 128, 4, 4), (64, 64, 128, 4, 3), (128, 64, 64, 4, 4),
            (64, 64, 128, 4, 4), (64, 128, 64, 4, 3), (64, 128, 64, 4, 5), (128, 32, 64, 4, 3),
            (128, 64, 64, 4, 3), (128, 64, 64, 8, 4), (128, 64, 32, 4, 4), (128, 128, 64, 4, 3),
            (128, 128, 64, 8, 3), (128, 128, 64, 8, 5), (128, 256, 64, 8, 4), (256, 64, 64, 8, 3),
            (256, 128, 64, 8, 3),
        )]  # fmt: skip

    def worthwhile(tile: tiles.Tile) -> bool:
        programs = triton.cdiv(rows, tile.rows) * triton.cdiv(problem.outputs, tile.columns)
        starved = programs < here.processors // 3 and tile.rows > 16 and tile.columns > 32
        starved &= not problem.whole_rows
        crumbled = programs > 5 * here.processors and tile.rows < 64
        crumbled |= programs > 8 * here.processors and tile.columns < min(64, width)
        fits = tile.shared_bytes <= here.shared_bytes and tile.columns <= width
        snug = tile.rows < 2 * max(16, rows) and tile.depth <= max(64, problem.inputs)
        return fits and snug and not starved and not crumbled

    kept: list[Settings] = [tile for tile in found if worthwhile(tile)]
    if problem.inputs >= 4096 and rows <= 128:
        slices = [(32, 256, 4), (64, 256, 4), (32, 512, 4), (64, 512, 8), (128, 256, 8)]
        kept += [tiles.Tile(min(64, max(16, rows)), *shape, 1, split=1) for shape in slices]
    if problem.inputs >= 4096 and 64 <= rows <= 512:
        parts = [(64, 64, 64, 4, 5), (64, 128, 64, 4, 4), (128, 64, 64, 4, 4), (128, 128, 64, 8, 3)]
        parts += [(128, 128, 64, 8, 5)]
        kept += [tiles.Tile(*shape, split) for shape in parts for split in (9, 13, 19, 26)]
    return kept


@cache
def decoding_case(num_rows: int, num_layers: int = 8) -> Case:
    """A whole layer of a decoding step: its kernels start early, so each bears on the next."""
    dtype, positions = torch.bfloat16, torch.randint(200, 600, (num_rows,), device=DEVICE)
    shapes = (896, 1152, "rms"), (896, 896, ""), (896, 9728, "rms"), (4864, 896, "")
    rotary, x = noise(600, 64).float() / 2, noise(num_rows, 896, dtype=dtype)
    backbones = [
        Backbone([Layer(*(dense(i, 1, o, norm, dtype) for i, o, norm in shapes))], rotary)
        for _ in range(num_layers)
    ]
    pages = torch.randperm(num_rows * (600 // PAGE_TOKENS + 1), device=DEVICE).view(num_rows, -1)
    caches = noise(num_layers, 1, pages.numel() * PAGE_TOKENS, 256, dtype=dtype)
    num_weights, num_cells = sum(i * o for i, o, _ in shapes), int(positions.sum())
    return Case(
        lambda ops, i: ops.decode_layers(ops, x, backbones[i], positions, pages, caches[i]),
        2 * num_rows * num_weights + 4 * num_cells * 896,
        2 * num_weights + 512 * num_cells,
        launches=num_layers,
        share=0.3,
    )


def linear_job(
    inputs: int,
    taps: int,
    outputs: int,
    rows: Sequence[int],
    norm: str = "",
    *,
    residual: bool = False,
    snake: bool = False,
    lm: bool = False,
    is_head: bool = False,
    dit: bool = False,
    **options: Any,
) -> Job:
    dtype = torch.bfloat16 if lm else torch.float16
    problem = tiles.Problem(outputs, inputs, taps, norm == "output", snake and residual)

    def case(num_rows: int) -> Case:
        if lm and num_rows <= DECODED_ROWS[-1] and not is_head:
            return decoding_case(num_rows)
        layer, x = dense(inputs, taps, outputs, norm, dtype), noise(num_rows, inputs, dtype=dtype)
        copies = COLD_BYTES // layer.weight.nbytes if (lm or dit) and num_rows <= 512 else 1
        layers = [replace(layer, weight=layer.weight.clone()) for _ in range(copies)]
        for one in layers:
            assert one.narrow_bias.dtype == dtype  # made now, and not in a timed graph
        stream = torch.float32 if snake else dtype
        summand = noise(num_rows, outputs, dtype=stream) if residual else None
        alpha, live = torch.ones(outputs, device=DEVICE), x.new_ones(num_rows, dtype=torch.bool)

        def call(ops: Ops, i: int) -> Any:
            if snake:
                return ops.snake_conv(x, layers[i % copies], alpha, live, summand)
            return ops.linear(x, layers[i % copies], residual=summand, **options)

        written = (4 if options.get("wide") else 2) + residual * (8 if snake else 2)
        return Case(
            call,
            2 * num_rows * layer.weight.numel(),
            x.nbytes + layer.weight.nbytes + num_rows * outputs * written,
            (lambda i: F.linear(x, layers[i % copies].weight[:, 0])) if taps == 1 else None,
            max(copies, 16 if num_rows < 30_000 else 4),
        )

    # No settings stand for cuBLAS.
    return Job(problem.key, rows, case, lambda n: [()] * dit + linear_tiles(problem, n))


def block_job(rows: Sequence[int]) -> Job:
    def case(num_rows: int) -> Case:
        up, qkv = dense(256, 1, 1024, "layer"), dense(256, 1, 1536, "layer")
        block = Block(dense(512, 1, 256), up, dense(1024, 1, 256), qkv)
        attended, x = noise(num_rows, 512), noise(num_rows, 256)
        return Case(
            lambda ops, _: ops.finish_block(attended, x, block),
            2 * num_rows * 256 * 4096,
            2 * (num_rows * 2560 + 256 * 4096),
        )

    candidates = [
        (),  # separate products
        *((64, 64, 64, 4, 3), (64, 64, 128, 4, 2), (64, 32, 64, 4, 4), (64, 32, 64, 4, 2)),
        *((128, 64, 128, 8, 2), (128, 64, 64, 8, 2), (128, 32, 64, 8, 3), (128, 32, 64, 8, 4)),
        *((128, 32, 128, 8, 3), (128, 32, 64, 8, 3, 1), (128, 32, 64, 8, 4, 1)),
        *((128, 32, 128, 8, 2, 1), (128, 64, 64, 8, 2, 1), (128, 64, 128, 8, 2, 1)),
        *((128, 32, 32, 8, 4, 1), (64, 64, 64, 4, 3, 1), (64, 32, 64, 4, 2, 1)),
    ]
    return Job(block_key(256, 512, 1024), rows, case, lambda _: candidates)


def attention_job(heads: int, kv_heads: int, rows: Sequence[int], network: str) -> Job:
    causal, width = network == "lm", heads * 64

    def case(num_rows: int) -> Case:
        count = max(1, num_rows // 256) if causal else max(2, num_rows // 528)
        hop = num_rows // count
        length = hop - 2
        members = [Member(i * hop, length, 1 if causal else FULL) for i in range(count)]
        packing = Packing.build(members, count * count_blocks(length), DEVICE)
        dtype = torch.bfloat16 if causal else torch.float16
        qkv = noise(num_rows, width + 128 * kv_heads, dtype=dtype)
        options: dict[str, Any] = {}
        if network == "estimator":
            options["site"] = Site(torch.zeros(1, dtype=torch.int64, device=DEVICE), 0, 1, 0)
        if network == "encoder":
            options["relative"] = noise(2 * hop, width), noise(width, dtype=torch.float32)

        def members_of(x: Tensor) -> Tensor:
            return x[: count * hop].view(count, hop, -1, 64)[:, :length]

        q, k, v = members_of(qkv).transpose(1, 2).split([heads, kv_heads, kv_heads], 1)

        def flash(_: int) -> Tensor:
            with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
                return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=causal)

        return Case(
            lambda ops, _: members_of(ops.attention(qkv, packing, heads, kv_heads, **options)),
            (2 if causal else 4) * count * length**2 * width,
            qkv.nbytes + 2 * num_rows * width,
            flash,
        )

    candidates: list[Settings] = [(64, 4, 1), (64, 4, 2), (64, 4, 3)]
    if network != "encoder":
        candidates += [(64, 4, 2, 128), (64, 4, 3, 128), (64, 4, 4), (32, 4, 3, 128)]
        candidates += [(128, 4, 2), (128, 4, 2, 168), (128, 4, 3)]
    if network == "estimator":
        candidates += [(64, 4, 3, 128, 1), (64, 4, 2, 128, 1), (64, 4, 2, 96, 1)]
        candidates += [(128, 4, 2, 168, 1), (64, 4, 3, 0, 1)]
    key = attention_key(heads, kv_heads, 64, network == "encoder")
    return Job(key, rows, case, lambda _: candidates)


def paged_job() -> Job:
    candidates = [(32, 1, 3), (32, 1, 5), (32, 1, 7), (64, 1, 3), (64, 1, 5), (64, 1, 7)]
    candidates += [(32, 2, 5), (64, 2, 3), (64, 2, 5), (64, 2, 7), (128, 2, 3), (128, 2, 5)]
    candidates += [(64, 4, 3), (64, 4, 5), (128, 4, 3), (128, 4, 5), (128, 8, 5), (256, 8, 3)]
    return Job(paged_key(14, 2, 64), DECODED_ROWS, decoding_case, lambda _: candidates)


def jobs() -> Iterator[Job]:
    """The releases' problems, the most important first."""
    frames = (256, 512, 1024, 2048, 4224, 8448, 16896, 33792)
    tokens = (*DECODED_ROWS, 1024, 2048, 8192)
    yield attention_job(8, 8, frames, "estimator")
    yield linear_job(256, 1, 1536, frames, "layer")
    yield linear_job(512, 1, 256, frames, residual=True)
    yield linear_job(256, 1, 1024, frames, "layer", act="gelu")
    yield linear_job(1024, 1, 256, frames, residual=True)
    yield block_job((1024, 2048, 3072, 4224, 5632, 8448, 12672, 16896, 25344, 33792))
    yield paged_job()
    yield linear_job(896, 1, 9728, tokens, "rms", lm=True, act="swiglu")
    yield linear_job(4864, 1, 896, (1, *tokens), lm=True, residual=True)
    yield linear_job(896, 1, 1152, tokens, "rms", lm=True, wide=True)
    yield linear_job(896, 1, 896, tokens, lm=True, residual=True)
    yield linear_job(256, 3, 256, frames, "output", act="mish", residual=True)
    for channels, rate in ((64, 120), (128, 40), (256, 8)):
        samples = [rate * n for n in (64, 256, 1024, 4096)]
        for taps in (11, 7, 3):
            for residual in (False, True):
                # The estimator has a convolution of this shape too, over fewer rows.
                shared = (channels, taps, residual) == (256, 3, False)
                rows = frames if shared else samples
                yield linear_job(channels, taps, channels, rows, snake=True, residual=residual)
    yield linear_job(256, 1, 256, frames)
    for classes in (6564, 6761):
        yield linear_job(896, 1, classes, DECODED_ROWS, "rms", lm=True, is_head=True, wide=True)
    dit_rows = (128, 256, 512, 1024, 2048, 8448, 33792)
    yield linear_job(1024, 1, 2048, dit_rows, dit=True, act="gelu_tanh")
    for inputs, outputs in ((1024, 3072), (2048, 1024), (1024, 1024)):
        yield linear_job(inputs, 1, outputs, dit_rows, dit=True)
    yield attention_job(16, 16, dit_rows, "estimator")
    few = (256, 1024, 4224, 16896)
    yield attention_job(8, 8, few, "encoder")
    yield linear_job(512, 1, 2048, few, "layer", act="silu")
    yield linear_job(2048, 1, 512, few, residual=True)
    yield linear_job(512, 1, 1536, few, "layer")
    yield linear_job(512, 1, 512, few, residual=True)
    yield attention_job(14, 2, (256, 1024, 8192), "lm")
    yield linear_job(320, 3, 256, few, "output", act="mish")
    yield linear_job(512, 3, 256, few, "output", act="mish")
    yield linear_job(512, 1, 512, few, "output")


# Compiling


@contextmanager
def forced(key: str, settings: Settings | None) -> Iterator[None]:
    """Run a problem with these settings, or by the built-in rule."""
    before = tiles.table().get(key, [])
    tiles.table()[key] = [] if settings is None else [[0, *settings]]
    try:
        yield
    finally:
        tiles.table()[key] = before


def build(module: str, name: str, source: tuple[Any, ...], target: Any, options: Any) -> None:
    """Put one kernel and its launcher into Triton's disk cache. Needs no CUDA context."""
    kernel = getattr(importlib.import_module(module), name)
    built = triton.compile(triton.compiler.ASTSource(kernel, *source), target, options)
    triton.backends.nvidia.driver.CudaLauncher(built.src, built.metadata)


class Compiler:
    """A pool that compiles kernels.

    Compiles in processes: threads would share the lock that Triton's front end holds.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.started: dict[tuple[str, str], AsyncResult[None]] = {}

    def submit(self, work: Callable[[], object]) -> list["AsyncResult[None]"]:
        """Start on the kernels that `work` launches and this process has not loaded yet."""
        results = []

        def divert(*, key: str, fn: Any, compile: dict[str, Any], **_: object) -> bool:
            if (fn.name, key) not in self.started:
                options = json.loads(compile["specialization_data"])["options"]
                options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
                source = compile["signature"], compile["constants"], compile["configs"][0]
                target = triton.runtime.driver.active.get_current_target()
                arguments = fn.module, fn.name, source, target, options
                self.started[fn.name, key] = self.pool.apply_async(build, arguments)
            results.append(self.started[fn.name, key])
            return True  # neither compile nor launch it here

        triton.knobs.runtime.jit_cache_hook = divert
        try:
            work()
        finally:
            triton.knobs.runtime.jit_cache_hook = None
        return results

    def prepare(self, job: Job) -> None:
        for rows in job.rows:
            case = job.case(rows)
            for settings in (None, *job.candidates(rows)):
                with forced(job.key, settings), suppress(Exception):  # `tune` reports it
                    self.submit(partial(case.call, fused, 0))


# Measuring


class Stopwatch:
    """A timer of kernels.

    Times replays of CUDA graphs. The current stream must not be the default one.
    """

    def __init__(self) -> None:
        self.last: torch.cuda.CUDAGraph | None = None  # keeps the memory pool alive

    def __call__(self, launch: Callable[[int], object], launches: int) -> float:
        launch(0)
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(pool=self.last.pool() if self.last else None)
        try:
            for i in range(launches):
                launch(i)
        finally:
            graph.capture_end()
        self.last = graph
        events = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
        for event in events:
            graph.replay()
            event.record()
        events[-1].synchronize()
        milliseconds = sorted(map(torch.cuda.Event.elapsed_time, events, events[1:]))
        return milliseconds[2] / 1000 / launches


def results_of(value: Tensor | tuple[Tensor | None, ...]) -> list[Tensor]:
    return [t.float() for t in (value if isinstance(value, tuple) else (value,)) if t is not None]


def verify(case: Case, wanted: Sequence[Tensor]) -> None:
    for found, right in zip(results_of(case.call(fused, 0)), wanted, strict=True):
        error = float(((found - right).norm(dim=-1) / right.norm(dim=-1)).max())
        if not error < 0.03:  # both sides round to 16 bits, at different points
            raise ArithmeticError(f"WRONG RESULT: a row is off by {error:.3f}")


def choose_buckets(timings: Timings, shares: dict[int, float]) -> dict[int, Settings]:
    """Few settings that between them come close to the best at every row count."""
    chosen: dict[int, Settings] = {}
    while left := {rows: t for rows, t in timings.items() if t and rows not in chosen}:
        covers: dict[Settings, dict[int, float]] = {}
        for rows, times in left.items():
            for settings, seconds in times.items():
                if (loss := seconds / min(times.values()) - 1) <= CLOSE_ENOUGH * shares[rows]:
                    covers.setdefault(settings, {})[rows] = loss
        best = min(covers, key=lambda s: (-len(covers[s]), sum(covers[s].values())))
        chosen |= dict.fromkeys(covers[best], best)
    return dict(sorted(chosen.items()))


def tune(job: Job, compiler: Compiler, stopwatch: Stopwatch, deadline: float) -> list[list[int]]:
    """The job's buckets, or none if time runs out: a short list would serve large inputs badly."""
    timings: Timings = {}
    notes, shares = {}, {}
    failures: dict[str, str] = {}

    def attempt(name: str, measure: Callable[[], float]) -> float:
        try:
            return math.nan if name in failures else measure()
        except Exception as error:
            torch.cuda.synchronize()  # raises again if the failure has ruined the context
            failures[name] = f"{type(error).__name__}: {' '.join(str(error).split())[-160:]}"
            return math.nan

    def measure(case: Case, wanted: Sequence[Tensor], settings: Settings | None) -> float:
        with forced(job.key, settings):
            for result in compiler.submit(partial(case.call, fused, 0)):
                result.get(min(COMPILE_SECONDS, max(0, deadline - time.monotonic())))
            verify(case, wanted)
            return stopwatch(partial(case.call, fused), case.launches)

    for rows in job.rows:
        case = job.case(rows)
        wanted = results_of(case.call(plain, 0))
        rule = attempt("rule", partial(measure, case, wanted, None))
        timings[rows], shares[rows] = {}, case.share
        for settings in job.candidates(rows):
            seconds = attempt(str(tuple(settings)), partial(measure, case, wanted, settings))
            if time.monotonic() > deadline:
                return []
            if not math.isnan(seconds):
                timings[rows][settings] = seconds
        others = f"rule {rule * 1e6:.1f}"
        if case.library:
            library = attempt("torch", partial(stopwatch, case.library, case.launches))
            others += f" torch {library * 1e6:.1f}"
        if () in timings[rows]:
            others += f" no settings {timings[rows][()] * 1e6:.1f}"
        notes[rows] = case.flops, case.bytes_moved, others

    print(job.key, flush=True)
    buckets: list[list[int]] = []
    for rows, settings in choose_buckets(timings, shares).items():
        seconds, (flops, bytes_moved, others) = timings[rows][settings], notes[rows]
        rates = f"{flops / seconds / 1e12:4.0f} TFLOP/s {bytes_moved / seconds / 1e9:5.0f} GB/s"
        print(f"{rows:8} {seconds * 1e6:7.1f} us {rates}  {list(settings)}  {others}")
        if buckets and buckets[-1][1:] == list(settings):
            buckets.pop()
        buckets.append([rows, *settings])
    for name, reason in failures.items():
        print(f"  failed {name}: {reason}")
    return buckets


def save(table: dict[str, list[list[int]]], path: Path) -> None:
    lines = [
        f"  {json.dumps(key)}: {json.dumps(buckets)}" for key, buckets in sorted(table.items())
    ]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def run(todo: Sequence[Job], compiler: Compiler, output: Path, deadline: float) -> None:
    saved, stopwatch, prepared = dict(tiles.table()), Stopwatch(), 0
    for i, job in enumerate(todo):
        while prepared < min(len(todo), i + 5):  # enough ahead to keep the compilers busy
            compiler.prepare(todo[prepared])
            prepared += 1
        if buckets := tune(job, compiler, stopwatch, deadline):
            saved[job.key] = tiles.table()[job.key] = buckets
            save(saved, output)
        if time.monotonic() > deadline:
            print("Out of time for:", ", ".join(job.key for job in todo[i:]))
            return


def main() -> None:
    parser = argparse.ArgumentParser(description="Tune the fused kernels' tiles on a Hopper card.")
    parser.add_argument("--output", type=Path, required=True, help="the table to write")
    parser.add_argument("--seconds", type=float, default=135, help="stop after this long")
    parser.add_argument("--only", default="", help="a regular expression for the keys to tune")
    args = parser.parse_args()
    start = time.monotonic()
    todo = [job for job in jobs() if re.search(args.only, job.key)]
    # The workers are forked before CUDA starts.
    with multiprocessing.get_context("fork").Pool(max(1, min(16, os.cpu_count() or 1) - 1)) as pool:
        if not torch.cuda.is_available() or not card(DEVICE).hopper:
            parser.error("the table is for Hopper cards, and there is none here")
        with torch.cuda.stream(torch.cuda.Stream()):
            run(todo, Compiler(pool), args.output, start + args.seconds)
    print(f"{torch.cuda.get_device_name()}: {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
