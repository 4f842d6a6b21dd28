"""The flow's loss: how far its velocity is from the straight way from noise to a real mel."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from vocable.kernels.packing import FULL, upload
from vocable.models.checkpoint.weights import FlowWeights
from vocable.models.constants import FRAMES_PER_TOKEN
from vocable.models.trainable.rows import Packed, Rows, Size, filled
from vocable.models.trainable.weights import Weights, linear

DROPOUT = 0.1
_SIGMA = 1e-6

# A family's two networks. Each is given the whole flow's weights, and the rate of dropout last.
Means = Callable[[Weights, Tensor, Rows, float], Tensor]  # of embedded tokens, for each frame
# Of frames [noisy mel, mean, speaker, known mel], each example's time, and the number of heads.
Velocity = Callable[[Weights, Sequence[Tensor], Tensor, Rows, int, float], Tensor]


class FlowExample(NamedTuple):
    """An utterance, and what was drawn for it."""

    tokens: np.ndarray
    mel: np.ndarray  # [frames, bins], as is the noise
    speaker: np.ndarray
    noise: np.ndarray
    time: float
    num_known: int  # of its first frames, which are given as a prompt
    is_dropped: bool  # whether it sees only the noisy mel, as the unguided branch does


class FlowBatch(NamedTuple):
    """Examples, and the choice of mask that they share."""

    examples: Sequence[FlowExample]
    is_chunked: bool


def mixed(x: Tensor, layer: Weights, tokens: Rows) -> Tensor:
    """Each token's row, plus what the look-ahead layer makes of its neighbours'."""
    ahead = linear(tokens.taps(x, 0, layer.conv1.weight.shape[2] - 1), layer.conv1)
    return x + causal_conv(F.leaky_relu(ahead, 0.01), layer.conv2, tokens)


def causal_conv(x: Tensor, layer: Weights, rows: Rows) -> Tensor:
    return linear(rows.taps(x, layer.weight.shape[2] - 1), layer)


class TrainableFlow(nn.Module):
    """A family's encoder and estimator."""

    def __init__(self, flow: FlowWeights, means: Means, velocity: Velocity) -> None:
        super().__init__()
        self._flow, self._means, self._velocity = flow, means, velocity
        self.weights = Weights(flow.tensors)
        for name, weight in self.weights.named_parameters():
            weight.requires_grad_(not name.endswith("inv_freq"))

    def forward(self, batch: FlowBatch) -> Tensor:
        return self.losses(self.pack(batch))

    def pack(self, batch: FlowBatch, fit: Callable[[Sequence[int]], Size] = Size.exact) -> Packed:
        device = self.weights.input_embedding.weight.device
        all_ids, mels, vectors, noises, *drawn = zip(*batch.examples, strict=True)
        size = fit(lengths := [len(one) for one in all_ids])
        chunk = self._flow.chunk_tokens if batch.is_chunked else FULL
        numbers = FRAMES_PER_TOKEN * sum(lengths), chunk
        own = np.array(lengths), np.stack(vectors), np.array(drawn, np.float32).T
        num_frames = FRAMES_PER_TOKEN * size.num_rows
        tensors = [
            *(upload(np.array(one), device) for one in numbers),
            *(filled(one, size.num_examples, device) for one in own),
            filled(np.concatenate(all_ids), size.num_rows, device),
            *(filled(np.concatenate(one), num_frames, device) for one in (mels, noises)),
        ]
        return Packed(size, tensors)

    def losses(self, packed: Packed) -> Tensor:
        """At each frame, and 0 in spare rows."""
        found, wanted = self.velocities(packed)
        return (found.float() - wanted).square().mean(1)

    def velocities(self, packed: Packed) -> tuple[Tensor, Tensor]:
        """The estimator's, and the right ones."""
        flow, dropout = self.weights, DROPOUT * self.training
        _, chunk, lengths, vectors, draws, ids, mel, noise = packed.tensors
        tokens = Rows(packed.size, lengths, chunk)
        frames, speakers = tokens.frames, F.normalize(vectors)
        time, num_known, dropped = draws[frames.owners].chunk(3, 1)
        conditions = (
            self._means(
                flow, F.embedding(ids.long(), flow.input_embedding.weight), tokens, dropout
            ),
            frames.spread(linear(speakers, flow.spk_embed_affine_layer)),
            mel * (frames.positions[:, None] < num_known),
        )
        noisy = (1 - (1 - _SIGMA) * time) * noise + time * mel
        inputs = [noisy, *(condition * (1 - dropped) for condition in conditions)]
        found = self._velocity(flow, inputs, draws[:, 0], frames, self._flow.num_heads, dropout)
        return found * frames.is_real[:, None], mel - (1 - _SIGMA) * noise
