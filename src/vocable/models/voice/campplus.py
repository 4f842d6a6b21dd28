"""CAM++, the speaker model: an 80-bin filterbank at 100 Hz to one vector of 192 numbers.

Activations are channels-last, and convolutions are matrix products. No operation mixes the items of
a batch.
"""

import math
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vocable import kernels
from vocable.kernels.gated import SEGMENT, GatedLayer
from vocable.kernels.plain.exact import real_positions
from vocable.models.voice.batching import in_batches, lengths_of

FBANK_BINS = 80
SPEAKER_WIDTH = 192
HEAD_CHANNELS = 32
BOTTLENECK = 128
GROWTH = 32  # channels that a dense layer appends
BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers and dilation
RESIDUAL_BLOCKS = tuple(f"/head/layer{i}/layer{i}.{j}" for i in (1, 2) for j in (0, 1))

_PLAIN_HEAD_FRAMES, _FUSED_HEAD_FRAMES = 4_000, 12_000  # at about 72 and 25 kB for each
_BODY_BATCH_FRAMES = 52_000  # about 7 kB for each


class CamPlusPlus:
    """The speaker model in torch.

    Float32 and batched; an item in a batch equals itself alone.

    `weights` are on the CPU, named by their scope in the ONNX file: `.weight` and `.bias` of a
    convolution, or the `.scale` and `.shift` that a batch norm amounts to.
    """

    def __init__(self, weights: Mapping[str, Tensor], device: torch.device) -> None:
        self.device, self._ops = device, kernels.for_float32(device)
        self._head = _Head(weights, device)
        self._tdnn = _product(weights, "/xvector/tdnn/linear", device)
        self._blocks = [
            _DenseBlock(weights, number, num_layers, dilation, device)
            for number, (num_layers, dilation) in enumerate(BLOCKS, 1)
        ]
        norm = "/xvector/dense/nonlinear/batchnorm"
        dense = weights["/xvector/dense/linear.weight"][:, :, 0].T * weights[f"{norm}.scale"]
        self._dense = weights[f"{norm}.shift"].to(device), dense.to(device)
        self._ops.compile_ahead(lambda: self.embed([torch.zeros(8, FBANK_BINS, device=device)]))

    @torch.inference_mode()
    def embed(self, fbanks: Sequence[Tensor]) -> list[Tensor]:
        """[T, 80] -> [192] for each filterbank. T must be at least 3."""
        return in_batches(
            self._forward, fbanks, lambda fbank: 2 * _padded_length(len(fbank)), _BODY_BATCH_FRAMES
        )

    def _forward(self, fbanks: list[Tensor]) -> list[Tensor]:
        x = self._halve(in_batches(self._head, fbanks, len, self._head.batch_frames))
        lengths = (lengths_of(fbanks) + 1) // 2
        for block in self._blocks:
            x = block(x, lengths)
        padding = ~real_positions(lengths, x.shape[1])[:, :, None]
        mean = x.relu_().masked_fill_(padding, 0.0).sum(1) / lengths
        squares = x.sub_(mean[:, None]).masked_fill_(padding, 0.0).square_().sum(1)
        statistics = torch.cat([mean, (squares / (lengths - 1)).sqrt()], 1)
        return list(torch.addmm(self._dense[0], statistics, self._dense[1]))

    def _halve(self, frames: list[Tensor]) -> Tensor:
        """[T, 320] each -> [batch, positions, 128], in whole segments: 5 taps with stride 2."""
        x = pad_sequence(frames, batch_first=True)
        num_positions = _padded_length(x.shape[1])
        x = F.pad(x, (0, 0, 2, 2 * num_positions + 1 - x.shape[1]))
        taps = x.unfold(1, 5, 2).transpose(2, 3).contiguous()
        return self._ops.exact_linear(taps.flatten(2), *self._tdnn).relu_()


