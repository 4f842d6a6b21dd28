"""Kernels in CUDA C++ for Hopper, whose warps specialise so as to overlap their kinds of work.

Each serves one operation at the shapes where it gains, and leaves the rest to `fused`.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from vocable.kernels import plain
from vocable.kernels.fallback import KernelError, WithFallback, is_capturing
from vocable.kernels.hopper import attention, block, decode, residual, runtime
from vocable.kernels.hopper.runtime import Kernel
from vocable.kernels.ops import Ops

_TOLERANCE = 0.05  # of a row; several times the rounding of bfloat16, and far below any fault


class Specialised(Protocol):
    """A module with a kernel for one operation. `args` and `options` are the operation's."""

    def choose(self, *args: Any, **options: Any) -> Kernel | None:
        """The variant for this call, if there is one."""

    def run(self, kernel: Kernel, *args: Any, **options: Any) -> Any:
        """The operation itself."""

    def probe(self, operation: Callable[..., Any], *args: Any, **options: Any) -> Sequence[Tensor]:
        """Its results on a few seeded operands of the same kind. It changes none of `args`."""


SPECIALISED: dict[str, Any] = {  # a `Specialised` for each operation's name
    **block.OPERATIONS,
    "attention": attention,
    "decode_layers": decode,
    "residual_blocks": residual,
}


class OnHopper(WithFallback):
    """The fused operations, under those of Hopper's kernels that run and match their twins."""

    def __init__(self, fused: Ops) -> None:
        super().__init__(fused)
        self.verdicts: dict[tuple[str, Kernel], bool] = {}
        self.compile_ahead = partial(_compile_ahead, fused)
        for name, module in SPECIALISED.items():
            setattr(self, name, partial(self._run, name, module, getattr(self, name)))

    def _run(
        self, name: str, module: Specialised, other: Callable[..., Any], *args: Any, **options: Any
    ) -> Any:
        if kernel := module.choose(*args, **options):
            run, key = partial(module.run, kernel), (name, kernel)
            try:
                if runtime.compiles_only():
                    return run(*args, **options)
                if key not in self.verdicts and not is_capturing():
                    _compare(
                        *(module.probe(f, *args, **options) for f in (run, getattr(plain, name)))
                    )
                    self.verdicts[key] = True
                if self.verdicts.get(key):
                    return run(*args, **options)
            except (KernelError, OSError) as error:
                self.verdicts[key] = False
                self.rejected.add(name)
                logging.getLogger("vocable").warning(
                    "Hopper's kernel for %s does not work here, so a slower one stands in: %s",
                    *(name, str(error).partition("\n")[0]),
                )
        return other(*args, **options)


def _compile_ahead(fused: Ops, work: Callable[[], object]) -> None:
    with runtime.compiling_only():
        fused.compile_ahead(work)


def _compare(found: Sequence[Tensor], wanted: Sequence[Tensor]) -> None:
    for ours, right in zip(found, wanted, strict=True):
        error, size = (
            torch.linalg.vector_norm(t, dim=-1) for t in (ours - right.float(), right.float())
        )
        if not (error <= _TOLERANCE * size).all():
            raise KernelError("its results differ from PyTorch's")
