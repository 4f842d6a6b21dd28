"""Memory for large blocks of many sizes, within a limit."""

import weakref
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from vocable.engine.core.limit import AdaptiveLimit

_SLAB_BYTES = 4 << 30  # slabs double up to this
_ALIGNMENT = 512


class _Slab(NamedTuple):
    """One allocation, and the blocks that were cut from it, by their first and last bytes."""

    data: Tensor
    blocks: weakref.WeakValueDictionary[tuple[int, int], Tensor]


def _total(slabs: Iterable[_Slab]) -> int:
    return sum(len(slab.data) for slab in slabs)


class Arena:
    """Blocks of bytes, cut from slabs that are allocated on demand and then kept.

    Torch's allocator would outgrow the limit as sizes vary, or stall the device to give memory
    back. A block is free again when its own tensor is gone, whatever views of it remain.
    """

    def __init__(self, device: torch.device, max_bytes: int) -> None:
        self._device, self.limit = device, AdaptiveLimit(max_bytes)
        self._slabs: list[_Slab] = []

    @property
    def size(self) -> int:
        return _total(self._slabs)

    def take(self, size: int, evictions: Iterable[None] = ()) -> Tensor | None:
        """A block, if there is room after as few as possible of the `evictions`."""
        size += -size % _ALIGNMENT
        if size <= self.limit.value:
            for _ in chain([None], evictions):
                if found := self._smallest_gap(size) or self._grow(size):
                    slab, start = found
                    block = slab.blocks[start, start + size] = slab.data[start : start + size]
                    return block
        return None

    def shrink(self) -> bool:
        """Give up the slabs, and take less for a while. False if it could take none anyway."""
        size, self._slabs = self.size, []
        return self.limit.lower(size // 2)

    def _smallest_gap(self, size: int) -> tuple[_Slab, int] | None:
        gaps = []
        for slab in self._slabs:
            edges = [0, *chain(*sorted(slab.blocks)), len(slab.data)]
            pairs = zip(edges[::2], edges[1::2], strict=True)
            gaps += [(end - start, (slab, start)) for start, end in pairs if end - start >= size]
        return min(gaps, key=lambda gap: gap[0])[1] if gaps else None

    def _grow(self, size: int) -> tuple[_Slab, int] | None:
        used = [slab for slab in self._slabs if slab.blocks]
        if self.limit.value - self.size < size <= self.limit.value - _total(used):
            self._slabs = used  # the early, small slabs make way for one that is large enough
        room = self.limit.value - self.size
        if size <= room:
            with suppress(RuntimeError):  # only CUDA's refusal has a class of its own
                num_bytes = max(size, min(self.size, _SLAB_BYTES))
                if room < 2 * num_bytes:  # a scrap of a slab would hold no large block
                    num_bytes = room
                data = torch.empty(num_bytes, dtype=torch.uint8, device=self._device)
                self._slabs.append(_Slab(data, weakref.WeakValueDictionary()))
                return self._slabs[-1], 0
            self.limit.lower(self.size)  # another program has the rest
        return None
