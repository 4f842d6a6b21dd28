import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocable.audio.pauses import cut_at_pauses

RATE, FRAME = 1000, 40


def noise(count):
    return np.random.default_rng(count).normal(0, 0.1, count).astype(np.float32)


@pytest.mark.parametrize("count", [1, 500, 20 * RATE])
def test_a_recording_that_fits_stays_whole(count):
    assert [len(piece) for piece in cut_at_pauses(noise(count), RATE, 20)] == [count]


def test_cuts_fall_in_pauses_and_not_in_brief_gaps():
    samples = noise(45 * RATE)
    samples[12_000:12_040] = 0
    samples[15_000:15_400] = samples[31_000:31_400] = 0
    first, second, _ = np.cumsum([len(piece) for piece in cut_at_pauses(samples, RATE, 20)])
    assert 15_000 < first < 15_400
    assert 31_000 < second < 31_400


@given(st.integers(20 * RATE + 1, 100 * RATE), st.sampled_from([-1, 0, 1]))
def test_pieces_are_bounded_and_join_to_the_whole(count, fade):
    samples = noise(count) * np.linspace(1, 100, count) ** fade
    pieces = cut_at_pauses(samples, RATE, 20)
    assert np.array_equal(np.concatenate(pieces), samples)
    assert all(5 * RATE <= len(piece) <= 20 * RATE for piece in pieces)
    assert all(len(piece) % FRAME == 0 for piece in pieces[:-1])
