"""Packed sequences amid NaNs, and their memories."""

from itertools import chain

import torch

from tests.kernels.operands import widened
from vocable.kernels.packing import Member, Memory, Packing, count_blocks

STEPS, SITES, TAIL_WIDTH = 3, 2, 80


def pack(members, device):
    return Packing.build(members, sum(count_blocks(m.length) for m in members) + 2, device)


def lay_out(device, specs, width, least_rows=0, dtype=torch.float16, context_rows=2):
    """Members from (length, chunk, pasts, keep), and their rows amid NaNs."""
    members, end = [], 0
    for spec in specs:
        members.append(Member(end + context_rows, *spec))
        end += context_rows + spec[0]
    x = torch.full((max(end + 3, least_rows), width), torch.nan, device=device, dtype=dtype)
    for member in members:
        x[member.start :][: member.length].normal_(0, 1.5)
    return members, x


def memory(device, frames, width, context_rows=2, tail_width=TAIL_WIDTH):
    """Only the site that the tests use holds numbers."""
    shapes = (frames, width), (context_rows, tail_width)
    tensors = [torch.full((STEPS, SITES, *s), torch.nan, device=device).half() for s in shapes]
    for tensor in tensors:
        tensor[1, 1].normal_()
    return Memory(*tensors)


def in_float32(members):
    def widen(memory):
        return memory and Memory(*map(widened, memory))

    return [m._replace(pasts=tuple(map(widen, m.pasts)), keep=widen(m.keep)) for m in members]


def assert_same_memories(members, twins):
    for member, twin in zip(members, twins, strict=True):
        ours, theirs = (chain(*m.pasts, m.keep or ()) for m in (member, twin))
        for found, wanted in zip(ours, theirs, strict=True):
            torch.testing.assert_close(found.float(), wanted, atol=0, rtol=0, equal_nan=True)
