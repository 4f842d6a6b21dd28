"""What the flow keeps: streams' states, compact prefixes, and the memory that they lie in."""

import random

import numpy as np
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from tests.engine.core.test_renderer import new_renderer, render, schedule
from tests.engine.helpers import (
    also_cosyvoice3_in_float32,
    assert_same_sound,
    is_exact,
    made_up_voice,
    make_job,
)
from tests.parity.test_flow import random_utterance
from vocable.engine.core import arena, prefixes
from vocable.engine.core.arena import Arena
from vocable.engine.job import Span
from vocable.kernels.packing import Column
from vocable.models.flow import Flow
from vocable.models.runner import Runner
from vocable.models.token_encoder import Tokens

CPU = torch.device("cpu")


@pytest.fixture
def solved(monkeypatch):
    """For each utterance: the frames of its pasts, and those that it keeps."""
    seen, solve = [], Flow.solve

    def watched(flow, batch, *args):
        seen.extend(([p.num_frames for p in u.pasts], u.keep and u.keep.num_frames) for u in batch)
        return solve(flow, batch, *args)

    monkeypatch.setattr(Flow, "solve", watched)
    return seen


def streamed_mel(renderer, job, ends):
    for start, end in zip((0, *ends), ends, strict=False):
        render(renderer, job, start=start, end=end)
    return renderer._progress[job].mel


def assert_same_mel(engine, actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4 if is_exact(engine) else 0.03)


@also_cosyvoice3_in_float32
def test_a_stream_solves_each_whole_chunk_once(engine, voice, solved):
    def job(name=None):
        speaker = made_up_voice(voice, f"{name}", 30, name=name)
        return make_job(engine, speaker, tokens=80, streamed=True)

    for name, plan in (
        (None, [([], 100), ([100], 50), ([150], 50)]),
        ("a", [([50], 50), ([50, 50], 50), ([50, 100], 50)]),
    ):
        renderer, ours, ends = new_renderer(engine), job(name), (22, 45, 70)
        if name:
            render(renderer, job(name), end=1)
        expected = streamed_mel(new_renderer(engine, prefix_bytes=0), job(name), ends)
        solved.clear()
        assert_same_mel(engine, streamed_mel(renderer, ours, ends), expected)
        assert solved == plan
        assert renderer.cost(ours, 300) == 2 * 330 + renderer._flow.context_rows - 200
        renderer.release(ours)
        assert renderer.cost(ours, 300) > 2 * 300


@pytest.mark.parametrize(("clips", "kept"), [("aa", [50, None]), ("ab", [None, None])])
def test_the_first_segment_fills_a_prefix_that_the_next_will_need(
    cpu_engine, voice, solved, clips, kept
):
    jobs = [make_job(cpu_engine, made_up_voice(voice, clip, 30), tokens=2) for clip in clips]
    schedule(new_renderer(cpu_engine, chunks_whole=True), jobs)
    assert [frames for _, frames in solved] == kept


def test_a_stream_without_room_solves_the_rest_again(cpu_engine, voice, solved):
    def job():
        return make_job(cpu_engine, made_up_voice(voice, "a", 20), tokens=60, streamed=True)

    room = 3 * cpu_engine._client.pipeline.networks.flow.prefixes.num_bytes(50)
    ours = streamed_mel(new_renderer(cpu_engine, prefix_bytes=room), job(), (5, 30, 55))
    assert solved == [([], 50), ([50], None), ([50], None)]
    expected = streamed_mel(new_renderer(cpu_engine, prefix_bytes=0), job(), (5, 30, 55))
    assert_same_mel(cpu_engine, ours, expected)


