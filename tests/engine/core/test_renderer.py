"""Rendering given tokens: seams, shared prefixes, bad numbers and lack of memory."""

import numpy as np
import pytest
import torch

from tests.engine.helpers import (
    also_cosyvoice3_in_float32,
    assert_same_sound,
    made_up_voice,
    make_job,
)
from tests.parity.test_flow import random_utterance
from vocable import Engine, SynthesisError
from vocable.engine.core.graphs import GraphRunner
from vocable.engine.core.renderer import Renderer
from vocable.engine.core.scheduler import Scheduler
from vocable.engine.job import Span
from vocable.models.runner import Runner
from vocable.models.vocoder.windows import Excerpt


class Cramped(Runner):
    """Runs out of memory above so many frames of flow."""

    def __init__(self, most):
        self.most, self.num_refused = most, 0

    def __call__(self, function, *args, times=1):
        if function.__name__ == "_step" and len(args[0]) > self.most:
            self.num_refused += 1
            raise torch.OutOfMemoryError
        return super().__call__(function, *args, times=times)


class NoSource:
    num_queued = 0

    def collect(self):
        return ()

    def release(self, job):
        pass


def new_renderer(engine, run=None, prefix_bytes=1 << 30, **options):
    networks = engine._client.pipeline.networks
    sizes = {"max_frames": 1024, "vocoder_frames": 256, "prefix_bytes": prefix_bytes}
    return Renderer(networks.flow, networks.vocoder, run or Runner(), **sizes, **options)


def render(renderer, *jobs, start=0, end=None):
    """One render of each job's span, by default to its end."""
    assert renderer.submit([Span(job, start, end or len(job.tokens), not end) for job in jobs])
    results = []
    while len(results) < len(jobs):
        results += [samples for _, samples in renderer.collect()]
    return results


def schedule(renderer, jobs):
    scheduler = Scheduler(NoSource(), renderer)
    for job in jobs:
        scheduler.add(job, 0.0)
    for _ in range(50):
        scheduler.launch(0)
        scheduler.collect(0)
        scheduler.deliver()
    assert not scheduler.busy


@pytest.mark.parametrize("speed", [1, 0.7])
@also_cosyvoice3_in_float32
def test_a_streams_waveform_is_one_vocoder_call_on_its_mel(engine, voice, monkeypatch, speed):
    renderer, vocoder, mels = new_renderer(engine), engine._client.pipeline.networks.vocoder, []
    excite = vocoder._excite
    monkeypatch.setattr(vocoder, "_excite", lambda m, run: (mels.extend(m), excite(m, run))[1])
    job = make_job(engine, made_up_voice(voice, "a"), tokens=44, streamed=True, speed=speed)
    first = renderer.first_end(job)
    spans = [(0, first), (first, 37), (37, None)]
    samples = np.concatenate([render(renderer, job, start=a, end=b)[0] for a, b in spans])
    with torch.inference_mode():
        at_once = vocoder([Excerpt(mels[-1], 0, len(mels[-1]), job.segment.seed)], Runner(), 1024)
    assert_same_sound(engine, samples, at_once.flatten().cpu().numpy())


@pytest.mark.parametrize("streamed", [False, True])
def test_a_span_in_slices_equals_itself_at_once_whatever_runs_between(engine, voice, streamed):
    def job(num_tokens=40):
        speaker = made_up_voice(voice, "a", 30, name="a")
        return make_job(engine, speaker, tokens=num_tokens, streamed=streamed, speed=0.25)

    (expected,) = render(new_renderer(engine), job())
    is_cuda = engine._client.pipeline.networks.flow.device.type == "cuda"
    run = GraphRunner(engine._client.pipeline.networks.flow.ops) if is_cuda else None
    renderer, span, num_slices, samples = (
        new_renderer(engine, run),
        Span(job(), 0, 40, True),
        0,
        None,
    )
    while samples is None:
        assert renderer.submit([span], sliced=True)
        while not (found := list(renderer.collect())):
            pass
        ((_, samples),), num_slices = found, num_slices + 1
        if num_slices in (2, 11):
            render(renderer, job(40 if is_cuda else 2))  # on a GPU, through the same graphs
    assert num_slices > 12
    assert_same_sound(engine, samples, expected)


def test_a_long_span_lets_a_later_short_one_pass_and_can_be_dropped(cpu_engine, voice):
    renderer, speaker = new_renderer(cpu_engine), made_up_voice(voice, "a", 30, name="a")
    scheduler = Scheduler(NoSource(), renderer)
    long = make_job(cpu_engine, speaker, tokens=140, speed=0.25)
    short = make_job(cpu_engine, speaker, tokens=2)
    for now, job in enumerate([long, short]):
        scheduler.add(job, now)
        scheduler.launch(now)
        scheduler.collect(now + 1)
        scheduler.deliver()
    assert (long.output.ready(), short.output.ready()) == (False, True)
    long.cancel()
    scheduler.launch(9)
    assert not scheduler.busy
    assert not renderer._unfinished


