"""The vocoder's filter network: a mel and an excitation to a waveform."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.kernels.dense import Dense, Residuals, Unit
from vocable.kernels.spectrum import Spectrum
from vocable.models.checkpoint.weights import VocoderWeights
from vocable.models.constants import FRAME_SAMPLES
from vocable.models.layers import Scope

_LAST_SLOPE = 0.01


def _units(scope: Scope, dilations: Sequence[int], causal: bool) -> list[Unit]:
    return [
        Unit(
            scope[f"activations1.{i}.alpha"],
            scope.conv(f"convs1.{i}", causal=causal, dilation=dilation),
            scope[f"activations2.{i}.alpha"],
            scope.conv(f"convs2.{i}", causal=causal),
        )
        for i, dilation in enumerate(dilations)
    ]


def _transposed(scope: Scope, rate: int) -> Dense:
    """A transposed convolution as a plain one whose every row holds `rate` output rows."""
    weight = scope["weight"]  # [inputs, outputs, taps]
    trim = (weight.shape[2] - rate) // 2
    reach = -(-trim // rate)
    weight = F.pad(weight, (reach * rate - trim,) * 2).unflatten(2, (-1, rate)).flip(2)
    weight = weight.permute(3, 1, 0, 2).flatten(0, 1)
    return scope.pack(weight, scope["bias"].repeat(rate), left=reach)


def _repeated(scope: Scope, rate: int) -> Dense:
    """A causal convolution of rows that are each repeated `rate` times, in the same form.

    The taps that fall on one row are summed, which leaves about a quarter of the work.
    """
    weight = scope["weight"]  # [outputs, inputs, taps]
    span = weight.shape[2] - 1
    reach = -(-span // rate)
    shifted = [F.pad(weight, (reach * rate - span + r, rate - 1 - r)) for r in range(rate)]
    weight = torch.cat(shifted).unflatten(2, (-1, rate)).sum(3)
    return scope.pack(weight, scope["bias"].repeat(rate), left=reach)


def _strided(scope: Scope, stride: int, channels: int, causal: bool) -> Dense:
    """A strided convolution as a plain one whose every row holds `stride` rows of a spectrum."""
    weight = scope["weight"]  # [outputs, inputs, taps]
    # A sequence's spectrum starts one row early, unless the output has that row too.
    behind = (stride if causal else stride // 2 + 1) if stride > 1 else 0
    lead = -behind % stride
    weight = F.pad(
        weight, (lead, -(lead + weight.shape[2]) % stride, 0, channels - weight.shape[1])
    )
    weight = weight.unflatten(2, (-1, stride)).permute(0, 3, 1, 2).flatten(1, 2)
    return scope.pack(weight, scope["bias"], left=(lead + behind) // stride)


class _Stage(NamedTuple):
    """One upsampling, with the residual blocks that follow it."""

    rate: int  # rows for each mel frame
    upsample: Dense
    take_source: Dense
    of_source: Residuals  # one block
    mixed: Residuals


def _reach(residuals: Residuals) -> int:
    return max(sum(u.first.left + u.second.left for u in block) for block in residuals.blocks)


class HiftFilter:
    """Upsampling stages, then an inverse Fourier transform. Lengths are in mel frames."""

    frame_bytes = 280 << 10  # of scratch memory, measured at the release's size

    def __init__(self, scope: Scope, weights: VocoderWeights) -> None:
        self.ops, self.dtype = scope.placement.ops, scope.placement.dtype
        self.slope, self.limit = weights.slope, weights.limit
        self.spectrum = Spectrum(weights.fft_size, weights.fft_hop, scope.placement.device)
        causal, channels = weights.causal, self.spectrum.channels
        self.pre = scope.dense("conv_pre") if causal else scope.conv("conv_pre", causal=False)
        self.post = scope.conv("conv_post", causal=causal)
        rates, blocks = weights.upsample_rates, iter(scope.numbered("resblocks"))
        self.stages = [
            _Stage(
                math.prod(rates[: i + 1]),
                (_repeated if causal else _transposed)(scope / "ups" / i, rate),
                _strided(scope / "source_downs" / i, math.prod(rates[i + 1 :]), channels, causal),
                Residuals(
                    [_units(scope / "source_resblocks" / i, weights.source_dilations[i], causal)]
                ),
                Residuals([_units(next(blocks), each, causal) for each in weights.dilations]),
            )
            for i, rate in enumerate(rates)
        ]
        # How far back a sample's inputs lie, and the zeros needed between packed mels.
        reach, gap, rate = float(self.pre.left), float(max(2, self.pre.left, self.pre.right)), 1
        for stage in self.stages:
            of_source = (stage.take_source.left + _reach(stage.of_source)) / stage.rate
            reach = max(reach + stage.upsample.left / rate, of_source)
            reach += _reach(stage.mixed) / stage.rate
            widest = max(
                u.first.left for b in stage.of_source.blocks + stage.mixed.blocks for u in b
            )
            gap, rate = max(gap, (widest + 1) / stage.rate), stage.rate
        reach += (self.post.left + weights.fft_size / weights.fft_hop) / rate
        self.look_back, self.gap = math.ceil(reach), math.ceil(gap)
        # How far ahead they lie in the source, and in the mel. The transforms overlap one frame.
        self.source_ahead = 1 if causal else self.look_back
        self.look_ahead = self.source_ahead + self.pre.right * causal

    def __call__(self, mel: Tensor, source: Tensor, live_frames: Tensor) -> Tensor:
        """[frames, samples] from a packed mel that is zero outside `live_frames`."""
        ops, last = self.ops, self.stages[-1]
        lives = [live_frames[:, None].repeat(1, stage.rate).flatten() for stage in self.stages]
        lives[-1] = lives[-1] | lives[-1].roll(-1)
        spectrum = ops.analyse(source, self.spectrum, live_frames, lives[-1], self.dtype)
        x = ops.linear(mel.to(self.dtype), self.pre, wide=True)
        x = ops.blend([x], self.slope, live_frames, self.dtype)
        for stage, live in zip(self.stages, lives, strict=True):
            x = self._upsample(x, spectrum, stage, live_frames, live)
            slope = _LAST_SLOPE if stage is last else self.slope
            x = ops.blend(ops.residual_blocks(x, stage.mixed, live), slope, live, self.dtype)
        samples = ops.synthesise(ops.linear(x, self.post, wide=True), self.spectrum, live)
        return samples.clamp_(-self.limit, self.limit).view(len(mel), FRAME_SAMPLES)

    def _upsample(
        self, x: Tensor, spectrum: Tensor, stage: _Stage, live_frames: Tensor, live: Tensor
    ) -> Tensor:
        """x at the stage's rate, plus what the stage takes from the source. Float32."""
        excited = self.ops.linear(spectrum.view(len(live), -1), stage.take_source, wide=True)
        (excited,) = self.ops.residual_blocks(excited, stage.of_source, live)
        x = self.ops.linear(x, stage.upsample, residual=excited.view(len(x), -1), wide=True)
        if stage is self.stages[-1]:  # the upsampled part of its extra first row reflects the third
            summed, added = (y.view(len(live_frames), stage.rate, -1) for y in (x, excited))
            reflected = summed[1:, 1] - added[1:, 1] + added[:-1, -1]
            summed[:-1, -1] = torch.where(live_frames[:-1, None], summed[:-1, -1], reflected)
        return x.view_as(excited)
