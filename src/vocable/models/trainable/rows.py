"""Examples laid end to end in one [rows, channels] tensor, and what must keep them apart."""

import logging
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import sdpa_kernel

from vocable.kernels.packing import upload
from vocable.kernels.plain.attention import BACKENDS
from vocable.models.constants import FRAMES_PER_TOKEN

_ALIGNMENT = 16  # of a mask's rows, without which attention on a GPU copies it at every call
_LONGEST = sorted(start << doublings for start in (64, 96) for doublings in range(16))


class Size(NamedTuple):
    """What a batch has room for. No tensor's shape depends on anything else."""

    num_examples: int
    longest: int
    num_rows: int

    @classmethod
    def exact(cls, lengths: Sequence[int]) -> "Size":
        return cls(len(lengths), max(lengths), sum(lengths))

    @classmethod
    def padded(cls, lengths: Sequence[int], num_rows: int) -> "Size":
        """One of a few, for examples of like length. Attention has half as many rows again."""
        longest = next(length for length in _LONGEST if length >= max(lengths))
        return cls(max(len(lengths), -(-3 * num_rows // (2 * longest))), longest, num_rows)


class Packed(NamedTuple):
    """A batch on its device. The first tensor is the number of its targets."""

    size: Size
    tensors: list[Tensor]


def filled(values: np.ndarray, count: int, device: torch.device, fill: int = 0) -> Tensor:
    """On the device, with `count` rows."""
    rest = np.full((count - len(values), *values.shape[1:]), fill, values.dtype)
    return upload(np.concatenate([values, rest]), device)


class Rows:
    """The layout of a batch. Position i sees j if j // chunk <= i // chunk, or else if j <= i.

    PyTorch's attention pads, to take all examples in one call, and a batch's are of like length.
    Any spare rows come last, and stand in for some of that padding. No example's row reads them.
    """

    def __init__(self, size: Size, lengths: Tensor, chunk: Tensor | None = None) -> None:
        self._size, self._lengths, self._chunk, self._device = size, lengths, chunk, lengths.device
        self.longest = -(-size.longest // _ALIGNMENT) * _ALIGNMENT
        is_padding = torch.arange(self.longest, device=self._device) >= lengths[:, None]
        self._slots = is_padding.flatten().byte().argsort(stable=True)[: size.num_rows]
        self.owners, self.positions = self._slots // self.longest, self._slots % self.longest
        self._following = lengths[self.owners] - self.positions - 1
        self.is_real = self._following >= 0
        self._taps: dict[tuple[int, int], Tensor] = {}
        self._masks: dict[torch.dtype, Tensor] = {}

    @cached_property
    def frames(self) -> "Rows":
        """The same examples at the mel's rate, if these rows are tokens."""
        assert self._chunk is not None
        (count, longest, num_rows), rate = self._size, FRAMES_PER_TOKEN
        size = Size(count, rate * longest, rate * num_rows)
        return Rows(size, rate * self._lengths, rate * self._chunk)

    def spread(self, values: Tensor) -> Tensor:
        """Each example's for each of its rows. A product sums their gradients in float32."""
        return self._one_hot @ values

    @cached_property
    def _one_hot(self) -> Tensor:
        return (self.owners[:, None] == torch.arange(len(self._lengths), device=self._device)) * 1.0

    def taps(self, x: Tensor, left: int, right: int = 0) -> Tensor:
        """A convolution's input: each channel in those rows around, and 0 outside the example."""
        if (left, right) not in self._taps:
            shifts = torch.arange(-left, right + 1, device=self._device)
            is_inside = (-shifts <= self.positions[:, None]) & (shifts <= self._following[:, None])
            self._taps[left, right] = is_inside[:, None]
        windows = F.pad(x, (0, 0, left, right)).unfold(0, left + right + 1, 1)
        return (windows * self._taps[left, right]).flatten(1)

    def self_attend(self, qkv: Tensor, num_heads: int) -> Tensor:
        """Of [rows, heads of queries then keys then values, size]."""
        if kernel := _kernel(qkv.device, qkv.dtype, qkv.shape[1:], num_heads):
            return kernel(qkv, self.spans, num_heads)
        num_keys = (qkv.shape[1] - num_heads) // 2
        q, k, v = self.heads(qkv, qkv.shape[2]).split([num_heads, num_keys, num_keys], 1)
        return self.attend(q, k, v)

    @cached_property
    def spans(self) -> Tensor:
        """As `kernels.fused.training` takes them. A spare row sees only itself."""
        at = torch.arange(self._size.num_rows, device=self._device)
        chunk, before = 1 if self._chunk is None else self._chunk, self.positions * self.is_real
        end, chunk_start = at + 1 + self._following.clamp(min=0), at - before % chunk
        columns = at - before, end.minimum(chunk_start + chunk), chunk_start, end
        return torch.stack(columns, 1).int()

    def heads(self, x: Tensor, size: int) -> Tensor:
        """Padded, as [examples, heads, positions, size]."""
        padded = x.new_zeros(len(self._lengths) * self.longest, *x.shape[1:])
        padded.index_copy_(0, self._slots, x)
        return padded.view(len(self._lengths), self.longest, -1, size).transpose(1, 2)

    def attend(
        self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None, dropout: float = 0
    ) -> Tensor:
        """From `heads` to rows again. `bias` is added to the scores."""
        if (group := q.shape[1] // k.shape[1]) > 1:  # only flash attention can share them itself
            k, v = (one.repeat_interleave(group, 1) for one in (k, v))
        mask: Tensor | None = None
        if self._chunk is not None:
            mask = self._mask(v.dtype) if bias is None else bias + self._mask(v.dtype)
        with sdpa_kernel(BACKENDS):
            y = F.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal=mask is None)
        return y.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, self._slots)

    def _mask(self, dtype: torch.dtype) -> Tensor:
        assert self._chunk is not None
        if dtype not in self._masks:
            at = torch.arange(self.longest, device=self._device)
            chunks = at // self._chunk
            # An empty example sees one row, since a softmax of nothing may not be finite.
            is_beyond = at >= self._lengths.clamp(min=1).view(-1, 1, 1, 1)
            hidden = is_beyond | (chunks > chunks[:, None])
            zeros = torch.zeros_like(hidden, dtype=dtype)
            self._masks[dtype] = zeros.masked_fill_(hidden, -torch.inf)
        return self._masks[dtype]


@cache
def _kernel(
    device: torch.device, dtype: torch.dtype, row: torch.Size, num_heads: int
) -> Callable[[Tensor, Tensor, int], Tensor] | None:
    """Attention without padding, if it runs here in both directions."""
    if device.type != "cuda" or dtype == torch.float32 or row[1] not in (16, 32, 64, 128):
        return None
    if torch.cuda.get_device_capability(device) < (8, 0):
        return None
    try:
        from vocable.kernels.fused.training import SpanAttention

        qkv = torch.zeros(1, *row, device=device, dtype=dtype, requires_grad=True)
        spans = torch.tensor([[0, 1, 0, 1]], device=device).int()
        with torch.enable_grad():
            SpanAttention.apply(qkv, spans, num_heads).sum().backward()
    except Exception as error:  # no Triton, no C compiler, too little shared memory, ...
        logging.getLogger("vocable").warning(
            "Triton does not run here, so tuning will be slower: %s", str(error).partition("\n")[0]
        )
        return None
    return SpanAttention.apply
