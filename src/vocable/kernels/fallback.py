"""Running a fused operation's plain twin when its kernel does not compile or fit."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from vocable.kernels import plain
from vocable.kernels.ops import OPERATIONS, Ops

# These twins read lengths on the host. A CUDA graph would replay the lengths of its capture.
_NOT_CAPTURABLE = {
    *("attention", "carry_context", "grouped_conv", "rotate_first_head"),
    *("paged_attention", "sample"),
}


class KernelError(RuntimeError):
    """The failure to start a kernel, which therefore has changed nothing."""


class WithFallback:
    """The fused operations, each of which gives way to its twin at the shapes where it fails.

    An operation that writes to its arguments is a single kernel, so nothing is applied twice.
    """

    def __init__(self, fused: Ops) -> None:
        self.__name__, self.compile_ahead = fused.__name__, fused.compile_ahead
        self.failed: set[str] = set()  # the operations whose twins have run
        self.rejected: set[str] = set()  # those for which a kernel of `hopper` gave way
        for name in OPERATIONS:
            setattr(self, name, self._guarded(name, getattr(fused, name)))

    def _guarded(self, name: str, operation: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(operation)
        def run(*args: Any, **options: Any) -> Any:
            try:
                return operation(*args, **options)
            except KernelError as error:
                # A twin's first run loads libraries, which a capture must not do either.
                if is_capturing() and (name in _NOT_CAPTURABLE or name not in self.failed):
                    raise
                if name not in self.failed:
                    self.failed.add(name)
                    logging.getLogger("vocable").warning(
                        "A kernel of %s does not compile or fit on this card, so PyTorch's slower "
                        "operations stand in for it: %s",
                        *(name, error),
                    )
            return getattr(plain, name)(*args, **options)

        return run


def is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
