"""Inputs, comparisons and hand-made jobs for the engine's tests."""

import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from vocable import Request, Sampling
from vocable.engine.frontend.take_cache import TakeCache
from vocable.engine.job import Job, JobState
from vocable.engine.playback import Playback
from vocable.models.voice.encoder import VoiceFeatures

PATIENCE_S = 180  # only ever turns a hang into a failure
TOKEN_SAMPLES = 960
ENDLESS = Sampling(min_tokens=2000, max_tokens=2000)
ENGINES = ["cpu", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "cuda3"))]
# For tests of the networks' arithmetic. The others would only repeat themselves.
also_cosyvoice3_in_float32 = pytest.mark.parametrize("engine", [*ENGINES, "cpu3"], indirect=True)


def exactly(num_tokens, **settings):
    return Sampling(min_tokens=num_tokens, max_tokens=num_tokens, **settings)


def recording(duration_s, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, round(16_000 * duration_s)), 16_000


def made_up_voice(voice, key, num_tokens=13, *, name=None, poisoned=False):
    rng = np.random.default_rng(list(key.encode()))
    mel = rng.normal(-4, 1, (2 * num_tokens, 80)).astype(np.float32)
    if poisoned:
        mel[3] = np.nan
    tokens = rng.integers(0, 6561, num_tokens, np.int32)
    features = VoiceFeatures(tokens, mel, rng.normal(size=192).astype(np.float32))
    return replace(voice, name=name, _key=key, _source=features)


def make_job(engine, voice, text="Hello.", *, tokens=None, streamed=False, **options):
    """A job as it leaves the voice encoder. `voice` must be made up."""
    (segment,) = engine._client.preprocessor(Request(text, voice, **{"seed": 0} | options)).split(
        text
    )
    job = Job(segment, Playback() if streamed else None, 0)
    job.state, job.features = JobState.DECODING, voice._source
    if tokens is not None:
        job.tokens = np.random.default_rng(tokens).integers(0, 6561, tokens).tolist()
        job.state = JobState.RENDERING
    return job


def speak_cached(engine, request, folder, output=None):
    """A long text's synthesis, with its takes kept in `folder`."""
    client = engine._client
    return client.speak_planned(*client.plan(request), TakeCache(folder, client.info.stamp, output))


def joined(chunks, field="samples"):
    return np.concatenate([getattr(chunk, field) for chunk in chunks])


def is_exact(engine):
    return engine._client.pipeline.networks.flow.dtype == torch.float32


def assert_same_sound(engine, actual, expected):
    """In 16 bits the pitch's rounding shifts the phase, so spectra are compared."""
    assert actual.shape == expected.shape
    if is_exact(engine):
        assert np.abs(actual - expected).max() < 0.01 * expected.std()
    else:
        window = torch.hann_window(480)
        a, b = (
            torch.stft(torch.tensor(x), 480, window=window, return_complex=True).abs()
            for x in (actual, expected)
        )
        assert (a - b).norm() < 0.2 * b.norm()


def assert_same_take(engine, actual, expected):
    """In 16 bits another batch may draw other tokens; the renderer's tests compare its sound."""
    assert len(actual.samples) == len(expected.samples)
    if is_exact(engine):
        assert actual.tokens.tolist() == expected.tokens.tolist()
        assert_same_sound(engine, actual.samples, expected.samples)


def stall(engine, monkeypatch, after):
    """Decode no job beyond `after` tokens, so that a longer one can end only by being dropped."""
    decoder = engine._client.pipeline.decoder
    advance = decoder.advance

    def limited(jobs, gently):
        if jobs := [job for job in jobs if len(job.tokens) < after]:
            advance(jobs, gently)

    monkeypatch.setattr(decoder, "advance", limited)


def wait_until(condition, every_s=0.005):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(every_s)


def wait_until_empty(engine):
    """Returns once no stage holds anything of any request."""
    pipeline = engine._client.pipeline
    scheduler, pages = pipeline._worker._scheduler, pipeline.decoder._pages
    wait_until(
        lambda: (
            not (pipeline._voice_worker._waiting or scheduler.busy or pipeline.renderer._progress)
            and not pipeline.renderer._states._states
            and not (scheduler._streams.admitted or scheduler._rendering or scheduler._whole)
            and len(pages.free_slots) == pipeline.budget.num_slots
            and len(pages.free_pages) == pipeline.budget.num_pages
        )
    )
