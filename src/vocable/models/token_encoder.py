"""The flow's encoder: speech tokens to the mean that guides each mel frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.kernels.packing import FULL, Member, Packing, count_blocks, upload
from vocable.models.constants import FRAMES_PER_TOKEN, LOOKAHEAD_TOKENS
from vocable.models.layers import Scope
from vocable.models.runner import Runner

_BUCKETS = (128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4224, 6336, 8448, 12672, 16896)

GAP, LOOKED_AT, REAL = range(3)  # what a row holds


class Tokens(NamedTuple):
    """The speech tokens of one utterance, and its choice of attention mask."""

    ids: np.ndarray
    lookahead_tokens: int  # of the last ids, which are only looked at and yield no frames
    chunked: bool


class TokenEncoder:
    """A table of tokens and two convolutions, of which the first looks ahead.

    A family with more layers extends `_forward`.
    """

    gap = LOOKAHEAD_TOKENS  # rows after each sequence; no convolution reaches further

    def __init__(self, flow: Scope, chunk_tokens: int, name: str = "pre_lookahead_layer") -> None:
        self.ops, self.device = flow.placement.ops, flow.placement.device
        self.chunk_tokens = chunk_tokens
        self.table = flow["input_embedding.weight"].to(flow.placement.dtype)
        self.look_ahead = flow.dense(f"{name}.conv1")
        self.look_back = flow.conv(f"{name}.conv2", causal=True)

    def __call__(
        self, batch: Sequence[Tokens], run: Runner, max_rows: int = _BUCKETS[-1]
    ) -> tuple[Tensor, list[int]]:
        """Packed means [frames, mel bins], and the row at which each sequence starts."""
        if (half := len(batch) // 2) and sum(len(one.ids) + self.gap for one in batch) > max_rows:
            means, starts = self(batch[:half], run, max_rows)
            means = means.clone()  # the next call may overwrite it
            more, later = self(batch[half:], run, max_rows)
            return torch.cat([means, more]), starts + [len(means) + start for start in later]
        members, frames, end = [], [], 0
        for ids, lookahead_tokens, chunked in batch:
            member = Member(
                end, len(ids) - lookahead_tokens, self.chunk_tokens if chunked else FULL
            )
            members.append(member)
            start, length, chunk = (FRAMES_PER_TOKEN * n for n in member[:3])
            frames.append(Member(start, length, min(chunk, FULL)))
            end += member.length + self.gap
        size = run.fit(_BUCKETS, end, sum(count_blocks(m.length) for m in members))
        rows = np.zeros((2, size.rows), np.int64)  # ids and roles
        for member, (ids, _, _) in zip(members, batch, strict=True):
            rows[0, member.start : member.start + len(ids)] = ids
            rows[1, member.start : member.start + len(ids)] = LOOKED_AT
            rows[1, member.start : member.start + member.length] = REAL
        means = run(
            self._forward,
            upload(rows, self.device),
            Packing.build(members, size.blocks, self.device),
            Packing.build(frames, FRAMES_PER_TOKEN * size.blocks, self.device),
        )
        return means, [member.start for member in frames]

    def _forward(self, rows: Tensor, tokens: Packing, frames: Packing) -> Tensor:
        return to_frames(self._mix(self.table[rows[0]], rows[1]))

    def _mix(self, x: Tensor, roles: Tensor) -> Tensor:
        """Each token's row, plus what the convolutions make of its neighbours'."""
        x = x.masked_fill_((roles == GAP)[:, None], 0)
        ahead = F.leaky_relu(self.ops.linear(x, self.look_ahead), 0.01)
        ahead.masked_fill_((roles != REAL)[:, None], 0)
        return self.ops.linear(ahead, self.look_back, residual=x)


def to_frames(x: Tensor) -> Tensor:
    return x[:, None].expand(-1, FRAMES_PER_TOKEN, -1).flatten(0, 1)
