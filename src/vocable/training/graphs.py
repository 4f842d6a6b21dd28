"""CUDA graphs of a batch's forward and backward pass, whose launches would outlast its work."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vocable.models.trainable.rows import Packed, Size

_ROWS_APART = 128


class _Graph(NamedTuple):
    """A captured graph, with its static input and output."""

    graph: torch.cuda.CUDAGraph
    packed: Packed
    loss: Tensor


class Graphs:
    """A graph of `learn` for each size, which must add to gradients that stay where they are.

    All have as many rows as the largest batch so far, so that they can use the same memory.
    """

    def __init__(self, learn: Callable[[Packed], Tensor]) -> None:
        self._learn, self._stream = learn, torch.cuda.Stream()
        self._graphs: dict[Size, _Graph] = {}
        self._num_rows, self._is_warm = 0, False

    def fit(self, lengths: Sequence[int]) -> Size:
        if sum(lengths) > self._num_rows:
            self._num_rows = -(-sum(lengths) // _ROWS_APART) * _ROWS_APART
            self._graphs.clear()
        return Size.padded(lengths, self._num_rows)

    def __call__(self, packed: Packed) -> Tensor:
        if not self._is_warm:  # libraries start, which they cannot do in a capture
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                loss, self._is_warm = self._learn(packed), True
            self._stream.synchronize()
            return loss
        if packed.size not in self._graphs:
            pool = next((one.graph.pool() for one in self._graphs.values()), None)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool, self._stream, "thread_local"):
                loss = self._learn(packed)
            self._graphs[packed.size] = _Graph(graph, packed, loss)
        graph, static, loss = self._graphs[packed.size]
        for kept, given in zip(static.tensors, packed.tensors, strict=True):
            kept.copy_(given)
        graph.replay()
        return loss.clone()
