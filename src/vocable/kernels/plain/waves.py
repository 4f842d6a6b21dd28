"""The vocoder's operations on samples: sines, and short Fourier transforms. Always float32."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.kernels.spectrum import Spectrum


def mix_sines(phases: Tensor, mix: Tensor, from_centre: Tensor) -> Tensor:
    """[frames, samples], at places that lie `from_centre` of each frame.

    `phases` is [frames, 3, sines]: the turns at the centre, and their slope before and after it.
    """
    phase, before, after = phases[..., None].unbind(1)
    rise = torch.where(from_centre < 0, before, after)
    sines = torch.addcmul(phase, rise, from_centre).mul_(2 * torch.pi).sin_()
    return sines.mul_(mix[:, None]).sum(1)


def analyse(
    samples: Tensor, spectrum: Spectrum, live_frames: Tensor, live: Tensor, dtype: torch.dtype
) -> Tensor:
    """[rows, real parts, imaginary parts, zeros] of samples [frames, samples in a frame]."""
    size, hop, inside = spectrum.size, spectrum.hop, live_frames[:, None]
    half = size // 2
    # The dead frames next to a sequence take its reflection.
    head = torch.where(inside, samples[:, :half], samples[:, -half - 1 : -1].flip(1).roll(1, 0))
    tail = torch.where(inside, samples[:, -half:], samples[:, 1 : half + 1].flip(1).roll(-1, 0))
    samples = torch.cat([head, samples[:, half:-half], tail], 1).flatten()
    windows = F.pad(samples, (half - hop, half)).unfold(0, size, hop)
    return (windows @ spectrum.analysis).masked_fill_(~live[:, None], 0).to(dtype)


def synthesise(x: Tensor, spectrum: Spectrum, live: Tensor) -> Tensor:
    """Flat samples, which mean something only inside sequences.

    A row of x has the log of each bin's magnitude, and then numbers whose sines are the angles.
    """
    level, angle = x.chunk(2, dim=1)
    magnitude, angle = level.exp().clamp(max=spectrum.max_magnitude), angle.sin()
    parts = torch.cat([magnitude * angle.cos(), magnitude * angle.sin()], 1)
    windows = (parts @ spectrum.synthesis).masked_fill_(~live[:, None], 0)
    power = spectrum.window_power * live[:, None]
    return _overlap(windows, spectrum.hop) / _overlap(power, spectrum.hop)


def _overlap(windows: Tensor, hop: int) -> Tensor:
    pieces = windows.split(hop, dim=1)
    total = windows.new_zeros(len(windows) + len(pieces), hop)
    for i, piece in enumerate(pieces):
        total[i : i + len(windows)] += piece
    return total[len(pieces) // 2 - 1 :][: len(windows)].flatten()
