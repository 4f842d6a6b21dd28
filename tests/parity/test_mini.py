"""The tiny trained model really speaks."""

import numpy as np
import pytest

from tests.support import listening
from tests.support.listening import FRAME, MINI_REFERENCE, SENTENCES
from vocable import Engine, Request, Sampling

FEW = SENTENCES[:4]
TEXTS = [sentence["text"] for sentence in FEW]
REQUESTS = [Request(s["text"], s["voice"], seed=seed) for seed, s in enumerate(FEW)]


@pytest.fixture(scope="module")
def engine():
    with Engine.load("mini", device="cpu") as engine:
        yield engine


@pytest.fixture(scope="module")
def whole(engine):
    return list(engine.speak_many(REQUESTS))


@pytest.fixture(scope="module")
def streamed(engine):
    return [[chunk.samples for chunk in engine.stream(request)] for request in REQUESTS]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_greedy_tokens_equal_those_of_the_original(device):
    runs, greedy = MINI_REFERENCE["greedy"], Sampling(temperature=0)
    with Engine.load("mini", device=device, dtype="float32", warm_up=False) as engine:
        speeches = engine.speak_many(Request(r["text"], r["voice"], sampling=greedy) for r in runs)
        assert [speech.tokens.tolist() for speech in speeches] == [r["speech_tokens"] for r in runs]


def test_whisper_understands_whole_speech(whole):
    assert listening.word_error_rate(TEXTS, [speech.samples for speech in whole]) <= 0.05


def test_whisper_understands_streamed_speech(streamed):
    assert listening.word_error_rate(TEXTS, map(np.concatenate, streamed)) <= 0.05


def test_whisper_understands_converted_speech(engine, whole):
    converted = engine.convert((whole[0].samples, engine.sample_rate), "john", seed=0)
    assert converted.duration_s == whole[0].duration_s
    assert listening.word_error_rate(TEXTS[:1], [converted.samples]) <= 0.1


def test_streams_are_as_long_as_whole_speech_and_have_no_clicks(whole, streamed):
    for speech, chunks in zip(whole, streamed, strict=True):
        samples, seams = np.concatenate(chunks), np.cumsum([len(c) for c in chunks[:-1]]) // FRAME
        assert len(samples) == len(speech.samples)
        assert listening.jolts(samples)[seams].max() < 2
        assert listening.ending_db(samples) < max(-50, listening.ending_db(speech.samples) + 6)


def test_a_planted_click_is_noticed(whole):
    samples = whole[0].samples.copy()
    samples[20 * FRAME] += 0.5
    assert listening.jolts(samples)[20] > 2
