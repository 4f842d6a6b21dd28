"""Every operation in plain PyTorch: the definition, and the path for any device."""

# ruff: noqa: F401 (`Ops` lists what this package must export)

from collections.abc import Callable

from vocable.kernels.plain.attention import attention, carry_context
from vocable.kernels.plain.dit import grouped_conv, modulate, rotate_first_head
from vocable.kernels.plain.exact import exact_attention, exact_conv, exact_gated, exact_linear
from vocable.kernels.plain.linear import blend, finish_block, linear, open_blocks, snake, snake_conv
from vocable.kernels.plain.paged import paged_attention, rotate_and_store
from vocable.kernels.plain.refine import refine
from vocable.kernels.plain.residual import LayerByLayer
from vocable.kernels.plain.sampler import sample
from vocable.kernels.plain.waves import analyse, mix_sines, synthesise
from vocable.kernels.stack import decode_layers

residual_blocks = LayerByLayer(snake, snake_conv, linear).residual_blocks


def compile_ahead(work: Callable[[], object]) -> None:
    """Compile the kernels that `work` would launch, of which PyTorch's operations have none."""
