"""Word times and the checks of words, as a caller sees them."""

import random
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.engine.helpers import also_cosyvoice3_in_float32, exactly, joined, speak_cached
from tests.text.test_words import FRAGMENTS, LEXICON
from vocable import Engine, InputError, Request, Sampling
from vocable.engine import calibration
from vocable.engine.alignment import Calibration, Limit
from vocable.engine.core import reviewer, streams
from vocable.engine.core.scheduler import Scheduler
from vocable.engine.core.timing import read_attention, time_units
from vocable.engine.faults import NotFiniteError
from vocable.engine.job import Job
from vocable.engine.local import LocalClient
from vocable.engine.speech import join
from vocable.models.voice.record import checked_once
from vocable.text.segments import passages

TEXT = "The baker carried the boxes upstairs before breakfast."
ANY_HEADS = Calibration(((0, 1), (2, 0), (2, 1)), 0, (Limit("skipped", 0.9, 0),))


def calibrated(engine, monkeypatch, found=ANY_HEADS):
    monkeypatch.setattr(engine._client, "info", engine._client.info._replace(calibration=found))


def starts(speech):
    return np.array([word.start_s for word in speech.words])


def loudness(speech, start_s, end_s):
    return speech.samples[round(start_s * 24_000) : round(end_s * 24_000)].std()


@also_cosyvoice3_in_float32
def test_decoding_records_what_a_prefill_of_the_same_tokens_shows(engine, voice, monkeypatch):
    calibrated(engine, monkeypatch)
    client, jobs = engine._client, []
    for i, text in enumerate([TEXT, "Hi.", "Not this one.", TEXT * 2, "Hello there."]):
        request = Request(text, voice, seed=i, sampling=exactly(9 + i), words=i != 2, raw=True)
        jobs.append(Job(replace(client.plan(request)[0][0], renders=False), None, 0))
        client.submit(jobs[-1])
    assert [bool(job.output.get().timing) for job in jobs] == [True, True, False, True, True]
    lm = client.pipeline.networks.lm
    for job in jobs[:2] + jobs[3:]:
        shown = calibration.attention_of(lm, calibration.take_of(job, lm), ANY_HEADS.heads)
        error = np.linalg.norm(np.concatenate(job.attention) - shown) / np.linalg.norm(shown)
        assert error < (1e-4 if lm.placement.device.type == "cpu" else 0.05)


@pytest.mark.parametrize("seed", range(12))
def test_any_texts_words_are_in_order_within_the_audio_and_all_there(
    cpu_engine, cpu3_engine, voice, monkeypatch, seed
):
    rng, engine = random.Random(seed), (cpu_engine, cpu3_engine)[seed % 2]
    calibrated(engine, monkeypatch, ANY_HEADS if seed % 3 else Calibration())
    text = "So " + "".join(rng.choices(FRAGMENTS, k=rng.randint(0, 14)))
    options = {"lexicon": LEXICON, "speed": rng.choice([1, 1, 1.7, 4]), "seed": seed, "retries": 0}
    request = Request(
        text, voice, words=True, sampling=Sampling(max_tokens=rng.randint(1, 30)), **options
    )
    cuts = [0, *sorted(rng.choices(range(len(text)), k=5)), len(text)]
    pieces = [text[a:b] for a, b in pairwise(cuts)]
    reading = engine._client.preprocessor(request).text_options
    expected = [word[:3] for passage in passages(text, reading) for word in passage.words]
    chunks = list(engine.stream(pieces, voice, words=True, sampling=request.sampling, **options))
    for speech in engine.speak(request), join(chunks):
        assert [(w.text, w.start_char, w.end_char) for w in speech.words] == expected
        times = [0, *(t for w in speech.words for t in (w.start_s, w.end_s)), speech.duration_s]
        assert min(np.diff(times)) > -1e-9
        assert {word.is_estimated for word in speech.words} == {seed % 3 == 0}
    ends_s = np.cumsum([chunk.duration_s for chunk in chunks])
    assert all(
        w.start_s <= at + 1e-9 for c, at in zip(chunks, ends_s, strict=True) for w in c.words
    )


