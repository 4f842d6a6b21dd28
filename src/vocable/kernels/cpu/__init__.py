"""Faster matrix products for x86 processors.

Each module has a `pack` that gives a float32 layer a product of its own, which the plain
operations then call. Both rest on operators that torch does not promise to keep, so each is tried
before it is trusted.
"""

import logging
from functools import cache

import torch

from vocable.kernels import plain
from vocable.kernels.dense import Dense, Packer

_TRIALS = (2, 768, 1), (704, 256, 3)  # rows, channels and taps; large enough to be packed
_TRIAL_ERROR = 0.002  # above the rounding of float16 weights, far below a wrong product


@cache
def usable(pack: Packer) -> bool:
    """Whether `pack` suits this processor, and gives the right products with this torch."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    random = torch.Generator().manual_seed(0)
    try:
        for rows, channels, taps in _TRIALS:
            x = torch.randn(rows, channels, generator=random)
            weight = torch.randn(channels, channels, taps, generator=random)
            layer = Dense.build(weight, x[0], x.device, x.dtype, left=taps - 1)
            expected = plain.linear(x, layer)
            error = (plain.linear(x, pack(layer)) - expected).norm() / expected.norm()
            if not error < _TRIAL_ERROR:
                raise ArithmeticError("its products are wrong")
    except Exception as error:  # a missing library, a removed operator, new arguments, ...
        reason = str(error).partition("\n")[0]
        logging.getLogger("vocable").info("%s is not used: %s", pack.__module__, reason)
        return False
    return True
