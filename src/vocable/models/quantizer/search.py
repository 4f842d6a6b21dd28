"""Finding frames' entries from products of the centres, which takes the width out of the search."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vocable.kernels import Ops, plain
from vocable.kernels.dense import Dense
from vocable.models.quantizer.weights import Weights

_LONGEST_CENTRE = 64.0  # puts the products of centres high in float16's range
_FLOAT16_MAX = torch.finfo(torch.float16).max
_FUSED_BLOCK_COSTS = 1 << 26  # 32,768 frames of 8 bytes, in about 1 GB
_CPU_BLOCK_COSTS, _PLAIN_BLOCK_COSTS = 1 << 18, 1 << 23
_MIN_ENTRIES = 2048  # smaller quantizers get no larger blocks than this many entries would


class Search:
    """The squared error of a choice is a constant, a cost for each entry, and one for each pair."""

    def __init__(self, weights: Weights, ops: Ops) -> None:
        centres, weight, bias = weights
        self._ops, self._shape = ops, bias.shape
        self._dtype = torch.float32 if ops is plain else torch.float16
        costs = _CPU_BLOCK_COSTS if bias.is_cpu else _PLAIN_BLOCK_COSTS
        costs = costs if ops is plain else _FUSED_BLOCK_COSTS
        self._block_frames = costs // max(bias.numel(), _MIN_ENTRIES)

        # Shifts and scales change no choice, and keep 16-bit numbers precise.
        means = centres.mean(1, keepdim=True)
        self._mean, centres = means.sum((0, 1)), (centres - means).flatten(0, 1)
        self._scale = _LONGEST_CENTRE / _longest(centres)
        centres = centres * self._scale
        weight = weight - weight.mean(1, keepdim=True)
        bias, weight = (bias + weight @ self._mean).flatten(), weight.flatten(0, 1)
        gain = _LONGEST_CENTRE / _longest(weight)
        self._layer = Dense.build(
            torch.cat([weight * gain, -2 * centres]),
            torch.cat([bias * gain * self._scale, centres.square().sum(1)]),
            bias.device,
            self._dtype,
        )
        pairs = (centres @ centres.T).mul_(2)
        pairs.view(*self._shape, *self._shape).diagonal(dim1=0, dim2=2).zero_()
        self._pairs = pairs.to(self._dtype)

    def __call__(self, x: Tensor, passes: int) -> Tensor:
        """The entries, uint8 [frames, codebooks], of x [frames, dim]."""
        found = x.new_empty(len(x), self._shape[0], dtype=torch.uint8)
        with torch.cuda.device(x.device if x.is_cuda else -1):
            for first in range(0, len(x), self._block_frames):
                block = slice(first, first + self._block_frames)
                found[block] = self._block(x[block], passes)
        return found

    def _block(self, x: Tensor, passes: int) -> Tensor:
        num_frames = len(x)
        x = (x - self._mean).mul_(self._scale)
        if self._ops is plain:  # a library's product rounds differently for other row counts
            x = F.pad(x, (0, 0, 0, self._block_frames - num_frames))
        else:
            x = x.clamp_(-_FLOAT16_MAX, _FLOAT16_MAX)
        products = self._ops.linear(x.to(self._dtype).contiguous(), self._layer, wide=True)
        logits, costs = products[:num_frames].unflatten(1, (2, *self._shape)).unbind(1)
        return self._ops.refine(logits.argmax(2), costs, self._pairs, passes)


def _longest(rows: Tensor) -> Tensor:
    length = rows.norm(dim=1).max()
    return torch.where(length > 0, length, 1.0)
