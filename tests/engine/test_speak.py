"""Whole requests, one at a time and many."""

import asyncio
import gc
import wave
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

from tests.engine.helpers import (
    ENDLESS,
    TOKEN_SAMPLES,
    also_cosyvoice3_in_float32,
    assert_same_take,
    exactly,
    made_up_voice,
    recording,
    stall,
    wait_until,
    wait_until_empty,
)
from vocable import InputError, Request, Sampling, Speech
from vocable.engine.job import Job

LONG_TEXT = "The quick brown fox jumps over the lazy dog, and then it runs far away. " * 6


def test_speech_describes_itself_and_saves(engine, voice, tmp_path):
    speech = engine.speak(LONG_TEXT, voice, seed=5, sampling=exactly(3))
    texts, starts, ends, _ = zip(*speech.segments, strict=True)
    assert len(texts) > 1
    assert " ".join(texts) == LONG_TEXT.strip()
    assert (starts[0], ends[-1]) == (0, speech.duration_s)
    assert np.subtract(ends, starts) == pytest.approx(3 * TOKEN_SAMPLES / 24_000)
    assert 0 <= min(np.subtract(starts[1:], ends[:-1])) < 0.5
    assert len(speech.tokens) == 3 * len(texts)
    assert (speech.samples.dtype, speech.seed, speech.warnings) == (np.float32, 5, ())
    speech.save(tmp_path / "out.wav")
    with wave.open(str(tmp_path / "out.wav")) as file:
        assert file.getframerate() == speech.sample_rate == 24_000
        saved = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
    np.testing.assert_allclose(saved, speech.samples, atol=1e-4)


def test_the_reported_seed_repeats_a_take(engine, voice):
    first, other = engine.speak_many([Request("Hello.", voice, sampling=exactly(6))] * 2)
    assert first.tokens.tolist() != other.tokens.tolist()
    again = engine.speak("Hello.", voice, sampling=exactly(6), seed=first.seed)
    assert_same_take(engine, again, first)


def test_a_stream_reports_its_seed_too(cpu_engine, voice):
    (first,) = cpu_engine.stream("Hello.", voice, sampling=exactly(6))
    again = cpu_engine.speak("Hello.", voice, sampling=exactly(6), seed=first.seed)
    assert again.tokens.tolist() == first.tokens.tolist()


@also_cosyvoice3_in_float32
def test_a_request_in_a_mixed_batch_equals_itself_alone(engine, voice):
    other = engine.voice(recording(0.7, seed=1))
    requests = [
        Request("One.", voice, seed=1, sampling=exactly(9)),
        Request("Two and a half.", other, seed=2, speed=2, sampling=exactly(12, temperature=0.7)),
        Request("Three.", voice, seed=3, instruction="Shout", sampling=exactly(5, top_k=3)),
    ]
    together = list(engine.speak_many(requests))
    assert [len(speech.samples) / TOKEN_SAMPLES for speech in together] == [9, 6, 5]
    for request, speech in zip(requests, together, strict=True):
        assert_same_take(engine, speech, engine.speak(request))


def test_bad_requests_fail_in_their_turn_and_disturb_no_other(engine, voice):
    good = Request("Fine.", voice, seed=1, sampling=exactly(5))
    poisoned = Request("Bad.", made_up_voice(voice, "nan", poisoned=True), sampling=exactly(5))
    items = [poisoned, good, "", Request("Hi.", "nobody"), None, poisoned, good]
    results = list(engine.speak_many(items, return_errors=True))
    kinds = [Speech, Speech, InputError, InputError, InputError, Speech, Speech]
    assert [type(result) for result in results] == kinds
    assert [results[i].faults for i in (0, 1, 5, 6)] == [("not-finite",), ()] * 2
    strict = engine.speak_many([good, "", good])
    alone = next(strict)
    with pytest.raises(InputError, match="empty"):
        next(strict)
    assert_same_take(engine, results[1], alone)
    assert_same_take(engine, results[6], alone)
    wait_until_empty(engine)


def test_speak_many_reads_lazily_and_lets_go_when_closed(engine, voice, monkeypatch):
    monkeypatch.setattr(engine._client, "_window", 4)
    stall(engine, monkeypatch, after=8)
    numbers = count()
    results = engine.speak_many(
        Request("Hi.", voice, sampling=ENDLESS if i > 1 else exactly(5 - 3 * i)) for i in numbers
    )
    assert [len(next(results).tokens) for _ in range(2)] == [5, 2]
    results.close()
    assert next(numbers) <= 5
    wait_until_empty(engine)


