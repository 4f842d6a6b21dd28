"""Tile sizes for the kernels: measured ones on an H100, a rule of thumb elsewhere."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import triton

from vocable.kernels.fused.launch import Card

TUNED = Path(__file__).parents[2] / "data/h100-tiles.json"  # written by benchmarks/tiles.py
_WIDE = 1024  # channels


class Problem(NamedTuple):
    """The shape of a matrix product, apart from its number of rows."""

    outputs: int
    inputs: int
    taps: int
    whole_rows: bool  # a norm of the output needs all its columns in one tile
    wide_residual: bool  # a float32 residual makes the epilogue the larger cost

    @property
    def key(self) -> str:
        shape = f"{self.inputs}x{self.taps}->{self.outputs}"
        return shape + " normed" * self.whole_rows + " summed" * self.wide_residual


class Tile(NamedTuple):
    """The launch settings of a matrix product."""

    rows: int
    columns: int
    depth: int
    warps: int
    stages: int
    split: int = 0  # if not 0, a program takes only so many slices of the depth

    @property
    def shared_bytes(self) -> int:
        return 2 * self.stages * self.depth * (self.rows + self.columns)


@cache
def table() -> dict[str, list[list[int]]]:
    """For each key, [most rows, *settings] in rising order. The last serves any more rows."""
    return json.loads(TUNED.read_text(encoding="utf-8"))


def measured(key: str, num_rows: int, card: Card) -> list[int] | None:
    """The table's settings, if it has any for this card."""
    if card.hopper and (buckets := table().get(key)):
        return next((bucket for bucket in buckets if num_rows <= bucket[0]), buckets[-1])[1:]
    return None


def suits_library(problem: Problem, num_rows: int, card: Card) -> bool:
    """Whether cuBLAS is faster at the bare product, which a bucket without settings stands for."""
    if (settings := measured(problem.key, num_rows, card)) is not None:
        return not settings
    return problem.taps == 1 and min(problem.inputs, problem.outputs) >= _WIDE


def choose(problem: Problem, num_rows: int, card: Card) -> Tile:
    """The tile of a matrix product."""
    if settings := measured(problem.key, num_rows, card):
        return Tile(*settings)
    width = max(16, triton.next_power_of_2(problem.outputs))
    many = num_rows * problem.outputs >= 128 * 128 * card.processors // 2
    if problem.whole_rows:
        depth = 32 if many or width > 256 else 64
        tile = Tile(64 if many else 16, width, depth, 8 if width > 128 else 4, 4)
    elif many and problem.wide_residual:
        tile = Tile(64, min(64, width), 64, 4, 3)
    elif many:
        tile = Tile(128, min(128, width), 64, 8 if width > 64 else 4, 3)
    else:
        tile = Tile(64, 32, 64, 4, 4) if num_rows > 16 else Tile(16, 32, 128, 4, 4)
    tile = tile._replace(depth=min(tile.depth, max(16, triton.next_power_of_2(problem.inputs))))
    while tile.shared_bytes > card.shared_bytes and tile.stages > 1:
        tile = tile._replace(stages=tile.stages - 1)
    return tile
