"""Reading a packing's table in a kernel."""

import triton
import triton.language as tl

from vocable.kernels.fused.functions import pointer
from vocable.kernels.packing import TABLE_WIDTH, Column

_WIDTH = tl.constexpr(TABLE_WIDTH)
START, LENGTH, FIRST, CHUNK, PAST, LATER_PAST, KEEP, *_ = (tl.constexpr(int(c)) for c in Column)


@triton.jit
def entry(Table: tl.tensor, block: tl.tensor) -> tl.tensor:
    return Table + block * _WIDTH


@triton.jit
def read(entry: tl.tensor, COLUMN: tl.constexpr) -> tl.tensor:
    return tl.load(entry + COLUMN).to(tl.int32)


@triton.jit
def keys_values(
    entry: tl.tensor, MEMORY: tl.constexpr, site: tl.tensor, like: tl.tensor, ROW: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """A memory's number of frames, and its first row at a site."""
    num_frames = read(entry, MEMORY)
    return num_frames, pointer(tl.load(entry + MEMORY + 1), like) + site * num_frames * ROW


@triton.jit
def tails(entry: tl.tensor, like: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Those of the last past, and those to keep."""
    last = tl.where(read(entry, LATER_PAST) > 0, LATER_PAST, PAST)
    return pointer(tl.load(entry + last + 2), like), pointer(tl.load(entry + KEEP + 2), like)
