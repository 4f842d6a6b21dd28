"""Cutting a long recording where it is quietest."""

import numpy as np

_FRAME_S = 0.04  # one speech token, so that no cut falls inside one
_PAUSE_FRAMES = 5


def cut_at_pauses(samples: np.ndarray, rate: int, max_duration_s: float) -> list[np.ndarray]:
    """Consecutive pieces of at most `max_duration_s` and, if cut, at least a quarter of that."""
    if len(samples) <= max_duration_s * rate:
        return [samples]
    frame = round(_FRAME_S * rate)
    longest, count = int(max_duration_s / _FRAME_S), len(samples) // frame
    frames = samples[: count * frame].reshape(count, frame)
    energy = np.convolve(np.einsum("ij,ij->i", frames, frames), np.ones(_PAUSE_FRAMES), "same")
    cuts = [0]
    while count - cuts[-1] >= longest:
        first, end = cuts[-1] + longest // 2, min(cuts[-1] + longest, count - longest // 4)
        cuts.append(first + int(energy[first:end].argmin()))
    return np.split(samples, [cut * frame for cut in cuts[1:]])
