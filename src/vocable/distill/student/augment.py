"""Noise and SpecAugment. Nothing here moves a sound in time, so the codes stay aligned."""

import math

import numpy as np

NOISY_SHARE = 0.5
_SNR_DB = 10, 20
_MASKED_SHARE = 0.9  # of utterances
_BANDS, _WIDEST_BAND = 2, 27
_MOST_SPANS, _LONGEST_SPAN, _SPANS_SHARE = 10, 100, 0.15


def with_noise(wave: np.ndarray, noise: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noise = np.resize(np.roll(noise, -random.integers(len(noise))), len(wave))
    if not (power := np.square(noise).mean()):
        return wave
    wanted = np.square(wave).mean() / 10 ** (random.uniform(*_SNR_DB) / 10)
    return wave + noise * np.float32(math.sqrt(wanted / power))


def mask(frames: np.ndarray, bins: np.ndarray, random: np.random.Generator) -> None:
    """Clear some stretches of one utterance's flags."""
    if random.random() >= _MASKED_SHARE:
        return
    budget = len(frames) * _SPANS_SHARE
    num_spans = min(_MOST_SPANS, math.ceil(budget / _LONGEST_SPAN))
    spans = [(frames, min(_LONGEST_SPAN, int(budget / num_spans)))] * num_spans
    for flags, longest in [(bins, _WIDEST_BAND)] * _BANDS + spans:
        length = random.integers(longest + 1)
        first = random.integers(len(flags) - length + 1)
        flags[first : first + length] = False
