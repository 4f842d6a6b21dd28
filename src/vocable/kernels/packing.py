"""Sequences laid end to end in one [rows, channels] tensor."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

QUERY_BLOCK = 64  # rows that one attention program serves
QUERY_GROUP = 3 * QUERY_BLOCK  # rows that may share the keys that they load
TABLE_WIDTH = 16
FULL = 1 << 30  # a chunk size under which every position sees every other


class Memory(NamedTuple):
    """The cached state of a run of a sequence's frames, for each solver step."""

    keys_values: Tensor  # [steps, attention layers, frames, keys then values]
    tails: Tensor  # [steps, convolutions, context rows, channels]: the last inputs of each

    @property
    def num_frames(self) -> int:
        return self.keys_values.shape[2]

    def addresses(self, step: int) -> tuple[int, int]:
        """Kernels take the steps to lie end to end. If they share one place, `step` finds it."""
        values = self.keys_values
        skipped = step * (math.prod(values.shape[1:]) - values.stride(0)) * values.itemsize
        return values.data_ptr() - skipped, self.tails.data_ptr()


class Site(NamedTuple):
    """The place in a `Memory` that one layer reads and writes."""

    step: Tensor  # [1], int64, on the device so that one graph serves every step
    number: int
    per_step: int  # how many such sites there are
    width: int  # of the memory's last axis
    context_rows: int = 0  # before a member, that a causal convolution reads


class Member(NamedTuple):
    """One packed sequence. Position i sees j if j // chunk <= i // chunk."""

    start: int
    length: int
    chunk: int = FULL
    pasts: tuple[Memory, ...] = ()  # up to two runs of whole chunks that precede its rows
    keep: Memory | None = None  # to be filled from its first rows


class Column(IntEnum):
    """The columns of a packing's table, which has a row for each block of queries."""

    START = 0
    LENGTH = 1  # 0 in an unused block
    FIRST = 2  # query of the block
    CHUNK = 3
    # A memory takes three: its frames, 0 if it is absent, and the addresses of its two tensors.
    PAST = 4
    LATER_PAST = 7
    KEEP = 10
    # In row i, the row that begins the ith slowest QUERY_GROUP of a member's queries, or -1.
    LEADER = 13
    RECIPROCAL = 14  # just over 2**31 / chunk, so that a kernel need not divide


@dataclass(frozen=True)
class Packing:
    """The layout of packed sequences: a list for plain operations, and a table for kernels.

    Kernels read nothing but the table, so new lengths need no new code and no new graph.
    """

    members: Sequence[Member]
    table: Tensor  # [blocks, TABLE_WIDTH], int64

    @classmethod
    def build(
        cls, members: Sequence[Member], num_blocks: int, device: torch.device, step: int = 0
    ) -> "Packing":
        ordered = sorted(members, key=lambda m: -m.length)  # slow programs start first
        entries = np.zeros((len(members), TABLE_WIDTH), np.int64)
        for entry, (start, length, chunk, pasts, keep) in zip(entries, ordered, strict=True):
            entry[: Column.PAST] = start, length, 0, chunk
            entry[Column.RECIPROCAL] = (1 << 31) // chunk + 1
            past, later_past = (*pasts, None, None)[:2]
            for at, memory in (
                (Column.PAST, past),
                (Column.LATER_PAST, later_past),
                (Column.KEEP, keep),
            ):
                if memory:
                    entry[at : at + 3] = memory.num_frames, *memory.addresses(step)
        counts = np.array([count_blocks(member.length) for member in ordered], np.int64)
        firsts = QUERY_BLOCK * (np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts))
        table = np.zeros((num_blocks, TABLE_WIDTH), np.int64)
        table[: len(firsts)] = entries.repeat(counts, 0)
        table[: len(firsts), Column.FIRST] = firsts
        table[:, Column.LEADER], leaders = -1, _leaders(table[: len(firsts)])
        table[: len(leaders), Column.LEADER] = leaders
        return cls(members, upload(table, device))


def _leaders(table: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(table[:, Column.FIRST] % QUERY_GROUP == 0)
    columns = table[rows].T
    length, first, chunk = columns[[Column.LENGTH, Column.FIRST, Column.CHUNK]]
    keys = np.minimum(first + QUERY_GROUP + chunk, length)
    keys += columns[Column.PAST] + columns[Column.LATER_PAST]
    # Starting costs about a tile of keys, and a block alone has nothing to overlap with.
    blocks = np.minimum(length - first + QUERY_BLOCK - 1, QUERY_GROUP) // QUERY_BLOCK
    return rows[np.argsort(-(keys + 128) * (blocks + 2), kind="stable")]


def count_blocks(length: int) -> int:
    return -(-length // QUERY_BLOCK)


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def upload_written(
    size: int, write: Callable[[np.ndarray], object], device: torch.device
) -> Tensor:
    """As `upload`, for many float32 values. Writing them in pinned memory saves a large copy."""
    is_cuda = device.type == "cuda"
    host = torch.empty(size, dtype=torch.float32, pin_memory=is_cuda)
    write(host.numpy())
    return host.to(device, non_blocking=is_cuda)