@pytest.mark.parametrize(("seed", "slow_s"), [(0, 0), (1, np.inf)], ids=["slow", "fast"])
def test_a_streams_words_come_with_their_audio_and_as_in_the_whole_take(
    mini, monkeypatch, seed, slow_s
):
    """A fast device sends the first chunk while the long first word is still being decoded."""
    text = "Congratulations on winning the prize, although nobody in the village expected it."
    whole = mini.speak(text, seed=seed, words=True, raw=True)
    decoded_s = []

    def timed(job, *arguments):
        decoded_s.append(len(job.tokens) / 25)
        return time_units(job, *arguments)

    monkeypatch.setattr(streams, "_SLOW_S", slow_s)
    monkeypatch.setattr(reviewer, "time_units", timed)
    chunks = list(mini.stream(text, seed=seed, words=True, raw=True))
    ends_s = np.cumsum([chunk.duration_s for chunk in chunks])
    given = [
        (word, at - chunk.duration_s, known_s)
        for chunk, at, known_s in zip(chunks, ends_s, decoded_s, strict=True)
        for word in chunk.words
    ]
    assert len(chunks) > 1
    for (word, sent_s, known_s), right in zip(given, whole.words, strict=True):
        assert sent_s <= right.start_s + 0.04
        assert word.start_s == pytest.approx(right.start_s, abs=0.09)
        if right.text[-1].isalpha():  # the others may take in a pause that is not rendered yet
            assert word.end_s == pytest.approx(min(right.end_s, known_s), abs=0.09)


def test_words_stay_within_a_stream_that_overflows(mini, monkeypatch):
    renderer = mini._client.pipeline.renderer
    collect = renderer.collect
    spoilt = lambda: ((s, NotFiniteError() if s.start else made) for s, made in collect())  # noqa: E731
    monkeypatch.setattr(renderer, "collect", spoilt)
    speech = join(list(mini.stream(TEXT, seed=1, words=True)))
    times = [t for word in speech.words for t in (word.start_s, word.end_s)]
    assert (speech.faults, len(speech.words)) == (("not-finite",), 8)
    assert (times, times[-1]) == (sorted(times), speech.duration_s)


def test_reading_attention_early_changes_nothing(cpu_engine, voice, monkeypatch):
    calibrated(cpu_engine, monkeypatch, ANY_HEADS._replace(limits=(Limit("skipped", -9, 0),)))
    request = Request("One two three.", voice, seed=0, sampling=exactly(12), words=True, retries=0)
    expected, launch = cpu_engine.speak(request), Scheduler.launch

    def reading(scheduler, now):
        for job in scheduler.jobs:
            if job.tokens:
                read_attention(job)
        return launch(scheduler, now)

    monkeypatch.setattr(Scheduler, "launch", reading)
    found = cpu_engine.speak(request)
    assert (found.words, found.warnings) == (expected.words, expected.warnings)
    assert "seems to skip" in found.warnings[-1]


def test_words_change_no_sample_and_are_not_given_unasked(mini):
    asked, plain = mini.speak(TEXT, seed=1, words=True), mini.speak(TEXT, seed=1)
    assert np.array_equal(asked.samples, plain.samples)
    assert ([word.text for word in asked.words], plain.words) == (TEXT.split(), ())
    assert asked.warnings == ()
    assert min(word.end_s - word.start_s for word in asked.words) > 0.05


def test_times_survive_pauses_trimming_readings_speed_and_streaming(mini):
    text = "[pause 0.7s] It cost **$3.50** at IKEA. [pause 2s] Then we left."
    options = {"seed": 2, "words": True, "lexicon": {"IKEA": "the big shop"}}
    speech = mini.speak(text, **options)
    assert [text[w.start_char : w.end_char] for w in speech.words] == re.findall(
        r"It|cost|\$3.50|at|IKEA\.|Then|we|left\.", text
    )
    _, _, price, _, shop, then, *_ = speech.words
    assert price.end_s - price.start_s > 1
    assert (speech.words[0].start_s >= 0.7, then.start_s - shop.end_s >= 2) == (True, True)
    for word in speech.words:
        assert loudness(speech, word.start_s, word.end_s) > 10 * loudness(
            speech, shop.end_s + 0.1, then.start_s
        )
    usual, fast = (mini.speak(TEXT, seed=2, words=True, speed=speed) for speed in (1, 2))
    assert starts(fast) == pytest.approx(starts(usual) / 2, abs=0.06)
    assert starts(join(list(mini.stream(TEXT, seed=2, words=True)))) == pytest.approx(
        starts(usual), abs=0.09
    )


