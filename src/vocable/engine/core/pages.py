"""The allocator of the sampler's slots and of the pages of the language model's cache."""

from dataclasses import dataclass

import numpy as np

from vocable.kernels.decoding import PAGE_TOKENS
from vocable.models.lm import MAX_POSITIONS

PAGES_PER_SLOT = MAX_POSITIONS // PAGE_TOKENS


@dataclass(eq=False)
class Allocation:
    """One job's sampler slot and share of the cache."""

    slot: int
    num_positions: int  # that the steps queued so far may have filled
    num_pages: int = 0
    next_position: int = 0  # that the first of its steps still to be collected fills


class PageAllocator:
    """The free slots and pages, and the table of each slot's pages.

    Slot 0 and page 0 belong to no one: the rows that pad a batch use them.
    """

    def __init__(self, num_slots: int, num_pages: int) -> None:
        self.table = np.zeros((num_slots + 1, PAGES_PER_SLOT), np.int64)
        self.changed = True
        self.free_slots = list(range(num_slots, 0, -1))
        self.free_pages = list(range(num_pages, 0, -1))

    @staticmethod
    def count(num_positions: int) -> int:
        return min(-(-num_positions // PAGE_TOKENS), PAGES_PER_SLOT)

    def allocate(self, num_positions: int) -> Allocation:
        return Allocation(self.free_slots.pop(), num_positions)

    def grow(self, allocation: Allocation, num_pages: int) -> None:
        for index in range(allocation.num_pages, num_pages):
            self.table[allocation.slot, index] = self.free_pages.pop()
            allocation.num_pages, self.changed = index + 1, True

    def free(self, allocation: Allocation) -> None:
        """A device stream runs in order, so the next holder cannot disturb steps still queued."""
        self.free_pages += self.table[allocation.slot, : allocation.num_pages].tolist()
        self.free_slots.append(allocation.slot)
