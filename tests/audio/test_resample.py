import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocable.audio.resample import resample

RATES = st.sampled_from([4000, 8000, 11025, 16000, 22050, 24000, 44100, 48000, 384000])


def noise(num_samples):
    return np.random.default_rng(num_samples).uniform(-1, 1, num_samples).astype(np.float32)


def by_definition(samples, from_rate, to_rate, outputs):
    cutoff = 0.99 * min(from_rate, to_rate)
    values = []
    for output in outputs:
        tau = cutoff * (np.arange(len(samples)) / from_rate - output / to_rate)
        near = np.abs(tau) < 6
        kernel = np.sinc(tau[near]) * np.cos(np.pi * tau[near] / 12) ** 2
        values.append(cutoff / from_rate * samples[near] @ kernel)
    return values


@given(RATES | st.integers(4000, 384000), RATES, st.integers(0, 400))
def test_follows_the_windowed_sinc_formula(from_rate, to_rate, num_samples):
    samples = noise(num_samples)
    result = resample(samples, from_rate, to_rate)
    assert result.dtype == np.float32
    assert len(result) == math.ceil(num_samples * to_rate / from_rate)
    if from_rate == to_rate:
        np.testing.assert_array_equal(result, samples)
    else:
        outputs = range(0, len(result), 1 + len(result) // 300)
        expected = by_definition(samples, from_rate, to_rate, outputs)
        np.testing.assert_allclose(result[outputs], expected, atol=2e-6)


@pytest.mark.parametrize(("from_rate", "to_rate"), [(16000, 24000), (44100, 16000), (44101, 24000)])
def test_a_long_tone_stays_a_tone_throughout(from_rate, to_rate):
    def tone(rate):
        return np.sin(2 * np.pi * 220.3 * np.arange(60 * rate) / rate)

    error = resample(tone(from_rate), from_rate, to_rate) - tone(to_rate)
    assert np.abs(error[50:-50]).max() < 2e-3


@pytest.mark.parametrize("from_rate", [44101, 48000])
def test_working_memory_does_not_grow_with_the_input(from_rate):
    samples = np.zeros(400 * from_rate, dtype=np.float32)
    tracemalloc.start()
    try:
        result = resample(samples, from_rate, 16000)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes - result.nbytes < 32e6 < samples.nbytes / 2
