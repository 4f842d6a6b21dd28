"""What every family's excitation of the vocoder shares. It is always float32."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.kernels import for_float32, plain
from vocable.kernels.dense import Dense
from vocable.models.checkpoint.weights import VocoderWeights
from vocable.models.layers import Scope

TURN = 1 << 32  # phases are summed in fixed point, which is exact however long the speech is


class Source(ABC):
    """A pitch predictor, and a mix of that pitch's harmonics with noise. Lengths are in frames."""

    def __init__(self, scope: Scope, weights: VocoderWeights) -> None:
        scope, self.ops = scope.in_float32(), scope.placement.ops
        self.amplitude, self.voiced_noise = weights.sine_amplitude, weights.voiced_noise
        self.threshold_hz = weights.voiced_threshold_hz
        first, *others = (s.prefix[:-1] for s in scope.numbered("f0_predictor.condnet", step=2))
        self.convs = [scope.dense(first) if weights.causal else scope.conv(first, causal=False)]
        self.convs += [scope.conv(name, causal=weights.causal) for name in others]
        self.classifier = scope.dense("f0_predictor.classifier")
        self.look_ahead = sum(conv.right for conv in self.convs)  # how far a frame's pitch reads
        self.gap = max(max(conv.left, conv.right) for conv in self.convs)  # zeros between mels
        self.mix, self.bias = scope["m_source.l_linear.weight"][0], scope["m_source.l_linear.bias"]
        self.harmonics = torch.arange(1, len(self.mix) + 1, device=self.mix.device)
        self.exact = plain if self.ops is plain else for_float32(self.mix.device)

    def pitch(self, mel: Tensor, live: Tensor) -> Tensor:
        """Hz for each frame of a packed mel that is zero outside its `live` rows."""
        for conv in self.convs:
            mel = F.elu_(self._convolve(mel, conv)).masked_fill_(~live[:, None], 0)
        return plain.linear(mel, self.classifier)[:, 0].abs()

    def _convolve(self, x: Tensor, conv: Dense) -> Tensor:
        if self.exact is plain:
            return plain.linear(x, conv)
        taps = F.pad(x, (0, 0, conv.left, conv.right)).unfold(0, conv.weight.shape[1], 1)
        return self.exact.exact_linear(taps.mT.flatten(1), conv.weight.flatten(1), conv.bias)

    @abstractmethod
    def oscillators(self, pitch: Tensor, live: Tensor, starts: Tensor) -> Tensor:
        """All that each frame's samples need of the whole mel, such as their phase.

        `starts` holds the first row of each row's sequence. A dead row lies on both sides of it.
        """

    @abstractmethod
    def noise(self, seeds: Tensor, frames: Tensor) -> Tensor:
        """[frames, samples], from each frame's seed and its number in its sequence."""

    @abstractmethod
    def __call__(self, oscillators: Tensor, noise: Tensor) -> Tensor:
        """The excitation, as [frames, samples]."""


def phases(turns: Tensor, starts: Tensor) -> Tensor:
    """The running sum of `turns` [..., frames] since each sequence's start, in `TURN`ths."""
    summed = (turns.frac() * TURN).long().cumsum(-1)
    return (summed - summed[..., starts - 1]) & (TURN - 1)
