"""Tile sizes for the matrix product: measured ones on an H100, a rule of thumb elsewhere."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import triton

from vocable.kernels.fused.launch import Card

TUNED = Path(__file__).parents[2] / "data/h100-tiles.json"  # written by benchmarks/tune.py


class Problem(NamedTuple):
    outputs: int
    inputs: int
    taps: int
    whole_rows: bool  # a norm of the output needs all its columns in one tile

    @property
    def key(self) -> str:
        return f"{self.inputs}x{self.taps}->{self.outputs}" + " normed" * self.whole_rows


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int

    @property
    def shared_bytes(self) -> int:
        return 2 * self.stages * self.depth * (self.rows + self.columns)


@cache
def _tuned() -> dict[str, list[list[int]]]:
    """For each problem, [most rows, *tile] in rising order. The last serves any more rows."""
    return json.loads(TUNED.read_text(encoding="utf-8"))


@cache
def choose(problem: Problem, num_rows: int, card: Card) -> Tile:
    if card.hopper and (ladder := _tuned().get(problem.key)):
        return Tile(*next((rung for rung in ladder if num_rows <= rung[0]), ladder[-1])[1:])
    width = max(16, triton.next_power_of_2(problem.outputs))
    many = num_rows * problem.outputs >= 128 * 128 * card.processors // 2
    if problem.whole_rows:
        tile = Tile(64 if many else 16, width, 32, 8 if width > 128 else 4, 4)
    elif many:
        tile = Tile(128, min(128, width), 64, 8 if width > 64 else 4, 3)
    else:
        tile = Tile(64, 32, 64, 4, 4) if num_rows > 16 else Tile(16, 32, 128, 4, 4)
    tile = tile._replace(depth=min(tile.depth, max(16, triton.next_power_of_2(problem.inputs))))
    while tile.shared_bytes > card.shared_bytes and tile.stages > 1:
        tile = tile._replace(stages=tile.stages - 1)
    return tile
