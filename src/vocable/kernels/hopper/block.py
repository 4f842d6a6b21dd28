"""The three operations that `block.cu` serves, at the size of CosyVoice2's estimator."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from vocable.kernels.dense import Block, Dense, Opening
from vocable.kernels.fused.launch import card
from vocable.kernels.hopper.runtime import LINE_VALUES, Kernel, TensorMap, launch, noise

_WIDTH, _HIDDEN, _PROJECTED = 256, 1024, 1536
_FEWEST_ROWS = 5000  # each block reads all the weights, which a few do sooner as separate products
_ROWS, _WARP_ROWS, _WEIGHT_ROWS = 64, 16, 128  # of tiles
_THREADS, _SHARED_BYTES = 384, 225 << 10
_PROBED_ROWS = 9001  # some blocks get two warpgroups' rows, and the last are not whole


class _Steps(NamedTuple):
    """What the kernel does to x, in order. Any step may be left out."""

    x: Tensor
    conv: Dense | None = None  # causal, with its output's norm, then Mish
    add: Tensor | None = None  # the bias of the next step
    joining: Tensor | None = None  # rows that are added through `join`
    join: Dense | None = None
    up: Dense | None = None  # a feed-forward layer with GELU
    down: Dense | None = None
    qkv: Dense | None = None  # the second result

    @property
    def layers(self) -> tuple[Dense | None, ...]:
        return self.conv, self.join, self.up, self.down, self.qkv

    @property
    def epsilons(self) -> set[float]:
        norms = self.conv and self.conv.output_norm, self.up, self.qkv
        return {norm.eps for norm in norms if norm}

    def fit_the_kernel(self) -> bool:
        outputs = _WIDTH, _WIDTH, _HIDDEN, _WIDTH, _PROJECTED
        return len(self.epsilons) == 1 and all(
            len(layer.weight) == count and layer.weight.shape[2] % LINE_VALUES == 0
            for layer, count in zip(self.layers, outputs, strict=True)
            if layer
        )


class _Operation(NamedTuple):
    """A `Specialised`, from the steps that an operation's arguments ask for."""

    steps: Callable[..., _Steps | None]
    has_two_results: bool = True

    def choose(self, rows: Tensor, *args: Any, **options: Any) -> Kernel | None:
        steps = len(rows) >= _FEWEST_ROWS and self.steps(rows, *args, **options)
        if steps and rows.itemsize == 2 and steps.fit_the_kernel():
            return Kernel.of("block", rows.dtype, SHARED_BYTES=_SHARED_BYTES)
        return None

    def run(self, kernel: Kernel, *args: Any, **options: Any) -> Any:
        steps = self.steps(*args, **options)
        assert steps
        y, qkv = _start(kernel, steps)
        return (y, qkv) if self.has_two_results else y

    def probe(self, operation: Callable[..., Any], *args: Any, **options: Any) -> list[Tensor]:
        *rows, layers = args
        options = {k: noise(v[None], 1)[0] if torch.is_tensor(v) else v for k, v in options.items()}
        results = operation(*(noise(one, _PROBED_ROWS) for one in rows), layers, **options)
        return [result for result in tree_leaves(results) if result is not None]


def _start(kernel: Kernel, steps: _Steps) -> tuple[Tensor, Tensor | None]:
    x, conv, joining = steps.x, steps.conv, steps.joining
    y = x.new_empty(len(x), _WIDTH)
    qkv = x.new_empty(len(x), _PROJECTED) if steps.qkv else None
    weights = (layer and layer.weight.flatten(1) for layer in steps.layers)
    biases = [layer.bias if layer else None for layer in steps.layers]
    biases[1] = steps.add

    def tiled(matrices: Any, tile_rows: int) -> list[TensorMap]:
        return [TensorMap(y if one is None else one, tile_rows) for one in matrices]

    args = (
        *(*tiled((x, joining), _ROWS), *tiled((y, qkv), _WARP_ROWS), *tiled(weights, _WEIGHT_ROWS)),
        *biases,
        *(conv.output_norm[:2] if conv and conv.output_norm else (None, None)),
        *(*x.shape, conv.weight.shape[1] if conv else 1),
        *(0 if joining is None else joining.shape[1], float(*steps.epsilons)),
    )
    pairs = min(card(x.device).processors // 2, -(-len(x) // (2 * _ROWS)))
    launch(kernel, 2 * pairs, _THREADS, _SHARED_BYTES, args)
    return y, qkv


def _is_normed_and_causal(conv: Dense) -> bool:
    return bool(conv.output_norm) and (conv.dilation, conv.right) == (1, 0)


def _of_linear(
    x: Tensor, layer: Dense, act: str | None = None, add: Tensor | None = None, **others: Any
) -> _Steps | None:
    suits = act == "mish" and _is_normed_and_causal(layer) and not others
    return _Steps(x, layer, add) if suits else None


def _of_opening(y: Tensor, x: Tensor, opening: Opening) -> _Steps | None:
    conv, shortcut, qkv = opening
    steps = _Steps(y, conv, shortcut.bias, x, shortcut, qkv=qkv)
    return steps if _is_normed_and_causal(conv) else None


def _of_block(attended: Tensor, x: Tensor, block: Block) -> _Steps:
    return _Steps(x, None, block.out.bias, attended, *block)


OPERATIONS = {
    "linear": _Operation(_of_linear, has_two_results=False),
    "open_blocks": _Operation(_of_opening),
    "finish_block": _Operation(_of_block),
}