def test_times_follow_the_audio_where_silences_are_cut(mini, monkeypatch):
    whole = mini.speak(TEXT, seed=1, words=True, raw=True)
    first, end = (round(25 * whole.words[i].start_s) for i in (2, 5))
    prompts = mini._client.info.prompts
    family = replace(prompts._family, quiet_tokens=frozenset(whole.tokens[first:end].tolist()))
    monkeypatch.setattr(prompts, "_family", family)
    cut = mini.speak(TEXT, seed=1, words=True, raw=True)
    lost_s = whole.duration_s - cut.duration_s
    assert lost_s > 0.4
    assert starts(cut)[:2] == pytest.approx(starts(whole)[:2], abs=0.05)
    assert starts(cut)[6:] == pytest.approx(starts(whole)[6:] - lost_s, abs=0.05)


def test_cached_takes_keep_their_times_and_those_without_any_are_made_again(mini, tmp_path):
    def run(**options):
        synthesis = speak_cached(
            mini, Request(f"{TEXT}\n\nGood night.", seed=0, **options), tmp_path
        )
        words = join(list(synthesis.chunks())).words
        assert bool(synthesis._kept) == bool(synthesis.num_reused)  # all made together
        return words, synthesis.num_reused

    assert run() == ((), 0)
    words, num_reused = run(words=True)
    assert (len(words), num_reused) == (10, 0)
    assert (run(words=True), run()) == ((words, 2), ((), 2))


@pytest.fixture(scope="module")
def good(mini):
    return mini.speak(TEXT, seed=1, words=True, raw=True)


@pytest.fixture
def misspeak(mini, good, monkeypatch):
    """Two words of the first takes are cut out or doubled, with the attention that follows."""
    client = mini._client
    decoder, lm, heads = (
        client.pipeline.decoder,
        client.pipeline.networks.lm,
        client.calibrate().heads,
    )
    collect = decoder.collect
    cuts = (round(25 * good.words[i].start_s) for i in (4, 6))

    def plant(fault, num_takes):
        tokens, seeds = calibration.PLANTS[fault](good.tokens.tolist(), *cuts), []

        def spoilt():
            for job, new, ended in collect():
                if not job.drawn:
                    seeds.append(job.segment.seed)
                if len(seeds) <= num_takes:
                    decoder.release(job)
                    take = calibration.take_of(job, lm)._replace(tokens=tokens)
                    job.attention, new, ended = (
                        [calibration.attention_of(lm, take, heads)],
                        tokens,
                        True,
                    )
                yield job, new, ended

        monkeypatch.setattr(decoder, "collect", spoilt)
        return seeds

    return plant


@pytest.mark.parametrize("fault", ["skipped", "repeated"])
def test_with_words_alone_it_is_a_warning_that_names_them(mini, misspeak, fault):
    seeds, speech = misspeak(fault, 1), mini.speak(TEXT, seed=1, words=True)
    assert (len(seeds), speech.faults) == (1, ())
    assert re.search(rf"seems to {fault[:4]}\w* '[^']*upstairs", speech.warnings[0])


@pytest.mark.parametrize("fault", ["skipped", "repeated"])
@pytest.mark.parametrize("num_bad", [1, 3])
def test_checked_it_is_retried_like_any_fault(mini, misspeak, fault, num_bad):
    seeds, speech = misspeak(fault, num_bad), mini.speak(TEXT, seed=1, check_words=True)
    assert (len(seeds), speech.faults) == ((2, ()) if num_bad == 1 else (3, (fault,)))
    assert speech.duration_s - 0.35 < speech.words[-1].end_s <= speech.duration_s