@also_cosyvoice3_in_float32
def test_a_nan_reaches_neither_neighbours_nor_the_shared_prefix(engine, voice):
    def job(poisoned=False, key="shared"):
        speaker = made_up_voice(voice, key, 30, name=key, poisoned=poisoned)
        return make_job(engine, speaker, tokens=5, streamed=True)

    (expected,) = render(new_renderer(engine, prefix_bytes=0), job())
    renderer = new_renderer(engine)
    before, beside, after = render(renderer, job(True), job(), job(True, "other"))
    assert isinstance(before, SynthesisError)
    assert isinstance(after, SynthesisError)
    assert renderer._prefixes.num_frames(job()) == 0
    (filling,) = render(renderer, job())
    assert renderer._prefixes.num_frames(job()) == 50
    error, cached = render(renderer, job(True, "other"), job())
    assert isinstance(error, SynthesisError)
    for samples in (beside, filling, cached):
        assert_same_sound(engine, samples, expected)


@also_cosyvoice3_in_float32
def test_a_whole_span_in_a_mixed_batch_equals_itself_alone(engine, voice):
    renderer = new_renderer(engine)
    job = make_job(engine, made_up_voice(voice, "a"), tokens=8)
    other = make_job(engine, made_up_voice(voice, "b", 20), tokens=5, streamed=True, speed=2)
    assert_same_sound(engine, render(renderer, other, job)[1], render(renderer, job)[0])


@pytest.mark.gpu
def test_a_warm_engine_has_tabulated_the_first_unguided_step(small3_folder):
    with Engine.load(small3_folder, device="cuda") as engine, torch.inference_mode():
        flow, random = engine._client.pipeline.networks.flow, np.random.default_rng(0)
        batch = [random_utterance(random, 0, count) for count in (1, 40, 100, 180, 200)]
        ours = torch.cat(next(flow.solve(batch, Runner(), 1)))
        flow._opening.mul_(2)
        spoilt = torch.cat(next(flow.solve(batch, Runner(), 1)))
        flow._opening = flow._opening[:0]
        usual = torch.cat(next(flow.solve(batch, Runner(), 1)))
    assert (ours - usual).abs().max() < 5e-4 < (spoilt - usual).abs().mean()


def test_one_off_voices_do_not_push_out_a_named_ones_prefix(cpu_engine, voice):
    flow = cpu_engine._client.pipeline.networks.flow
    prefixes = new_renderer(cpu_engine, prefix_bytes=2 * flow.prefixes.num_bytes(50))._prefixes

    def use(key, name=None):
        job = make_job(cpu_engine, made_up_voice(voice, key, 30, name=name), streamed=True)
        past, keep = prefixes.lend(job, True)
        prefixes.settle(job, True)
        return "read" if past else "filled" if keep else "none"

    assert [use("saved", "saved") for _ in range(2)] == ["filled", "read"]
    assert [use("guest") for _ in range(3)] == ["none", "filled", "read"]
    assert {use(f"guest {i // 2}") for i in range(10)} == {"none"}
    assert [use("new", "new"), use("saved", "saved"), use("guest")] == ["filled", "read", "none"]


def test_running_out_of_memory_shrinks_the_batch_for_a_while(cpu_engine, voice, monkeypatch):
    run, speaker = Cramped(70), made_up_voice(voice, "a")
    renderer = new_renderer(cpu_engine, run)
    jobs = [make_job(cpu_engine, speaker, tokens=n) for n in (2, 60, 2, 3)]
    schedule(renderer, jobs)
    with pytest.raises(SynthesisError, match="out of memory"):
        jobs.pop(1).output.get()
    assert [len(job.output.get().samples) for job in jobs] == [1920, 1920, 2880]
    assert renderer.capacity(None) < 128
    monkeypatch.setattr("vocable.engine.core.limit.time.monotonic", lambda: float("inf"))
    assert renderer.capacity(None) == 1024


def test_with_no_memory_at_all_the_smallest_spans_fail_too(cpu_engine, voice):
    jobs = [make_job(cpu_engine, made_up_voice(voice, "a"), tokens=1) for _ in range(2)]
    schedule(new_renderer(cpu_engine, Cramped(0)), jobs)
    for job in jobs:
        with pytest.raises(SynthesisError, match="out of memory"):
            job.output.get()


def test_a_prefix_that_does_not_fit_is_done_without(cpu_engine, voice, monkeypatch):
    def no_room(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(cpu_engine._client.pipeline.networks.flow.prefixes, "new", no_room)
    renderer = new_renderer(cpu_engine)
    renderer._vocoder_frames.lower(128)
    job = make_job(cpu_engine, made_up_voice(voice, "a", 30, name="a"), tokens=1, streamed=True)
    schedule(renderer, [job])
    assert len(job.output.get().samples) == 960


def test_a_segment_without_tokens_is_empty_and_teaches_no_pace(cpu_engine, voice):
    renderer = new_renderer(cpu_engine)
    (samples,) = render(renderer, make_job(cpu_engine, made_up_voice(voice, "a"), tokens=0))
    assert (len(samples), renderer.pace.frames_per_s) == (0, 0)
