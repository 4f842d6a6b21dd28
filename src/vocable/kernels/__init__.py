"""The operations that the networks are written in.

`plain` implements them in PyTorch for any device; `fused` has a Triton twin of each, with the
signature that `ops.Ops` states. A network holds one of the two and calls nothing else.
`hopper` has faster kernels for some operations on those cards.
`fallback` runs the plain twin of a kernel that fails on this card.
`cpu` gives layers faster matrix products, which the plain operations use.
"""

import logging
from contextlib import suppress
from functools import cache
from typing import cast

import torch

from vocable.kernels import plain
from vocable.kernels.fallback import WithFallback
from vocable.kernels.ops import Ops


@cache
def fastest(device: torch.device) -> Ops:
    """The fused kernels if they run on `device`, otherwise the plain ones."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0):
        return plain
    try:
        from vocable.kernels import fused

        fused.probe(device)
    except Exception as error:  # no Triton, no C compiler, a driver that it cannot use, ...
        logging.getLogger("vocable").warning(
            "Triton does not run here, so speech will be slower: %s", str(error).partition("\n")[0]
        )
        return plain
    wrap = WithFallback
    if _is_hopper(device):
        with suppress(ImportError):  # PyTorch's own builds bring NVIDIA's bindings
            from vocable.kernels.hopper import OnHopper

            wrap = OnHopper
    return cast(Ops, wrap(fused))  # it has the attributes of what it wraps


def for_float32(device: torch.device) -> Ops:
    """For the float32 operations, whose kernels need Hopper's tensor cores and shared memory."""
    return fastest(device) if _is_hopper(device) else plain


def _is_hopper(device: torch.device) -> bool:
    is_nvidia = device.type == "cuda" and torch.version.hip is None
    return is_nvidia and torch.cuda.get_device_capability(device) == (9, 0)
