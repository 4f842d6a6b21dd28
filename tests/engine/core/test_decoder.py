"""The token source, short of slots, pages and memory."""

import gc

import numpy as np
import pytest
import torch

from tests.engine.helpers import exactly, made_up_voice, make_job
from vocable import SynthesisError
from vocable.engine.alignment import Calibration
from vocable.engine.calibration import attention_of, take_of
from vocable.engine.core import decoder as decoder_module
from vocable.engine.core.decoder import Decoder
from vocable.engine.core.graphs import GraphRunner
from vocable.engine.core.limit import AdaptiveLimit
from vocable.engine.job import Job
from vocable.kernels.decoding import PAGE_TOKENS
from vocable.models.runner import Runner


class Cramped(Runner):
    """Runs out of memory above so many rows of decoding, or of prefill."""

    def __init__(self, rows=1000, prefill=10_000):
        self.most, self.num_refused = {"_step": rows, "_fill_cache": prefill}, 0

    def __call__(self, function, *args, times=1):
        if args[0].shape[1] > self.most[function.__name__]:
            self.num_refused += 1
            raise torch.OutOfMemoryError
        return super().__call__(function, *args, times=times)


@pytest.fixture(scope="module")
def new_jobs(cpu_engine, voice):
    speaker = made_up_voice(voice, "decoder")
    settings = [{}, {"repetition_penalty": 3, "top_k": 5}, {"temperature": 0}, {}]
    return lambda: [
        make_job(cpu_engine, speaker, seed=i, sampling=exactly(45 + i, **options))
        for i, options in enumerate(settings)
    ]


@pytest.fixture(scope="module")
def lm(cpu_engine):
    return cpu_engine._client.pipeline.networks.lm


@pytest.fixture(scope="module")
def expected(lm, new_jobs):
    return [decode(Decoder(lm, Runner(), 1, 8), [job])[0] for job in new_jobs()]


def decode(decoder, jobs, before_burst=lambda waiting, burst: None, depth=1):
    """Each job's tokens, or its error."""
    pages, results = decoder._pages, {}
    all_slots, all_pages = sorted(pages.free_slots), sorted(pages.free_pages)
    for burst in range(2000):
        if not (waiting := [job for job in jobs if job not in results]):
            assert (sorted(pages.free_slots), sorted(pages.free_pages)) == (all_slots, all_pages)
            return [results[job] for job in jobs]
        before_burst(waiting, burst)
        decoder.advance(waiting, gently=False)
        for job, tokens, ended in decoder.collect() if burst % depth == 0 else ():
            if isinstance(tokens, SynthesisError):
                results[job] = tokens
            else:
                job.extend(tokens)
                if ended:
                    results[job] = job.tokens
    pytest.fail("decoding never ended")


@pytest.mark.parametrize(("num_slots", "num_pages", "depth"), [(2, 50, 1), (4, 3, 1), (3, 6, 2)])
def test_preemption_and_poisoned_free_pages_change_nothing(
    lm, new_jobs, expected, num_slots, num_pages, depth
):
    decoder, allocations = Decoder(lm, Runner(), num_slots, num_pages), set()

    def meddle(waiting, burst):
        turn = burst // 15 % len(waiting)
        waiting[:] = waiting[turn:] + waiting[:turn]
        allocations.update(decoder._allocations.values())
        with torch.inference_mode():
            pages = decoder._cache.unflatten(1, (-1, PAGE_TOKENS))
            pages[:, [0, *decoder._pages.free_pages]] = torch.nan

    assert decode(decoder, new_jobs(), meddle, depth) == expected
    assert len(allocations) > len(expected)


@pytest.mark.parametrize(("num_slots", "num_pages"), [(4, 50), (3, 6)])
def test_attention_is_recorded_in_order_through_bursts_and_preemption(
    cpu_engine, lm, voice, monkeypatch, num_slots, num_pages
):
    heads = (0, 1), (2, 0), (2, 1)
    client, speaker = cpu_engine._client, made_up_voice(voice, "decoder")
    monkeypatch.setattr(client, "info", client.info._replace(calibration=Calibration(heads)))
    jobs = [
        make_job(cpu_engine, speaker, "Go" + " x" * i, words=True, sampling=exactly(45 + i))
        for i in range(4)
    ]
    decoder = Decoder(lm, Runner(), num_slots, num_pages)
    decoder._few_steps, decoder._most_steps = 4, 16  # as on a GPU
    decoder._trace = decoder._trace.repeat(1, 16, 1, 1)

    def meddle(waiting, burst):
        monkeypatch.setattr(decoder_module, "_CROWD", 0 if burst % 4 == 1 else 100)
        if burst % 3:
            waiting.reverse()

    tokens = decode(decoder, jobs, meddle, depth=2)
    for job, drawn in zip(jobs, tokens, strict=True):
        alone = Job(job.segment, None, 0, features=job.features)
        assert decode(Decoder(lm, Runner(), 1, 8), [alone]) == [drawn]
    assert len({len(job.prompt.ids) % 4 for job in jobs}) > 1
    for job in jobs:
        shown = attention_of(lm, take_of(job, lm), heads)
        np.testing.assert_allclose(np.concatenate(job.attention), shown, atol=1e-5)


