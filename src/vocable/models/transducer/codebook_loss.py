"""Predicting a teacher's codes from a student's hidden states."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vocable.errors import InputError

PADDING, CODEBOOK_SIZE = -100, 256
CHANCE = math.log(CODEBOOK_SIZE)  # the loss for each code of a student that knows nothing
_SPARE_FRAMES, _SPARE_SHARE = 16, 0.1  # more than subsampling and padding explain
_REDUCTIONS = ("sum", "mean")


class CodebookLoss(nn.Module):
    """The cross-entropy of a teacher's codes, given hidden states `width` wide.

    `frames_per_step` frames of codes, of `num_bytes` each, belong to one hidden state: 2 for codes
    at 50 Hz and a student at 25. If `joint`, each byte's prediction also sees the bytes before it.
    Parameters have the names of multi_quantization's `JointCodebookLoss`, less the unused ones.
    """

    def __init__(
        self,
        width: int,
        num_bytes: int = 8,
        *,
        frames_per_step: int = 2,
        joint: bool = False,
        joint_width: int = 512,
        reduction: str = "sum",
    ) -> None:
        super().__init__()
        if not all(
            type(n) is int and n > 0 for n in (width, num_bytes, frames_per_step, joint_width)
        ):
            raise InputError("The widths, bytes and frames a step must be whole numbers from 1.")
        if reduction not in _REDUCTIONS:
            raise InputError(f"reduction must be one of {_REDUCTIONS}, not {reduction!r}.")
        self.width, self.num_bytes, self.frames_per_step = width, num_bytes, frames_per_step
        self.joint, self.reduction, count = joint, reduction, num_bytes * frames_per_step
        self.linear2b_weight = nn.Parameter(_normal(count, CODEBOOK_SIZE, width))
        self.linear2_bias = nn.Parameter(torch.zeros(count, CODEBOOK_SIZE))
        if joint:
            self.linear1 = nn.Linear(width, joint_width)
            self.linear2_weight = nn.Parameter(_normal(count, CODEBOOK_SIZE, joint_width))
            earlier = _normal((count - 1) * CODEBOOK_SIZE, joint_width)
            self.codebook_embedding = nn.Embedding.from_pretrained(earlier, freeze=False)

    def forward(self, hidden: Tensor, codes: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The loss for hidden [batch, steps, width] and integer codes [batch, frames, num_bytes].

        Negative codes are padding. With `lengths` [batch], so are those past a row's own steps.
        """
        targets = self._targets(hidden, codes, lengths).flatten(0, 1)
        hidden = hidden.flatten(0, 1)
        logits = F.linear(hidden, self.linear2b_weight.flatten(0, 1), self.linear2_bias.flatten())
        logits = logits.view(*targets.shape, CODEBOOK_SIZE)
        if self.joint:
            logits = logits + self._from_earlier_bytes(hidden, targets)
        wide = logits.flatten(0, 1).to(torch.promote_types(logits.dtype, torch.float32))
        total = F.cross_entropy(wide, targets.flatten(), ignore_index=PADDING, reduction="sum")
        return total if self.reduction == "sum" else total / (targets >= 0).sum().clamp(min=1)

    def _targets(self, hidden: Tensor, codes: Tensor, lengths: Tensor | None) -> Tensor:
        """Int64 [batch, steps, bytes a step]."""
        if hidden.ndim != 3 or hidden.shape[2] != self.width:
            raise InputError(f"hidden must be [batch, steps, {self.width}], not {[*hidden.shape]}.")
        num_rows, num_steps, _ = hidden.shape
        wanted = num_rows, self.num_bytes
        if codes.is_floating_point() or (*codes.shape[:1], *codes.shape[2:]) != wanted:
            raise InputError(
                f"codes must be integers [{num_rows}, frames, {self.num_bytes}], "
                f"not {codes.dtype} {[*codes.shape]}."
            )
        if lengths is not None and lengths.shape != (num_rows,):
            raise InputError(f"lengths must be [{num_rows}], not {[*lengths.shape]}.")
        spare = codes.shape[1] - num_steps * self.frames_per_step
        if abs(spare) > _SPARE_FRAMES + _SPARE_SHARE * codes.shape[1]:
            raise InputError(
                f"{codes.shape[1]} frames of codes do not fit {num_steps} steps at "
                f"frames_per_step={self.frames_per_step}."
            )
        targets = F.pad(codes.to(hidden.device).long(), (0, 0, 0, -spare), value=PADDING)
        targets = targets.reshape(num_rows, num_steps, len(self.linear2_bias))
        is_real = targets >= 0
        if lengths is not None:
            steps = torch.arange(num_steps, device=hidden.device)
            is_real &= (steps < lengths.to(hidden.device)[:, None])[..., None]
        return targets.where(is_real, PADDING)

    def _from_earlier_bytes(self, hidden: Tensor, targets: Tensor) -> Tensor:
        count, _, joint_width = self.linear2_weight.shape
        firsts = torch.arange(count - 1, device=hidden.device) * CODEBOOK_SIZE
        earlier = self.codebook_embedding(targets[:, :-1].clamp(min=0) + firsts)
        sums = F.pad(earlier.cumsum(1), (0, 0, 1, 0)) * (math.sqrt(joint_width / count) / 2)
        inner = (self.linear1(hidden)[:, None] + sums).relu()
        return torch.einsum("fnh,nkh->fnk", inner, self.linear2_weight)


def _normal(*shape: int) -> Tensor:
    return torch.randn(shape) * shape[-1] ** -0.5