@pytest.mark.parametrize(("filling_s", "num_taken"), [(1000, 3), (0, 1)])
def test_for_a_while_rows_fill_the_engine_before_any_comes_back(
    cpu_engine, voice, monkeypatch, filling_s, num_taken
):
    monkeypatch.setattr("vocable.engine.frontend.client._FILLING_S", filling_s)
    taken = []

    def rows():
        for number in range(5):
            taken.append(number)
            yield InputError("first") if number == 0 else Request("Hi.", voice, sampling=exactly(2))

    results = cpu_engine._client.speak_rows(rows(), 3)
    assert (str(next(results)), len(taken)) == ("first", num_taken)
    assert [len(speech.tokens) for speech in results] == [2] * 4


def test_an_input_that_raises_does_so_after_earlier_results(cpu_engine, voice):
    def requests():
        yield Request("Hi.", voice, sampling=exactly(2))
        raise OSError("disk")

    results = cpu_engine.speak_many(requests(), return_errors=True)
    assert len(next(results).tokens) == 2
    with pytest.raises(OSError, match="disk"):
        next(results)


def test_many_threads_each_get_their_own_and_nothing_is_kept(engine, voice):
    def work(n):
        if n % 3:
            return len(engine.speak("Hi.", voice, sampling=exactly(n)).tokens)
        return sum(len(c.tokens) for c in engine.stream("Hi.", voice, sampling=exactly(n)))

    def num_jobs():
        wait_until_empty(engine)
        gc.collect()
        return sum(type(thing) is Job for thing in gc.get_objects())

    before, lengths = num_jobs(), [1 + i % 5 for i in range(20)]
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(work, lengths)) == lengths
    assert num_jobs() <= before + 2  # a thread's variables may still name the last


def test_cancelling_one_task_frees_it_and_spares_another(engine, voice, jobs, monkeypatch):
    stall(engine, monkeypatch, after=8)

    async def main():
        doomed = asyncio.create_task(engine.aspeak("Long.", voice, sampling=ENDLESS))
        await asyncio.to_thread(wait_until, lambda: jobs and jobs[0].tokens)
        spared = asyncio.create_task(engine.aspeak("Short.", voice, sampling=exactly(4)))
        doomed.cancel()
        return await asyncio.gather(doomed, spared, return_exceptions=True)

    cancelled, speech = asyncio.run(main())
    assert isinstance(cancelled, asyncio.CancelledError)
    assert len(speech.tokens) == 4
    wait_until_empty(engine)


def test_a_model_that_does_not_stop_is_reported(cpu_engine, voice):
    sampling = Sampling(min_tokens=39)  # of the 40 that two tokens of text may take
    (warning,) = cpu_engine.speak("A.", voice, speed=4, sampling=sampling, raw=True).warnings
    assert "length limit" in warning


def test_speech_too_short_for_its_speed_is_empty(engine, voice):
    assert engine.speak("Hi.", voice, speed=4, sampling=exactly(1)).duration_s == 0


def test_mini_warns_once_of_each_thing_that_it_cannot_do(mini, voice):
    speech = mini.speak("Привет. " * 50, voice, instruction="Shout", sampling=exactly(3))
    assert len(speech.segments) > 1
    limits = [warning for warning in speech.warnings if warning.startswith("mini")]
    for warning, word in zip(limits, ["clone", "instruct", "English"], strict=True):
        assert word in warning
    assert mini.speak("Café.", "john", seed=0).warnings == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "..."}, "nothing to speak"),
        ({"text": b"Hi"}, "string"),
        ({"voice": 3}, "voice"),
        ({"speed": float("nan")}, "speed"),
        ({"seed": -1}, "seed"),
        ({"sampling": {}}, "Sampling"),
        ({"full_mask_ending": np.array([1, 0])}, "full_mask_ending"),
        ({"raw": "false"}, "raw"),
        ({"normalize": []}, "normalize"),
        ({"instruction": "x" * 2000}, "instruction"),
    ],
)
@pytest.mark.parametrize("method", ["speak", "stream"])
def test_bad_input_is_refused_by_name(cpu_engine, method, options, message):
    with pytest.raises(InputError, match=message):
        list(getattr(cpu_engine, method)(**{"text": "Hi."} | options))


@pytest.mark.parametrize(
    "settings", [{"top_k": 0}, {"top_k": 1.5}, {"top_p": 2}, {"min_tokens": 5, "max_tokens": 4}]
)
def test_absurd_sampling_is_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Sampling(**settings)