@pytest.mark.parametrize(
    "engine", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
def test_voices_that_do_not_fit_take_turns_in_compact_form(engine, voice, solved, monkeypatch):
    layout = engine._client.pipeline.networks.flow.prefixes
    full, compact = layout.num_bytes(50) + 512, layout.num_bytes(50, compact=True) + 512
    monkeypatch.setattr(prefixes, "_UNCOMPRESSED_BYTES", full)
    monkeypatch.setattr(prefixes, "_COMPACT_SHARE", 1)
    renderer = new_renderer(engine, prefix_bytes=full + 2 * compact)

    def mels(names):
        speakers = [made_up_voice(voice, name, 30, name=name) for name in names]
        jobs = [make_job(engine, speaker, tokens=9, streamed=True) for speaker in speakers]
        render(renderer, *jobs, end=5)
        return [renderer._progress[job].mel for job in jobs]

    a, b, _ = (mels(name)[0] for name in "abc")
    assert_same_mel(engine, mels("aba"), [a, b, a])
    # The third has no room for a compact form, and must not keep the others from being expanded.
    assert solved == [([], 50)] * 3 + [([50], None)] * 3
    assert compact < full


def test_each_steps_table_leads_kernels_to_the_unfolded_prefix(cpu_engine):
    flow, found = cpu_engine._client.pipeline.networks.flow, []
    compact = flow.prefixes.new(50, compact=True)
    past = flow.prefixes.unfolded(compact, flow.prefixes.new(50).block)

    class Watched(Runner):
        def __call__(self, function, *args, times=1):
            if function != flow._step:
                return function(*args)
            mel, _, step, packing = args
            step_bytes = past.guided.keys_values[0].nbytes
            found.append((packing.table[:, Column.PAST + 1] + step * step_bytes).tolist())
            return mel

    utterance = random_utterance(np.random.default_rng(0), 30, 4, chunked=True)
    with torch.inference_mode():
        flow([utterance._replace(pasts=(past,))], Watched())
    assert found == [[memory.keys_values.data_ptr() for memory in past.branches]] * flow.num_steps


def test_states_borrow_the_room_of_compact_prefixes(cpu_engine, voice, solved, monkeypatch):
    monkeypatch.setattr(prefixes, "_UNCOMPRESSED_BYTES", 0)
    monkeypatch.setattr(prefixes, "_COMPACT_SHARE", 1)
    job = make_job(cpu_engine, made_up_voice(voice, "a", 20), tokens=9, streamed=True)
    streamed_mel(new_renderer(cpu_engine), job, [5])
    assert solved == [([], 50)]


@also_cosyvoice3_in_float32
def test_prompts_too_long_for_one_call_of_the_encoder_take_several(engine):
    encoder, draw = engine._client.pipeline.networks.flow.encoder, np.random.default_rng(0)
    batch, sizes = [Tokens(draw.integers(6561, size=n), 3, True) for n in (30, 9, 41, 20, 12)], []

    class Watched(Runner):
        def __call__(self, function, rows, *args):
            sizes.append(rows.shape[1])
            return function(rows, *args)

    def means(max_rows):
        with torch.inference_mode():
            packed, starts = encoder(batch, Watched(), max_rows)
        pairs = zip(starts, batch, strict=True)
        return torch.cat([packed[start:][: 2 * (len(one.ids) - 3)] for start, one in pairs])

    assert_same_mel(engine, means(50), means(1000))
    assert sizes == [39, 41, 32, 112]


def test_blocks_never_overlap_or_pass_the_limit_and_come_back(monkeypatch):
    monkeypatch.setattr(arena, "_SLAB_BYTES", 1 << 14)
    draw, memory, held = random.Random(0), Arena(CPU, 40_000), {}

    def evictions():
        for mark in draw.sample(sorted(held), len(held)):
            assert (held.pop(mark) == mark).all()
            yield

    for mark in range(256):
        size = draw.randint(1, 1 << 14)
        held[mark] = memory.take(size, evictions()).fill_(mark)
        assert len(held[mark]) >= size
        assert held[mark].data_ptr() % 16 == 0
    assert 1 << 15 <= memory.size <= 40_000
    assert memory.take(40_001, evictions()) is None
    assert held


def test_a_small_budget_is_left_to_others_until_it_is_needed():
    memory = Arena(CPU, 1 << 20)
    held = [memory.take(size) for size in (1 << 12, 1 << 16, 1 << 17)]
    assert memory.size < 1 << 18
    assert memory.take(1 << 20) is None
    held.clear()
    assert len(memory.take(1 << 20)) == memory.size == 1 << 20


def test_a_slab_that_the_device_refuses_is_not_asked_for_again(monkeypatch):
    refusals = []

    def refuse(*_, **__):
        refusals.append(1)
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch, "empty", refuse)
    memory = Arena(CPU, 1 << 20)
    assert [memory.take(1), memory.take(1), refusals] == [None, None, [1]]


def test_a_slab_that_the_host_refuses_is_done_without():
    assert Arena(CPU, 1 << 60).take(1 << 60) is None


def test_a_paused_render_does_not_hold_the_memory_that_another_lacks(cpu_engine, voice):
    def job(num_tokens):
        speaker = made_up_voice(voice, "a", 30, name="a")
        return make_job(cpu_engine, speaker, tokens=num_tokens, streamed=True)

    class NeedsTheSlab(Runner):
        def __call__(self, function, *args, times=1):
            if slabs and not slabs[0].expired():
                raise torch.OutOfMemoryError
            return super().__call__(function, *args, times=times)

    slabs, paused = [], Span(job(4), 0, 4, True)
    renderer, short = new_renderer(cpu_engine, NeedsTheSlab()), job(1)
    assert renderer.submit([paused], sliced=True)
    slabs += [StorageWeakRef(s.data.untyped_storage()) for s in renderer._prefixes._arena._slabs]
    assert not renderer.submit([Span(short, 0, 1, True)])
    assert renderer.submit([Span(short, 0, 1, True)])
    assert [samples is None for _, samples in renderer.collect()] == [True, False]
    samples = None
    while samples is None:
        assert renderer.submit([paused], sliced=True)
        ((_, samples),) = renderer.collect()
    assert_same_sound(cpu_engine, samples, render(renderer, job(4))[0])
