"""The vocoder's residual blocks: one launch takes every block through its next unit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from vocable.kernels.dense import Dense, Residuals, Unit
from vocable.kernels.fallback import is_capturing
from vocable.kernels.hopper.runtime import LINE_VALUES, Kernel, launch, noise

# By channels, the rows of a product: what the registers and shared memory hold.
_TILE_ROWS = {64: 192, 128: 192, 256: 144}
_FEWEST_WIDE_ROWS = 6144  # at 256 channels; fewer make too few tiles to fill the card
_MAX_SPAN, _MAX_SPOILT = 56, 16  # rows from first tap to last, in a unit's two convolutions
_STAGES = 3
_PROBE_ROWS = 700


class _Packed(NamedTuple):
    """Units as the kernel reads them."""

    table: Tensor  # [depth, blocks, the fields of the kernel's `Unit`]
    weights: list[Tensor]  # to which the table points


_packed: WeakKeyDictionary[Residuals, _Packed] = WeakKeyDictionary()


def choose(x: Tensor, residuals: Residuals, live: Tensor) -> Kernel | None:
    num_rows, channels = x.shape
    rows = _TILE_ROWS.get(channels)
    if not rows or num_rows < (_FEWEST_WIDE_ROWS if channels == 256 else rows):
        return None
    if residuals not in _packed and (is_capturing() or not _suits(residuals)):
        return None
    sizes = {"MAX_SPAN": _MAX_SPAN, "MAX_SPOILT": _MAX_SPOILT, "WEIGHT_STAGES": _STAGES}
    return Kernel.of("residual", residuals.dtype, CHANNELS=channels, ROWS=rows, **sizes)


def _span(layer: Dense) -> int:
    return layer.left + layer.right


def _suits(residuals: Residuals) -> bool:
    return len({len(block) for block in residuals.blocks}) == 1 and all(
        first.weight.shape == second.weight.shape
        and second.dilation == 1
        and _span(first) <= _MAX_SPAN
        and _span(second) <= _MAX_SPOILT
        for block in residuals.blocks
        for _, first, _, second in block
    )


def run(kernel: Kernel, x: Tensor, residuals: Residuals, live: Tensor) -> Sequence[Tensor]:
    assert x.is_contiguous()
    if residuals not in _packed:
        _packed[residuals] = _pack(residuals)
    (num_rows, channels), count = x.shape, len(residuals.blocks)
    rows, groups = _TILE_ROWS[channels], channels // LINE_VALUES
    # The second convolution lacks inputs for a product's last rows.
    kept_rows = rows - max(_span(unit.second) for block in residuals.blocks for unit in block)
    num_tiles = -(-num_rows // kept_rows)
    lines = _STAGES * LINE_VALUES + rows + _MAX_SPAN
    shared_bytes = groups * (2 * LINE_VALUES * lines + 16 * _STAGES)  # with the stages' barriers
    buffers = [x.new_empty(count, num_rows, channels) for _ in range(2)]
    for depth, units in enumerate(_packed[residuals].table):
        out = buffers[depth % 2]
        args = units, count, x, int(depth == 0), live, out, num_rows, kept_rows
        launch(kernel, num_tiles * count, 128 * groups, shared_bytes, args)
        x = out
    return x.unbind()


def probe(
    operation: Callable[..., Sequence[Tensor]], x: Tensor, residuals: Residuals, live: Tensor
) -> Sequence[Tensor]:
    x = noise(x, _PROBE_ROWS)
    return operation(x, residuals, x[:, 0] < 2)


def _pack(residuals: Residuals) -> _Packed:
    weights = []

    def fields(unit: Unit) -> list[int]:
        first_alpha, first, second_alpha, second = unit
        weights.append(_tiled(torch.cat([first.weight, _paired(second.weight)], 1)))
        tensors = weights[-1], first_alpha, first.bias, second_alpha, second.bias
        sizes = first.weight.shape[1], first.dilation, first.left, second.left
        return [*(tensor.data_ptr() for tensor in tensors), *sizes]

    table = [[fields(unit) for unit in units] for units in zip(*residuals.blocks, strict=True)]
    return _Packed(torch.tensor(table, device=weights[0].device), weights)


def _paired(weight: Tensor) -> Tensor:
    """A product gives each thread two outputs that lie 8 apart. This makes them neighbours."""
    return weight.unflatten(0, (-1, 8, 2)).transpose(1, 2).flatten(0, 2)


def _tiled(weight: Tensor) -> Tensor:
    """[outputs, taps, inputs] as a run of swizzled square tiles for each warpgroup's outputs."""
    # [warpgroup, tile, eight rows, row, piece, value]
    tiles = weight.view(len(weight) // LINE_VALUES, 8, 8, -1, 8, 8).movedim(3, 1)
    eight = torch.arange(8, device=weight.device)
    return tiles[..., eight[:, None], eight[:, None] ^ eight, :].contiguous()
