"""Starting kernels: what the card offers, overlapped launches, and compiling in parallel."""

import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

from vocable.kernels.fallback import KernelError

_thread = threading.local()
_failures: dict[tuple[Any, ...], str] = {}  # by variant, or each launch would compile it again
_EARLY_ROWS = 4224  # up to here starting a kernel is much of its cost


class Card(NamedTuple):
    """The properties of a GPU that decide a kernel's settings."""

    processors: int
    shared_bytes: int
    hopper: bool
    native: bool  # runs PTX, which neither Triton's interpreter nor an AMD card does


@cache
def card(device: torch.device) -> Card:
    if device.type != "cuda":
        return Card(4, 96 << 10, hopper=False, native=False)
    found: Any = torch.cuda.get_device_properties(device)
    native = torch.version.hip is None
    shared_bytes = found.shared_memory_per_block_optin if native else 64 << 10
    return Card(found.multi_processor_count, shared_bytes, native and found.major == 9, native)


def starts_early(x: torch.Tensor) -> bool:
    return card(x.device).hopper and len(x) <= _EARLY_ROWS


def launch(kernel: Any, grid: tuple[int, ...], *args: Any, **options: Any) -> None:
    """Start a kernel, or raise `KernelError`.

    With `EARLY` it may begin before its predecessor ends: see `await_inputs`.
    """
    options["enable_fp_fusion"] = True  # Triton 3.9 warns that this will cease to be its default
    if options.get("EARLY"):
        options["launch_pdl"] = True
    compiled = getattr(_thread, "compiled", None)
    if compiled is not None:
        # Triton 3.6 hashes the source anew for each call to a kernel that is still compiling.
        if (variant := _variant(kernel, args, options)) not in compiled:
            compiled[variant] = None
            with suppress(Exception):  # it fails again when launched; no twin may run before that
                compiled[variant] = kernel.warmup(*args, grid=grid, **options)
        return
    if _failures and (reason := _failures.get(_variant(kernel, args, options))):
        raise KernelError(reason)
    try:
        kernel[grid](*args, **options)
    except Exception as error:  # each stage of Triton's compiler and loader has its own kind
        logging.getLogger("vocable").debug("A kernel failed", exc_info=True)
        detail = str(getattr(error, "error_message", None) or error).strip().partition("\n")[0]
        reason = _failures[_variant(kernel, args, options)] = f"{type(error).__name__}: {detail}"
        raise KernelError(reason) from error


def _variant(kernel: Any, args: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, ...]:
    """What a kernel is compiled for: its constants, which are named in capitals, and its types."""
    return kernel, *map(_kind, kernel.arg_names, args), *options.items()


def _kind(name: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return len(value)
    return getattr(value, "dtype", value if name.isupper() else type(value))


def compile_ahead(work: Callable[[], object]) -> None:
    """Compile, several at a time, the kernels that `work` would launch. None of them runs.

    PyTorch's own operations in `work` do run, on uninitialised numbers.
    """
    compiled: dict[tuple[Any, ...], Any] = {}  # by variant
    _thread.compiled = compiled
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
        try:
            # A kernel that fails here is compiled again when launched, which reports the error.
            with triton.AsyncCompileMode(pool, ignore_errors=True):
                work()
        finally:
            _thread.compiled = None
        # Triton starts a kernel through a C stub, compiled separately for each signature.
        built = (
            k.result(ignore_errors=True) if hasattr(k, "result") else k for k in compiled.values()
        )
        for kernel in {tuple(k.src.signature.values()): k for k in built if k}.values():
            pool.submit(triton.runtime.driver.active.launcher_cls, kernel.src, kernel.metadata)


@triton.jit
def await_inputs(EARLY: tl.constexpr) -> None:
    """Wait for the previous kernel, and let the next one start up meanwhile.

    Small launches spend most of their time starting. Only weights may be touched before this.
    """
    if EARLY:
        tl.extra.cuda.gdc_wait()
        tl.extra.cuda.gdc_launch_dependents()


@triton.jit
def prefetch(start: tl.tensor, count: tl.tensor, LINES: tl.constexpr) -> None:
    """Ask the L2 cache for `count` 16-bit values, at most 64 * LINES."""
    lines = start + tl.minimum(tl.arange(0, LINES) * 64, count - 1)
    tl.inline_asm_elementwise(
        "prefetch.global.L2 [$1]; mov.u32 $0, 0;",
        "=r,l",
        [lines.to(tl.int64)],
        dtype=tl.int32,
        is_pure=False,
        pack=1,
    )
