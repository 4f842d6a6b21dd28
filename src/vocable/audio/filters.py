"""The windows and mel filters of the three front ends, built once for each device."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

# Slaney's mel scale is linear up to the knee and logarithmic above it.
_KNEE_HZ = 1000.0
_KNEE_MEL = 15.0
_MELS_PER_LOG = 27 / np.log(6.4)

_KALDI_MIN_HZ = 20.0


@cache
def hann_window(size: int, device: torch.device) -> Tensor:
    """The periodic Hann window, [size]."""
    return _on(device, np.hanning(size + 1)[:-1])


@cache
def povey_window(size: int, device: torch.device) -> Tensor:
    """Kaldi's default window, [size]."""
    return _on(device, np.hanning(size) ** 0.85)


@cache
def slaney_filters(
    sample_rate: int, fft_size: int, num_bins: int, max_hz: float, device: torch.device
) -> Tensor:
    """Triangles of equal area that are linear in hertz, [fft_size / 2 + 1, num_bins]."""
    knees = max_hz / _KNEE_HZ
    max_mel = _KNEE_MEL * knees if knees < 1 else _KNEE_MEL + _MELS_PER_LOG * np.log(knees)
    mels = np.linspace(0, max_mel, num_bins + 2)
    edges_hz = _KNEE_HZ * np.where(
        mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) / _MELS_PER_LOG)
    )
    triangles = _triangles(np.fft.rfftfreq(fft_size, 1 / sample_rate), edges_hz)
    return _on(device, triangles * 2 / (edges_hz[2:] - edges_hz[:-2]))


@cache
def kaldi_filters(sample_rate: int, fft_size: int, num_bins: int, device: torch.device) -> Tensor:
    """Triangles of height 1 that are linear in mel, [fft_size / 2 + 1, num_bins]."""
    mels = np.log1p(np.fft.rfftfreq(fft_size, 1 / sample_rate) / 700)  # the scale's factor cancels
    edges = np.linspace(np.log1p(_KALDI_MIN_HZ / 700), mels[-1], num_bins + 2)
    return _on(device, _triangles(mels, edges))


def _triangles(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    rising = (points[:, None] - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - points[:, None]) / (edges[2:] - edges[1:-1])
    return np.minimum(rising, falling).clip(min=0)


def _on(device: torch.device, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values.astype(np.float32)).to(device)
