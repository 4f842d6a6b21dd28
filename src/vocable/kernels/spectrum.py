"""The bases of the vocoder's short Fourier transforms, over packed sequences. Always float32.

A sequence's spectrum has one row more than its samples have hops; that row lies just before
the sequence's first.
"""

import torch
from torch.nn import functional as F


class Spectrum:
    """A short-time Fourier transform and its inverse, as matrices."""

    max_magnitude = 100.0

    def __init__(self, size: int, hop: int, device: torch.device) -> None:
        self.size, self.hop, self.num_bins = size, hop, size // 2 + 1
        window = torch.hann_window(size, dtype=torch.float64)
        angles = torch.outer(torch.arange(self.num_bins), torch.arange(size)).double()
        angles *= 2 * torch.pi / size
        basis = torch.cat([angles.cos(), -angles.sin()]) * window
        counts = torch.full((2, self.num_bins), 2.0)
        counts[:, [0, -1]] = 1
        self.channels = -(-len(basis) // 16) * 16  # zeros pad the rows, for aligned loads
        analysis = F.pad(basis.T, (0, self.channels - len(basis)))
        self.analysis = analysis.float().contiguous().to(device)
        self.synthesis = (basis * counts.view(-1, 1) / size).float().to(device)
        self.window_power = window.square().float().to(device)
