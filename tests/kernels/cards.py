"""Compiles the released models' most demanding kernels for a card that need not be present.

    python -m tests.kernels.cards CARD

prints the shared memory of each as JSON. Triton must not be interpreting.
"""

import json
import sys
from types import SimpleNamespace
from typing import NamedTuple

import torch

from tests.kernels.operands import dense
from tests.kernels.test_exact import gated_layer
from vocable.kernels.decoding import Slots, Watch
from vocable.kernels.dense import Block, Branch, Norm
from vocable.kernels.packing import Member, Packing, Site
from vocable.kernels.spectrum import Spectrum


class Target(NamedTuple):
    backend: str
    arch: int | str
    warp_size: int
    processors: int
    shared_bytes: int


CARDS = {
    "sm_80": Target("cuda", 80, 32, 108, 163 << 10),  # A100
    "sm_89": Target("cuda", 89, 32, 128, 99 << 10),  # RTX 4090
    "sm_90": Target("cuda", 90, 32, 132, 227 << 10),  # H100
    "sm_120": Target("cuda", 120, 32, 170, 99 << 10),  # RTX 5090
    "gfx942": Target("hip", "gfx942", 64, 304, 64 << 10),  # MI300X
}
CPU, MANY = torch.device("cpu"), 16_384


def half(*shape):
    return torch.empty(shape, dtype=torch.float16)


def index(*shape):
    return torch.zeros(shape, dtype=torch.int64)


def call_operations(fused):
    # Every tile of the rule of thumb, with its largest epilogue.
    for rows in 128, MANY:
        fused.linear(half(rows, 512), dense(CPU, 512, 512, norm="output"))
        causal = dense(CPU, 256, 256, 3, norm="output", left=2)
        fused.linear(half(rows, 256), causal, act="mish", residual=half(rows, 256))
    gate_up = dense(CPU, 896, 9728, norm="rms", dtype=torch.bfloat16)
    for rows in 1, 2048:
        fused.linear(half(rows, 896).bfloat16(), gate_up, act="swiglu")
    fused.linear(half(128, 256), dense(CPU, 256, 1024, norm="layer"), act="gelu")
    sums, alpha, live = torch.empty(MANY, 256), torch.empty(256), index(MANY).bool()
    fused.snake_conv(half(MANY, 256), dense(CPU, 256, 256, 11, left=5), alpha, live, sums)
    fused.snake(sums, alpha, live, torch.float16)
    spectrum = Spectrum(16, 4, CPU)
    fused.mix_sines(torch.empty(64, 3, 9), torch.empty(9), torch.empty(480))
    fused.analyse(torch.empty(64, 480), spectrum, live, live, torch.float16)
    fused.synthesise(torch.empty(MANY, 18), spectrum, live)

    qkv, packing = half(2048, 1536), Packing.build([Member(0, 64)], 1, CPU)
    site = Site(index(1), 0, 56, 1024)
    fused.attention(qkv, packing, 8, 8, site=site)
    fused.attention(qkv, packing, 8, 8, relative=(half(4096, 512), torch.empty(512)))
    fused.carry_context(half(128, 512), packing, site._replace(width=512, context_rows=2))

    x, vector = half(MANY, 1024), torch.empty(1024)
    fused.grouped_conv(x, dense(CPU, 64, 1024, 31), vector, packing, site)
    fused.modulate(x.float(), [Branch(x, vector)] * 2, Norm(vector, vector, 1e-6), update=True)
    fused.rotate_first_head(half(128, 3072), torch.empty(128, 64), packing)

    qkv, rotary, cache = torch.empty(1, 1152), torch.empty(4096, 64), half(32, 256).bfloat16()
    fused.rotate_and_store(qkv, rotary, index(1), index(1), cache)
    watch = Watch(index(2, 2), index(2, 2), torch.empty(2, 4, 3, 512), index(1))
    fused.paged_attention(qkv, rotary, index(1), index(1, 128), cache, watch)
    fused.sample(torch.empty(1, 6564), Slots.empty(1, 6564, CPU), index(1), 6561)
    fused.refine(index(1, 8), torch.empty(1, 8, 256), half(2048, 2048), 5)


def call_hoppers_operations(fused):
    for rows in 16, 384:
        fused.linear(half(rows, 4864), dense(CPU, 4864, 896), residual=half(rows, 896))
    sizes = (512, 256, None), (256, 1024, "layer"), (1024, 256, None), (256, 1536, "layer")
    block = Block(*(dense(CPU, inputs, outputs, norm=norm) for inputs, outputs, norm in sizes))
    fused.finish_block(half(MANY, 512), half(MANY, 256), block)

    wide, lengths = torch.empty, index(1, 1)
    fused.exact_linear(wide(1, 1280), wide(1280, 1280), wide(1280))
    fused.exact_conv(wide(1, 8, 80, 32), wide(32, 9 * 32), wide(32), 1, lengths, None)
    fused.exact_attention(
        wide(1, 8, 1280), wide(1, 8, 3840), lengths, wide(8, 2, 64), wide(31, 1280)
    )
    fused.exact_gated(wide(1, 100, 512), lengths, [gated_layer(CPU, 128)], 1)


def compile_for(target):
    import triton
    from triton.backends.compiler import GPUTarget

    from vocable.kernels import fused

    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: GPUTarget(*target[:3]),
        )
    )
    card = fused.launch.Card(*target[3:], hopper=target.arch == 90, native=target.backend == "cuda")
    found = []

    def compile_only(kernel, grid):
        def call(*args, **options):
            built = kernel.warmup(*args, grid=grid, **options).metadata
            assert built.enable_fp_fusion
            found.append((kernel.__name__, built.shared))

        return call

    triton.JITFunction.__getitem__ = compile_only

    for name, module in list(sys.modules.items()):
        if name.startswith(f"{fused.__name__}."):
            module.card = lambda _: card
    call_operations(fused)
    if card.hopper:
        call_hoppers_operations(fused)
    return found


if __name__ == "__main__":
    print(json.dumps(compile_for(CARDS[sys.argv[1]])))
