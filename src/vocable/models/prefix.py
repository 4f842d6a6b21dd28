"""The estimator's state for a run of whole chunks: its layout, and a smaller form of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from vocable.kernels.dense import Dense
from vocable.kernels.packing import Memory
from vocable.models.layers import Placement

Shapes = tuple[tuple[int, ...], tuple[int, ...]]  # of a `Memory`'s tensors


@dataclass(frozen=True, eq=False)
class Prefix:
    """The estimator's state after whole chunks: a voice's, or those that follow in a stream."""

    guided: Memory
    unguided: Memory
    block: Tensor  # the bytes that both lie in
    source: "Prefix | None" = None  # compact; this then holds one step at a time: see `expand`

    @property
    def branches(self) -> tuple[Memory, Memory]:
        return self.guided, self.unguided

    @property
    def num_frames(self) -> int:
        return self.guided.num_frames


def join(parts: Sequence[Prefix], out: Prefix) -> Prefix:
    for whole, *pieces in zip(out.branches, *(part.branches for part in parts), strict=True):
        torch.cat([piece.keys_values for piece in pieces], 2, out=whole.keys_values)
        whole.tails.copy_(pieces[-1].tails)
    return out


class PrefixLayout:
    """The maker of an estimator's prefixes, in their full and compact forms.

    A layer's keys and values are an affine image of its normed input. Where that is narrower, their
    coordinates in a basis of the image hold as much, to within rounding.
    """

    def __init__(
        self, shapes: Callable[[int], Shapes], sources: Sequence[Dense], placement: Placement
    ) -> None:
        """`sources` has each layer's product for queries, keys and values, if it may compress."""
        self._shapes, self._sources, self._placement = shapes, sources, placement
        self.is_compressible = bool(sources) and sources[0].weight.shape[2] < shapes(0)[0][3]

    def num_bytes(self, num_frames: int, compact: bool = False) -> int:
        return (
            2 * sum(map(math.prod, self._of(num_frames, compact))) * self._placement.dtype.itemsize
        )

    def new(self, num_frames: int, block: Tensor | None = None, compact: bool = False) -> Prefix:
        """One that is yet to be filled, in a block of at least `num_bytes`."""
        size, shapes = self.num_bytes(num_frames, compact), self._of(num_frames, compact)
        if block is None:
            block = torch.empty(size, dtype=torch.uint8, device=self._placement.device)
        parts = block[:size].view(self._placement.dtype).split([2 * math.prod(s) for s in shapes])
        keys_values, tails = (p.view(2, *s).unbind() for p, s in zip(parts, shapes, strict=True))
        return Prefix(Memory(keys_values[0], tails[0]), Memory(keys_values[1], tails[1]), block)

    def compress(self, full: Prefix, out: Prefix) -> None:
        for source, target in zip(full.branches, out.branches, strict=True):
            # One product for all steps would first copy the basis for each.
            for step, result in zip(source.keys_values, target.keys_values, strict=True):
                torch.bmm(step, self._bases[0], out=result)
            target.tails.copy_(source.tails)

    def step_bytes(self, num_frames: int) -> int:
        return 2 * math.prod(self._shapes(num_frames)[0][1:]) * self._placement.dtype.itemsize

    def unfolded(self, compact: Prefix, block: Tensor) -> Prefix:
        """A compact prefix for the flow to read, whose steps all share a block of `step_bytes`."""
        shape = self._shapes(compact.num_frames)[0]
        values = block[: self.step_bytes(compact.num_frames)].view(self._placement.dtype)
        first, second = values.view(2, 1, *shape[1:]).expand(2, *shape)
        guided, unguided = (
            Memory(first, compact.guided.tails),
            Memory(second, compact.unguided.tails),
        )
        return Prefix(guided, unguided, block, compact)

    def expand(self, prefix: Prefix, step: int) -> None:
        """Put that step in an `unfolded` prefix."""
        assert prefix.source
        for source, target in zip(prefix.source.branches, prefix.branches, strict=True):
            torch.bmm(source.keys_values[step], self._bases[1], out=target.keys_values[step])

    def _of(self, num_frames: int, compact: bool) -> Shapes:
        keys_values, tails = self._shapes(num_frames)
        if compact and self.is_compressible:
            keys_values = *keys_values[:3], self._sources[0].weight.shape[2]
        return keys_values, tails

    @cached_property
    def _bases(self) -> tuple[Tensor, Tensor]:
        """[layers, full width, compact width] to compress, and the reverse to expand."""
        width = self._shapes(0)[0][3]
        image = torch.stack([source.weight[-width:, 0] for source in self._sources]).double()
        # A normed input has no mean. So one centred column is redundant, and the bias replaces it.
        image -= image.mean(2, keepdim=True)
        image[:, :, 0] = torch.stack([source.bias[-width:] for source in self._sources])
        # With rows of one length, a small channel is rounded as finely as a large one.
        lengths = image.norm(dim=2, keepdim=True)
        lengths = lengths.maximum(1e-3 * lengths.mean(1, keepdim=True)).clamp(min=1e-4)
        image /= lengths
        # Cholesky QR takes milliseconds, where Householder's would delay the start.
        gram = (image.mT @ image).cpu() + 1e-10 * (identity := torch.eye(image.shape[2]).double())
        inverse = torch.linalg.solve_triangular(torch.linalg.cholesky(gram), identity, upper=False)
        basis, dtype = image @ inverse.mT.to(image.device), self._placement.dtype
        return (basis / lengths).to(dtype), (basis * lengths).to(dtype).mT
