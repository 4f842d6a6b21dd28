"""Random numbers as a function of a seed and a position, so that batching cannot change them."""

import torch
from torch import Tensor

MIX_1, MIX_2 = 0x7FEB352D, 0x6C8E9CF5
_WORD = 0xFFFFFFFF


def _mix(x: Tensor) -> Tensor:
    """A bijection of 32-bit words, held in int64."""
    x = (x ^ (x >> 16)) * MIX_1 & _WORD
    x = (x ^ (x >> 15)) * MIX_2 & _WORD
    return x ^ (x >> 16)


def uniform(seed: Tensor, major: Tensor, minor: Tensor) -> Tensor:
    """Float32 strictly between 0 and 1. The arguments are int64 in [0, 2**32) and broadcast."""
    word = _mix(_mix(_mix(seed) ^ major) ^ _mix(minor))
    return ((word >> 9).float() + 0.5) * 2.0**-23


def normal(seed: Tensor, major: Tensor, minor: Tensor) -> Tensor:
    return torch.erfinv(2 * uniform(seed, major, minor) - 1) * 2**0.5
