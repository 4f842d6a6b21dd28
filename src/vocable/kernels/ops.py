"""The signatures of the operations that the networks are written in."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from vocable.kernels.backbone import Backbone
from vocable.kernels.decoding import Slots, Watch
from vocable.kernels.dense import Activation, Block, Branch, Dense, Norm, Opening, Residuals
from vocable.kernels.gated import GatedLayer
from vocable.kernels.packing import Packing, Site
from vocable.kernels.spectrum import Spectrum


class Ops(Protocol):
    """An implementation of every operation: the package `plain`, which documents each, or `fused`.

    mypy holds both packages, and every call, to these signatures.
    """

    __name__: str

    def compile_ahead(self, work: Callable[[], object]) -> None: ...

    def analyse(
        self, samples: Tensor, spectrum: Spectrum, live_frames: Tensor, live: Tensor,
        dtype: torch.dtype,
    ) -> Tensor: ...  # fmt: skip
    def attention(
        self, qkv: Tensor, packing: Packing, num_heads: int, num_kv_heads: int,
        *, site: Site | None = None, relative: tuple[Tensor, Tensor] | None = None,
    ) -> Tensor: ...  # fmt: skip
    def blend(
        self, parts: Sequence[Tensor], slope: float, live: Tensor, dtype: torch.dtype
    ) -> Tensor: ...
    def carry_context(self, x: Tensor, packing: Packing, site: Site) -> None: ...
    def decode_layers(
        self, ops: "Ops", x: Tensor, backbone: Backbone, positions: Tensor, pages: Tensor,
        cache: Tensor, watch: Watch | None = None,
    ) -> Tensor: ...  # fmt: skip
    def exact_attention(
        self, x: Tensor, qkv: Tensor, lengths: Tensor, rotary: Tensor, taps: Tensor
    ) -> Tensor: ...
    def exact_conv(
        self, x: Tensor, weight: Tensor, bias: Tensor, stride: int, lengths: Tensor,
        residual: Tensor | None,
    ) -> Tensor: ...  # fmt: skip
    def exact_gated(
        self, channels: Tensor, lengths: Tensor, layers: Sequence[GatedLayer], dilation: int
    ) -> None: ...
    def exact_linear(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor: ...
    def finish_block(
        self, attended: Tensor, x: Tensor, block: Block
    ) -> tuple[Tensor, Tensor | None]: ...
    def grouped_conv(
        self, x: Tensor, layer: Dense, units: Tensor, packing: Packing, site: Site
    ) -> Tensor: ...
    def linear(
        self, x: Tensor, layer: Dense, *, act: Activation | None = None,
        add: Tensor | None = None, residual: Tensor | None = None, wide: bool = False,
    ) -> Tensor: ...  # fmt: skip
    def mix_sines(self, phases: Tensor, mix: Tensor, from_centre: Tensor) -> Tensor: ...
    def modulate(
        self, stream: Tensor, branches: Sequence[Branch], norm: Norm, update: bool
    ) -> Tensor: ...
    def open_blocks(self, y: Tensor, x: Tensor, opening: Opening) -> tuple[Tensor, Tensor]: ...
    def paged_attention(
        self, qkv: Tensor, rotary: Tensor, positions: Tensor, pages: Tensor, cache: Tensor,
        watch: Watch | None = None,
    ) -> Tensor: ...  # fmt: skip
    def refine(self, start: Tensor, costs: Tensor, pairs: Tensor, passes: int) -> Tensor: ...
    def residual_blocks(
        self, x: Tensor, residuals: Residuals, live: Tensor
    ) -> Sequence[Tensor]: ...
    def rotate_and_store(
        self, qkv: Tensor, rotary: Tensor, positions: Tensor, cells: Tensor, cache: Tensor
    ) -> Tensor: ...
    def rotate_first_head(self, qkv: Tensor, rotary: Tensor, packing: Packing) -> None: ...
    def sample(self, logits: Tensor, state: Slots, slots: Tensor, num_codes: int) -> Tensor: ...
    def snake(self, x: Tensor, alpha: Tensor, live: Tensor, dtype: torch.dtype) -> Tensor: ...
    def snake_conv(
        self, x: Tensor, layer: Dense, alpha: Tensor, live: Tensor, residual: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]: ...
    def synthesise(self, x: Tensor, spectrum: Spectrum, live: Tensor) -> Tensor: ...


OPERATIONS = [name for name in vars(Ops) if not name.startswith(("_", "compile_ahead"))]
