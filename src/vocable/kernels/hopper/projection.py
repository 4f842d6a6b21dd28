"""`linear` for a stage's first q, k and v, which is the end of a block on its own."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from vocable.kernels.dense import Dense
from vocable.kernels.hopper import block
from vocable.kernels.hopper.runtime import Kernel, noise

_PROBED_ROWS = 200


def choose(x: Tensor, layer: Dense, **options: Any) -> Kernel | None:
    is_bare = layer.input_norm == "layer" and not layer.output_norm and not options
    return block.variant(x, (None, None, None, layer)) if is_bare else None


def run(kernel: Kernel, x: Tensor, layer: Dense) -> Tensor | None:
    return block.start(kernel, x, x, x, (None, None, None, layer))


def probe(linear: Callable[..., Tensor], x: Tensor, layer: Dense) -> list[Tensor]:
    return [linear(noise(x, _PROBED_ROWS), layer)]