@pytest.mark.parametrize(("gently", "bursts"), [(False, [1, 1, 1, 4]), (True, [4, 4, 4, 4])])
def test_rows_that_wait_for_their_prefill_miss_few_steps_unless_anyone_listens(
    lm, new_jobs, expected, gently, bursts
):
    decoder, jobs, seen = Decoder(lm, Runner(), 4, 50), new_jobs(), []
    decoder._few_steps, decoder._most_steps = 4, 16  # as on a GPU
    decoder._max_prefill = AdaptiveLimit(1)  # so one prompt at a time
    for _ in jobs:
        decoder.advance(jobs, gently)
        for job, tokens, _ in decoder.collect():
            job.extend(tokens)
        seen.append(len(tokens))
    assert seen == bursts
    assert [job.tokens for job in jobs] == [e[: sum(bursts[i:])] for i, e in enumerate(expected)]


@pytest.mark.gpu
def test_long_bursts_replay_the_same_tokens_and_attention(cuda_engine, voice, monkeypatch):
    client, speaker = cuda_engine._client, made_up_voice(voice, "decoder")
    lm, calibration = client.pipeline.networks.lm, Calibration(((0, 1), (2, 0)))
    monkeypatch.setattr(client, "info", client.info._replace(calibration=calibration))

    def takes(crowd):
        torch.cuda.synchronize()
        gc.collect()  # an earlier graph must not be freed during a capture
        monkeypatch.setattr(decoder_module, "_CROWD", crowd)
        options = {"words": True, "sampling": exactly(45), "seed": 1}
        jobs = [make_job(cuda_engine, speaker, "Go" + " x" * i, **options) for i in range(4)]
        tokens = decode(
            Decoder(lm, GraphRunner(lm.ops), 4, 50), jobs, lambda *_: torch.cuda.synchronize()
        )
        return len(jobs[0].attention), tokens, [np.concatenate(job.attention) for job in jobs]

    (num_long, *long), (num_short, *short) = takes(0), takes(100)
    assert (num_long, num_short) == (3, 12)
    np.testing.assert_equal(long, short)


def test_overflow_in_one_row_fails_that_job_alone(lm, new_jobs, expected):
    decoder, jobs = Decoder(lm, Runner(), 4, 50), new_jobs()

    def meddle(_, burst):
        if burst == 5:
            page = decoder._pages.table[decoder._allocations[jobs[0]].slot, 0]
            with torch.inference_mode():
                decoder._cache[:, page * PAGE_TOKENS] = torch.nan

    error, *others = decode(decoder, jobs, meddle)
    assert "overflowed" in str(error)
    assert others == expected[1:]


@pytest.mark.parametrize("room", [{"rows": 2}, {"prefill": 50}])
def test_running_out_of_memory_shrinks_the_batch(lm, new_jobs, expected, room):
    run = Cramped(**room)
    assert decode(Decoder(lm, run, 4, 50), new_jobs()) == expected
    assert 0 < run.num_refused < 4


@pytest.mark.parametrize("room", [{"rows": 0}, {"prefill": 0}])
def test_jobs_that_cannot_fit_fail_clearly(lm, new_jobs, room):
    errors = decode(Decoder(lm, Cramped(**room), 4, 50), new_jobs())
    assert all("out of memory" in str(error) for error in errors)


def test_a_prompt_that_cannot_fit_does_not_shrink_the_batch(
    cpu_engine, voice, lm, new_jobs, expected
):
    decoder, sizes = Decoder(lm, Cramped(prefill=200), 8, 50), []
    huge = make_job(cpu_engine, made_up_voice(voice, "huge", 300), sampling=exactly(5))
    *others, error = decode(
        decoder, [*new_jobs(), huge], lambda *_: sizes.append(len(decoder._allocations))
    )
    assert "out of memory" in str(error)
    assert others == expected
    assert sizes[30] == 4
