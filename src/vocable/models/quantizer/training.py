"""Training a quantizer: searching and refitting in turn."""

from collections.abc import Callable

import torch
from torch import Tensor

from vocable import kernels
from vocable.errors import InputError
from vocable.models.quantizer.quantizer import Quantizer
from vocable.models.quantizer.search import Search
from vocable.models.quantizer.weights import BYTE_COUNTS, Weights

MIN_FRAMES = 1024


def train(
    frames: Tensor,
    num_bytes: int,
    device: torch.device,
    *,
    seed: int = 0,
    steps: int | None = None,
    show: Callable[[float], None] = lambda share: None,
) -> Quantizer:
    if num_bytes not in BYTE_COUNTS:
        raise InputError(f"A quantizer takes 1, 2, 4, 8, 16 or 32 bytes a frame, not {num_bytes}.")
    if len(frames) < MIN_FRAMES:
        raise InputError(f"Training a quantizer needs {MIN_FRAMES:,} frames, not {len(frames):,}.")
    x, random = frames.to(device).float(), torch.Generator().manual_seed(seed)
    mean = x.mean(0)
    centres = (x[torch.randint(len(x), (num_bytes, 256), generator=random)] - mean) / num_bytes
    steps = steps or 10
    for step in range(steps + 1):
        bias = -centres.square().sum(2) / 2 - centres @ mean
        weights = Weights(centres + mean / num_bytes, centres.clone(), bias)
        if step == steps:
            break
        entries = Search(weights, kernels.fastest(device))(x, 1).long()
        rest = x - mean - sum(c[e] for c, e in zip(centres, entries.T, strict=True))
        for c, e in zip(centres, entries.T, strict=True):
            move = torch.zeros_like(c).index_add_(0, e, rest) / (e.bincount(minlength=256) + 1)[:, None]
            c += move
            rest -= move[e]
        show((step + 1) / steps)
    return Quantizer(weights)
