"""Computing and caching the features of voices."""

import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest
import torch

from tests.engine.helpers import made_up_voice, recording, wait_until
from vocable import Request, SynthesisError
from vocable.engine.core.voice_cache import VoiceCache
from vocable.engine.core.voice_encoder_worker import VoiceEncoderWorker
from vocable.engine.job import Job
from vocable.engine.playback import Playback


class Cramped:
    """A voice encoder that runs out of memory above so many seconds of audio."""

    def __init__(self, engine, most_s):
        self._encoder, self._most_s = engine._client.pipeline.networks.voice_encoder, most_s
        self.tokenize, self.batches = self._encoder.tokenize, []

    def start_encoding(self, clips):
        if sum(len(wave) for wave, _ in clips) > 16_000 * self._most_s:
            raise torch.OutOfMemoryError("out of memory\nand advice")
        self.batches.append(len(clips))
        return self._encoder.start_encoding(clips)


def take_in(engine, encoder, voices, playback=None):
    """The jobs of these voices, submitted at once, and those that came out."""
    segments = [
        engine._client.preprocessor(Request("Hi.", voice)).split("Hi.")[0] for voice in voices
    ]
    jobs, forwarded = [Job(segment, playback, 0) for segment in segments], []
    with closing(
        VoiceEncoderWorker(encoder, torch.device("cpu"), 8, forwarded.append)
    ) as voice_worker:
        with voice_worker._changed:
            for job in jobs:
                voice_worker.submit(job)
        wait_until(lambda: all(job in forwarded or job.output.ready() for job in jobs))
    return jobs, forwarded


def test_running_out_of_memory_fails_only_the_clip_that_cannot_fit(cpu_engine):
    voices = [cpu_engine.voice(recording(s, i)) for i, s in enumerate([0.6, 0.8, 3, 0.6, 0.6])]
    jobs, forwarded = take_in(cpu_engine, Cramped(cpu_engine, 1.5), voices)
    with pytest.raises(SynthesisError, match=r"out of memory$"):
        jobs.pop(2).output.get()
    assert forwarded == jobs
    assert [len(job.features.tokens) for job in jobs] == [15, 20, 15, 15]


def test_the_same_sound_is_encoded_once_and_a_stream_keeps_its_order(cpu_engine):
    encoder, voices = (
        Cramped(cpu_engine, 100),
        [cpu_engine.voice(recording(0.6)) for _ in range(20)],
    )
    voices.append(made_up_voice(voices[0], "ready"))
    jobs, forwarded = take_in(cpu_engine, encoder, voices, Playback())
    assert forwarded == jobs
    assert sum(encoder.batches) == 1


def test_only_a_job_with_work_ahead_of_it_waits_for_company(cpu_engine, monkeypatch):
    monkeypatch.setattr("vocable.engine.core.voice_encoder_worker._GATHERING_S", 3600)
    encoder, forwarded = Cramped(cpu_engine, 100), []
    with closing(
        VoiceEncoderWorker(encoder, torch.device("cpu"), 3, forwarded.append)
    ) as voice_worker:
        for seed, (num_ahead, num_out) in enumerate([(99, 0), (99, 0), (99, 3), (99, 3), (0, 5)]):
            request = Request("Hi.", cpu_engine.voice(recording(0.6, seed)))
            voice_worker.submit(
                Job(cpu_engine._client.preprocessor(request).split("Hi.")[0], None, num_ahead)
            )
            time.sleep(0.05)
            wait_until(lambda: len(forwarded) >= num_out)  # noqa: B023
    assert encoder.batches == [3, 2]


def test_one_off_voices_push_out_only_each_other(voice):
    cache, saved = VoiceCache(3), replace(voice, _key="saved", name="saved")
    guests = [replace(voice, _key=str(i)) for i in range(10)]
    for each in (saved, *guests):
        cache.put(each, True)
    assert [each for each in (saved, *guests) if cache.peek(each)] == [saved, *guests[-2:]]


@pytest.mark.parametrize(
    ("held", "num_jobs"), [("launches", 1), ("device", 3), ("reading back", 1)]
)
def test_a_corpus_waits_for_the_launches_and_for_room(cpu_engine, held, num_jobs):
    encoder, forwarded = Cramped(cpu_engine, 100), []
    usual, met, let_go = encoder.start_encoding, threading.Event(), threading.Event()

    def hold(stage):
        if stage == held:
            met.set()
            let_go.wait()

    def start_encoding(clips):
        hold("launches")
        finish = usual(clips)
        return lambda: hold("reading back") or finish()

    encoder.start_encoding = start_encoding
    with closing(
        VoiceEncoderWorker(encoder, torch.device("cpu"), 2, forwarded.append)
    ) as voice_worker:
        voice_worker._lane.wait = lambda: hold("device")
        for seed in range(num_jobs):
            voice_worker.await_room()
            request = Request("Hi.", cpu_engine.voice(recording(0.6, seed)))
            voice_worker.submit(
                Job(cpu_engine._client.preprocessor(request).split("Hi.")[0], None, 0)
            )
            met.wait()
        threading.Timer(0.1, let_go.set).start()
        voice_worker.await_room()
        assert let_go.is_set()