class _Head:
    """A small residual network over the filterbank as an image. Strides act on frequency only."""

    def __init__(self, weights: Mapping[str, Tensor], device: torch.device) -> None:
        self._ops = kernels.for_float32(device)
        self.batch_frames = _PLAIN_HEAD_FRAMES if self._ops is kernels.plain else _FUSED_HEAD_FRAMES
        self.convolutions = {
            scope: _product(weights, scope, device)
            for name in weights
            if name.startswith("/head/") and (scope := name.removesuffix(".weight")) != name
        }

    def __call__(self, fbanks: list[Tensor]) -> list[Tensor]:
        """[T, 80] -> [T, 320] for each filterbank."""
        x = pad_sequence(fbanks, batch_first=True)[..., None]  # [batch, T, frequencies, channels]
        lengths = lengths_of(fbanks)

        def convolve(scope: str, x: Tensor, stride: int, residual: Tensor | None = None) -> Tensor:
            return self._ops.exact_conv(x, *self.convolutions[scope], stride, lengths, residual)

        x = convolve("/head/conv1", x, 1)
        for block in RESIDUAL_BLOCKS:
            shortcut = self.convolutions.get(f"{block}/shortcut/shortcut.0")
            y = convolve(f"{block}/conv1", x, 2 if shortcut else 1)
            x = F.linear(x[:, :, ::2].contiguous(), *shortcut) if shortcut else x
            x = convolve(f"{block}/conv2", y, 1, x)
        x = convolve("/head/conv2", x, 2).transpose(2, 3).flatten(2)
        return [x[i, : len(fbank)] for i, fbank in enumerate(fbanks)]


class _DenseBlock:
    """Layers that each append gated channels, then a transit that halves their number."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        number: int,
        num_layers: int,
        dilation: int,
        device: torch.device,
    ) -> None:
        self._ops, self.dilation = kernels.for_float32(device), dilation
        self.layers = [
            _gated_layer(weights, f"/xvector/block{number}/tdnnd{index + 1}", device)
            for index in range(num_layers)
        ]
        scope = f"/xvector/transit{number}"
        self.transit = _normed(weights, f"{scope}/nonlinear/batchnorm", f"{scope}/linear", device)

    def __call__(self, x: Tensor, lengths: Tensor) -> Tensor:
        """[batch, positions, in] -> [batch, positions, out]."""
        low, high, *product = self.transit
        channels = x.new_empty(*x.shape[:2], len(low))
        channels[:, :, : x.shape[2]] = x
        self._ops.exact_gated(channels, lengths, self.layers, self.dilation)
        # A bound may be 1e20 beside a weight of 1e-20, which is beyond `exact_linear`'s range.
        return F.linear(channels.clamp_(low, high), *product)


def _gated_layer(weights: Mapping[str, Tensor], scope: str, device: torch.device) -> GatedLayer:
    return GatedLayer(
        *_normed(weights, f"{scope}/nonlinear1/batchnorm", f"{scope}/linear1", device),
        _matrix(weights[f"{scope}/cam_layer/linear_local.weight"], device),
        *_product(weights, f"{scope}/cam_layer/linear1", device),
        *_product(weights, f"{scope}/cam_layer/linear2", device),
    )


def _normed(
    weights: Mapping[str, Tensor], norm: str, convolution: str, device: torch.device
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Batch norm, ReLU and a 1-tap convolution, as a clamp's two bounds, a matrix and a bias.

    ReLU(a x + b) equals a clamp(x) + b, where x is held on one side of -b / a. That leaves a and
    b free to fold into the convolution.
    """
    scale, shift = weights[f"{norm}.scale"].double(), weights[f"{norm}.shift"].double()
    # Weight decay can leave a scale so near zero that the bound would overflow.
    dead = scale.abs() < 1e-20
    scale, shift = scale.where(~dead, 0.0), shift.where(~dead, shift.relu())
    low = (-shift / scale).where(scale > 0, -math.inf).float().to(device)
    high = (-shift / scale).where(scale < 0, math.inf).float().to(device)
    weight = weights[f"{convolution}.weight"][:, :, 0].double()
    bias = weight @ shift + weights.get(f"{convolution}.bias", 0.0)
    return low, high, (weight * scale).float().contiguous().to(device), bias.float().to(device)


def _padded_length(num_frames: int) -> int:
    """Positions in the body, at half the frame rate and rounded up to whole segments."""
    return math.ceil(num_frames / (2 * SEGMENT)) * SEGMENT


def _matrix(kernel: Tensor, device: torch.device) -> Tensor:
    """A convolution's [out, in, *taps] as [out, taps * in]."""
    return kernel.movedim(1, -1).flatten(1).contiguous().to(device)


def _product(
    weights: Mapping[str, Tensor], scope: str, device: torch.device
) -> tuple[Tensor, Tensor]:
    """A convolution's matrix and bias."""
    return _matrix(weights[f"{scope}.weight"], device), weights[f"{scope}.bias"].to(device)
