"""Grouping items of different lengths into padded batches of bounded size."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_batches(
    run: Callable[[list[Item]], Sequence[Result]],
    items: Sequence[Item],
    size: Callable[[Item], int],
    limit: int,
) -> list[Result]:
    """Apply `run` to groups of items of like size, and return the results in the items' order.

    A group padded to its largest item holds at most `limit`, unless one item alone is larger.
    """
    sizes = [size(item) for item in items]
    order = sorted(range(len(items)), key=sizes.__getitem__, reverse=True)
    results: dict[int, Result] = {}
    while (start := len(results)) < len(order):
        group = order[start : start + max(1, limit // max(1, sizes[order[start]]))]
        results.update(zip(group, run([items[index] for index in group]), strict=True))
    return [results[index] for index in range(len(items))]


def lengths_of(items: Sequence[Tensor]) -> Tensor:
    """The items' lengths as [batch, 1] on their device, without waiting for a GPU."""
    device = items[0].device
    lengths = torch.tensor([[item.shape[0]] for item in items])
    return lengths.to(device, non_blocking=device.type == "cuda")
