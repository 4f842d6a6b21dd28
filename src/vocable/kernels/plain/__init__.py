"""Every operation in plain PyTorch: the definition, and the path for any device."""

from vocable.kernels.plain.attention import attention, carry_context
from vocable.kernels.plain.exact import exact_conv, exact_linear
from vocable.kernels.plain.linear import blend, finish_block, linear, snake, snake_conv
from vocable.kernels.plain.paged import paged_attention, rotate_and_store
from vocable.kernels.plain.refine import refine
from vocable.kernels.plain.sampler import sample

__all__ = [
    "attention",
    "blend",
    "carry_context",
    "exact_conv",
    "exact_linear",
    "finish_block",
    "linear",
    "paged_attention",
    "refine",
    "rotate_and_store",
    "sample",
    "snake",
    "snake_conv",
]