def test_a_stream_reports_it_and_goes_on(mini, misspeak):
    seeds, chunks = misspeak("skipped", 1), list(mini.stream(TEXT, seed=1, check_words=True))
    assert (len(seeds), chunks[-1].faults, chunks[-1].is_incomplete) == (1, ("skipped",), False)
    assert len(joined(chunks)) > 24_000


def test_calibration_waits_for_the_first_words_and_is_remembered(mini, monkeypatch, tmp_path):
    calls, learnt = [], mini._client.calibrate()
    monkeypatch.setenv("VOCABLE_HOME", str(tmp_path))
    monkeypatch.setattr(LocalClient, "_learn", lambda *_: (calls.append(1), learnt)[1])
    found = []
    for count in (0, 1):
        with Engine.load("mini", device="cpu") as engine:
            engine.speak("Hi there.")
            assert len(calls) == count
            assert not engine.speak("Hi there.", words=True).words[0].is_estimated
            found.append(engine._client.info.calibration)
    assert (len(calls), found[0]) == (1, found[1])
    assert [limit.fault for limit in found[0].limits if limit.caught >= 0.8] == [
        "skipped",
        "repeated",
    ]


@pytest.mark.parametrize(
    "first",
    [Calibration(), [], [[[99, 0]], 0.9, []], [[[0, 0.0]], 0.9, []], [[], 0.9, [["x"]]]],
    ids=range(5),
)
def test_a_failed_calibration_or_a_damaged_record_is_not_kept(mini, tmp_path, monkeypatch, first):
    monkeypatch.setenv("VOCABLE_HOME", str(tmp_path))
    lm, files = mini._client.pipeline.networks.lm, list(mini._client._lm_files)
    if first == Calibration():
        assert "tried again" in calibration.describe(calibration.remembered(files, lm, Calibration))
    else:
        checked_once(files[0], calibration._SUBJECT, lambda: first, lambda found: found is not None)
    assert calibration.remembered(files, lm, lambda: ANY_HEADS) == ANY_HEADS
    assert calibration.remembered(files, lm, Calibration) == ANY_HEADS


def test_a_calibration_that_fails_gives_estimated_times(mini, monkeypatch, caplog):
    def failing(*_):
        raise torch.OutOfMemoryError("No room.")

    calibrated(mini, monkeypatch, None)
    monkeypatch.setattr(mini._client, "_lm_files", {Path("gone.pt"): 0})
    monkeypatch.setattr(calibration, "requests", lambda _: [])
    monkeypatch.setattr(calibration, "calibrate", failing)
    assert mini.speak("Hi there.", words=True).words[0].is_estimated
    assert "estimated: No room." in caplog.text


def test_a_model_whose_heads_follow_nothing_gets_estimated_times(cpu_engine, voice, monkeypatch):
    rng, client = np.random.default_rng(0), cpu_engine._client
    calibrated(cpu_engine, monkeypatch, Calibration())
    segment = client.plan(Request(TEXT, voice, words=True))[0][0]
    tokens = rng.integers(6561, size=(8, 80)).tolist()
    takes = [calibration.Take(segment.source.ids, one, segment.script) for one in tokens]
    found = calibration.calibrate(client.pipeline.networks.lm, takes)
    assert (found.heads, abs(found.score) < 0.02) == ((), True)
    assert "estimated" in calibration.describe(found)
    speech = cpu_engine.speak(TEXT, voice, check_words=True, sampling=exactly(70), seed=0)
    assert ([word.is_estimated for word in speech.words], speech.faults) == ([True] * 8, ())
    assert speech.warnings[0].startswith("Word times are estimated")
    the, baker, *_, last = speech.words
    assert baker.end_s - baker.start_s > the.end_s - the.start_s > 0.1
    assert last.end_s == pytest.approx(speech.duration_s, abs=0.1)


def test_the_options_must_be_switches(cpu_engine):
    with pytest.raises(InputError, match="check_words"):
        cpu_engine.speak("Hi.", check_words="yes")
