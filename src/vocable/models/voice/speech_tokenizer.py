"""The speech tokenizer (S3, version 2): a 128-bin log-mel at 100 Hz to tokens at 25 Hz.

Activations are channels-last. Convolutions are matrix products, because cuDNN would plan again
for each new length and round its operands to TF32.
"""

import math
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vocable import kernels
from vocable.kernels.plain.exact import real_positions
from vocable.models.voice.batching import in_batches, lengths_of
from vocable.models.voice.windows import TOKENIZER_STRIDE, WINDOW_FRAMES, in_windows

MEL_BINS = 128
HEAD_WIDTH = 64
MEMORY_TAPS = 31
NUM_DIGITS = 8  # a token is a number of eight ternary digits
DIGIT_BOUNDARY = math.atanh(0.5 / 0.999)  # where round(0.999 tanh z) changes

_BATCH_FRAMES = 16_500  # about 13 kB of activations for each at full size


class SpeechTokenizer:
    """The speech tokenizer in torch.

    Float32 and batched; an item in a batch equals itself alone.

    `weights` are laid out as in torch, on the device to run on. `epsilons` holds the layer norms'
    by name, where they are not 1e-5.
    """

    def __init__(
        self, weights: Mapping[str, Tensor], epsilons: Mapping[str, float] | None = None
    ) -> None:
        self._project = _layer(weights, "quantizer._codebook.project_down")
        self.device = self._project[0].device
        self._ops = ops = kernels.for_float32(self.device)
        self._stem = [
            (weight.transpose(1, 2).flatten(1), bias)
            for weight, bias in (_layer(weights, f"encoder.conv{i}") for i in (1, 2))
        ]
        num_blocks = sum(name.endswith("attn_ln.weight") for name in weights)
        self._blocks = [
            _Block(weights, epsilons or {}, f"encoder.blocks.{i}", ops) for i in range(num_blocks)
        ]
        self._rotary = _rotary_table().to(self.device)
        self._place_values = (3 ** torch.arange(NUM_DIGITS)).to(self.device)
        ops.compile_ahead(lambda: self.latents([self._rotary.new_zeros(8, MEL_BINS)]))

    @torch.inference_mode()
    def latents(self, mels: Sequence[Tensor]) -> list[Tensor]:
        """[T, 128] -> [ceil(T / 4), 8] for each mel: the values that `tokens` rounds."""
        return in_windows(lambda part: in_batches(self._forward, part, len, _BATCH_FRAMES), mels)

    @torch.inference_mode()
    def tokens(self, mels: Sequence[Tensor]) -> list[Tensor]:
        """[T, 128] -> int32 [ceil(T / 4)] for each mel."""
        if not mels:
            return []
        latents = self.latents(mels)
        tokens = (digits(torch.cat(latents)) * self._place_values).sum(1, dtype=torch.int32)
        return list(tokens.split([len(latent) for latent in latents]))

    def _forward(self, mels: list[Tensor]) -> list[Tensor]:
        x, lengths = pad_sequence(mels, batch_first=True), lengths_of(mels)
        for weight, bias in self._stem:
            taps = F.pad(x, (0, 0, 1, 1)).unfold(1, 3, 2).transpose(2, 3)  # [batch, T / 2, 3, in]
            x = F.gelu(self._ops.exact_linear(taps.flatten(2).contiguous(), weight, bias))
            lengths = (lengths + 1) // 2
            x.masked_fill_(~real_positions(lengths, x.shape[1])[:, :, None], 0.0)
        del taps
        for block in self._blocks:
            block.add_attention(x, lengths, self._rotary)
            block.add_feed_forward(x)
        latents = F.linear(x, *self._project)
        return [latents[i, : math.ceil(len(mel) / TOKENIZER_STRIDE)] for i, mel in enumerate(mels)]


def digits(latents: Tensor) -> Tensor:
    """round(0.999 tanh z) + 1, by comparisons so that even NaN gives a valid digit."""
    return (latents >= -DIGIT_BOUNDARY).int() + (latents > DIGIT_BOUNDARY)


class _Block:
    """A transformer layer whose attention has a convolution of its values added."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        epsilons: Mapping[str, float],
        name: str,
        ops: kernels.Ops,
    ) -> None:
        self._linear, self._attend = ops.exact_linear, ops.exact_attention
        self.attention_norm, self.mlp_norm = (
            (*_layer(weights, norm), epsilons.get(norm, 1e-5))
            for norm in (f"{name}.attn_ln", f"{name}.mlp_ln")
        )
        query, query_bias = _layer(weights, f"{name}.attn.query")
        value, value_bias = _layer(weights, f"{name}.attn.value")
        self.qkv = (
            torch.cat([query, weights[f"{name}.attn.key.weight"], value]),
            torch.cat([query_bias, torch.zeros_like(query_bias), value_bias]),
        )
        taps = weights[f"{name}.attn.fsmn_block.weight"][:, 0].T
        self.memory_taps = taps.clone(memory_format=torch.contiguous_format)
        self.memory_taps[MEMORY_TAPS // 2] += 1.0  # the values themselves are added too
        self.out = _layer(weights, f"{name}.attn.out")
        self.expand = _layer(weights, f"{name}.mlp.0")
        self.contract = _layer(weights, f"{name}.mlp.2")

    def add_attention(self, x: Tensor, lengths: Tensor, rotary: Tensor) -> None:
        """Update x [batch, positions, width] in place."""
        qkv = self._linear(F.layer_norm(x, x.shape[2:], *self.attention_norm), *self.qkv)
        attended = self._attend(x, qkv, lengths, rotary, self.memory_taps)
        x += self._linear(attended, *self.out)

    def add_feed_forward(self, x: Tensor) -> None:
        hidden = F.gelu(self._linear(F.layer_norm(x, x.shape[2:], *self.mlp_norm), *self.expand))
        x += self._linear(hidden, *self.contract)


def _layer(weights: Mapping[str, Tensor], name: str) -> tuple[Tensor, Tensor]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def _rotary_table() -> Tensor:
    """[positions, cosines then signed sines, 64], for one whole window."""
    rates = 1.0 / 10000.0 ** (torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
    angles = torch.arange(WINDOW_FRAMES // TOKENIZER_STRIDE)[:, None] * rates
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([cos, cos, -sin, sin], 1).view(-1, 2, HEAD_WIDTH)
