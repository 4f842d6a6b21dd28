"""The language model's training sequences, and its loss on them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from vocable.kernels.packing import upload
from vocable.models.checkpoint.shapes import TEXT_HEAD, TEXT_TABLE
from vocable.models.checkpoint.weights import LmWeights
from vocable.models.lm import rotary_table
from vocable.models.trainable.rows import Packed, Rows, Size, filled
from vocable.models.trainable.weights import Weights, linear, narrowed

NO_TARGET = -1
_GROUP_TEXT, _GROUP_SPEECH = 5, 15  # tokens that alternate when text and speech are interleaved


class LmExample(NamedTuple):
    """Input ids, and the class that should follow each."""

    ids: np.ndarray
    targets: np.ndarray


class TrainableLm(nn.Module):
    """The Qwen2 backbone with its tables and speech head."""

    def __init__(self, lm: LmWeights, fill_class: int, thaw_text: bool) -> None:
        super().__init__()
        self._lm, self._fill_class = lm, fill_class
        tensors = {name: tensor for name, tensor in lm.stored.items() if name != TEXT_HEAD}
        self.weights = Weights(tensors)
        self.weights.get_parameter(TEXT_TABLE).requires_grad_(thaw_text)
        self._tables = [name for one in lm.embedding for name, t in tensors.items() if t is one]
        self._head_size = lm.head_weight.shape[1] // lm.num_heads
        self.rotary = nn.Buffer(rotary_table(self._head_size, lm.rope_theta), persistent=False)

    def example(
        self, prefix: Sequence[int], text: Sequence[int], speech: Sequence[int], interleave: bool
    ) -> LmExample:
        """Interleaving teaches it to speak while text arrives, where there is speech enough."""
        form, offset = self._lm.prompt_form, self._lm.speech_offset
        ids: list = [*form.before, *prefix]
        targets = [NO_TARGET] * len(ids)
        is_enough = len(speech) * _GROUP_TEXT > len(text) * _GROUP_SPEECH
        for _ in range(len(text) // _GROUP_TEXT if interleave and is_enough else 0):
            ids += [*text[:_GROUP_TEXT], *(token + offset for token in speech[:_GROUP_SPEECH])]
            targets += [*[NO_TARGET] * (_GROUP_TEXT - 1), *speech[:_GROUP_SPEECH], self._fill_class]
            text, speech = text[_GROUP_TEXT:], speech[_GROUP_SPEECH:]
        ids += [*text, *form.after, *(token + offset for token in speech)]
        targets += [*[NO_TARGET] * len(text), *speech, self._lm.end_class]
        return LmExample(np.array(ids), np.array(targets))

    def forward(self, batch: Sequence[LmExample]) -> Tensor:
        return self.losses(self.pack(batch))

    def pack(
        self, batch: Sequence[LmExample], fit: Callable[[Sequence[int]], Size] | None = None
    ) -> Packed:
        device, lengths = self.rotary.device, [len(one.ids) for one in batch]
        ids, targets = map(np.concatenate, zip(*batch, strict=True))
        size, places = (fit or Size.exact)(lengths), np.flatnonzero(targets != NO_TARGET)
        num_places = size.num_rows if fit else len(places)
        tensors = [
            upload(np.array(len(places)), device),
            filled(np.array(lengths), size.num_examples, device),
            filled(ids, size.num_rows, device),
            filled(places, num_places, device),
            filled(targets[places], num_places, device, NO_TARGET),
        ]
        return Packed(size, tensors)

    def losses(self, packed: Packed) -> Tensor:
        """At each target, and 0 in spare rows."""
        logits, targets = self.logits(packed)
        return F.cross_entropy(logits.float(), targets, ignore_index=NO_TARGET, reduction="none")

    def logits(self, packed: Packed) -> tuple[Tensor, Tensor]:
        """Where there is a target, and those targets."""
        backbone, size = self.weights.llm.model.model, self._head_size
        _, lengths, ids, places, targets = packed.tensors
        rows = Rows(packed.size, lengths)
        x, (cos, sin) = self._embed(ids), self.rotary[rows.positions * rows.is_real].chunk(2, 1)
        cos, sin = torch.cat([cos, cos], 1)[:, None], torch.cat([-sin, sin], 1)[:, None]
        for layer in backbone.layers:
            y, own, mlp = self._norm(x, layer.input_layernorm), layer.self_attn, layer.mlp
            parts = own.q_proj, own.k_proj, own.v_proj
            weight, bias = (
                torch.cat([getattr(one, n) for one in parts]) for n in ("weight", "bias")
            )
            counts = [len(one.bias) // size for one in parts]
            y = F.linear(y, weight, bias).unflatten(1, (-1, size))
            y, v = y.split([counts[0] + counts[1], counts[2]], 1)
            y = torch.addcmul(y * cos, y.roll(size // 2, 2), sin).to(y.dtype)
            x = x + linear(rows.self_attend(torch.cat([y, v], 1), counts[0]), own.o_proj)
            y = self._norm(x, layer.post_attention_layernorm)
            # Making the gated units again costs little, and keeping them a gigabyte.
            given = linear(y, mlp.gate_proj), linear(y, mlp.up_proj), mlp.down_proj
            x = x + checkpoint(_gated, *given, use_reentrant=False, preserve_rng_state=False)
        x = self._norm(x.index_select(0, places), backbone.norm)
        return linear(x, self.weights.llm_decoder), targets

    def _embed(self, ids: Tensor) -> Tensor:
        """The tables stay apart, so that a frozen one costs no copy and no gradient."""
        parts = []
        for table in map(self.weights.get_parameter, self._tables):
            inside = ids.clamp(0, len(table) - 1)
            parts.append(F.embedding(inside, table) * (inside == ids)[:, None])
            ids = ids - len(table)
        return sum(parts[1:], parts[0])

    def _norm(self, x: Tensor, layer: Weights) -> Tensor:
        return narrowed(F.rms_norm(x, x.shape[1:], layer.weight, self._lm.norm_eps))


def _gated(gate: Tensor, up: Tensor, down: Weights) -> Tensor:
    return linear(F.silu(gate) * up, down)
