"""CosyVoice2's excitation of the vocoder."""

import torch
from torch import Tensor

from vocable.kernels.counter_random import normal
from vocable.models.checkpoint.weights import VocoderWeights
from vocable.models.constants import FRAME_SAMPLES, SAMPLE_RATE
from vocable.models.layers import Scope
from vocable.models.vocoder.source import TURN, Source, phases


class SineSource(Source):
    """Sines whose phase is interpolated between frames, and noise that depends on the seed."""

    def __init__(self, scope: Scope, weights: VocoderWeights) -> None:
        super().__init__(scope, weights)
        # Each harmonic has its own noise, but only their mix is heard: one draw serves.
        self.noise_gain = self.mix.norm()
        samples = torch.arange(FRAME_SAMPLES, device=self.mix.device)
        self.from_centre = (samples + 0.5) / FRAME_SAMPLES - 0.5

    def oscillators(self, pitch: Tensor, live: Tensor, starts: Tensor) -> Tensor:
        """[frames, 4, harmonics]: the phase in turns at each frame's centre, its rise since the
        last centre and until the next, and whether the frame is voiced."""
        rise = (pitch * self.harmonics[:, None] / SAMPLE_RATE).frac() * FRAME_SAMPLES
        rise = rise.masked_fill(~live, 0)
        phase = phases(rise, starts).float() / TURN
        voiced = (pitch > self.threshold_hz).expand_as(rise)
        parts = phase, rise * live.roll(1), rise.roll(-1, 1), voiced
        return torch.stack(parts).permute(2, 0, 1)

    def noise(self, seeds: Tensor, frames: Tensor) -> Tensor:
        """The mix of the harmonics' normal draws."""
        samples = torch.arange(FRAME_SAMPLES, device=seeds.device)
        return normal(seeds[:, None], frames[:, None], samples) * self.noise_gain

    def __call__(self, oscillators: Tensor, noise: Tensor) -> Tensor:
        sines = self.ops.mix_sines(oscillators[:, :3], self.mix, self.from_centre)
        tone = sines * self.amplitude + noise * self.voiced_noise
        voiced = oscillators[:, 3, :1] > 0
        return (torch.where(voiced, tone, noise * (self.amplitude / 3)) + self.bias).tanh()
