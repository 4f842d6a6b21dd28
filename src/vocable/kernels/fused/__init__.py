"""Every operation as a Triton kernel, mostly for 16-bit operands. `plain` documents each.

Triton reads the annotations of a kernel's parameters, so only `tl.constexpr` ones carry any.
"""

# ruff: noqa: F401 (`Ops` lists what this package must export)

import torch

from vocable.kernels.fused.attention import attention, carry_context
from vocable.kernels.fused.block import finish_block, open_blocks
from vocable.kernels.fused.dit import grouped_conv, modulate, rotate_first_head
from vocable.kernels.fused.elementwise import blend, snake
from vocable.kernels.fused.exact import exact_attention, exact_conv, exact_gated, exact_linear
from vocable.kernels.fused.launch import compile_ahead
from vocable.kernels.fused.linear import linear, snake_conv
from vocable.kernels.fused.paged import paged_attention, rotate_and_store
from vocable.kernels.fused.refine import refine
from vocable.kernels.fused.sampler import sample
from vocable.kernels.fused.waves import analyse, mix_sines, synthesise
from vocable.kernels.plain.residual import LayerByLayer
from vocable.kernels.stack import decode_layers

residual_blocks = LayerByLayer(snake, snake_conv, linear).residual_blocks


def probe(device: torch.device) -> None:
    """Build and run one small kernel. Raises if this machine cannot."""
    with torch.cuda.device(device):
        x = torch.zeros(16, 64, device=device)
        snake(x, x[0], x[:, 0] == 0, torch.float16)
