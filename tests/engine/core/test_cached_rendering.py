"""A random workload in little memory, beside a renderer that keeps nothing."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.engine.core.test_renderer import new_renderer
from tests.engine.helpers import made_up_voice, make_job
from vocable.engine.core import limit, prefixes
from vocable.engine.core.arena import Arena
from vocable.engine.job import Span
from vocable.models.runner import Runner


class Flaky(Runner):
    """Runs out of memory now and then."""

    def __init__(self, draw):
        self._draw = draw

    def __call__(self, function, *args, times=1):
        if self._draw.random() < 0.03:
            raise torch.OutOfMemoryError
        return super().__call__(function, *args, times=times)


def mel_sums(excerpts, *_):
    return (mel[first:end].sum(1, keepdim=True) for mel, first, end, _ in excerpts)


@pytest.mark.parametrize("engine", ["cpu", "cpu3"], indirect=True)
def test_what_is_kept_never_changes_a_mel_and_is_given_back(engine, voice, monkeypatch):
    draw, flow, take = random.Random(4), engine._client.pipeline.networks.flow, Arena.take
    unit = flow.prefixes.num_bytes(50) + 512

    def take_nans(*args):
        return block if (block := take(*args)) is None else block.fill_(255)

    monkeypatch.setattr(Arena, "take", take_nans)
    monkeypatch.setattr(flow, "num_steps", 2)
    monkeypatch.setattr(prefixes, "_UNCOMPRESSED_BYTES", 2 * unit)
    monkeypatch.setattr(limit, "_RETRY_S", 0)
    ours, bare = new_renderer(engine, Flaky(draw), 8 * unit), new_renderer(engine, prefix_bytes=0)
    ours._vocoder = bare._vocoder = SimpleNamespace(hop=1, look_ahead=4, pieces=mel_sums)
    voices = [made_up_voice(voice, key, 30, name=key if key < "d" else None) for key in "abcd"]

    def new_job():
        options = {"speed": draw.choice([1, 0.7]), "full_mask_ending": draw.random() < 0.2}
        return make_job(engine, draw.choice(voices), tokens=60, streamed=True, **options)

    def next_span(job):
        end = job.num_rendered + draw.randint(10, 30)
        return Span(job, job.num_rendered, 60 if end > 57 else end, end > 57)

    def replace(job):
        ours.release(job)
        sliced.pop(job, None)
        jobs[jobs.index(job)] = new_job()

    jobs, sliced, num_compared = [new_job() for _ in range(4)], {}, 0
    for _ in range(30):
        free, choice = [job for job in jobs if job not in sliced], draw.random()
        if choice < 0.05:
            replace(draw.choice(jobs))
        elif choice < 0.15 and len(free) > 2:
            sliced[free[0]] = next_span(free[0])
        elif choice < 0.6 and sliced:
            ours.submit([draw.choice(list(sliced.values()))], sliced=True)
        else:
            ours.submit([next_span(job) for job in draw.sample(free, 2)])
        for span, samples in ours.collect():
            if isinstance(samples, Exception):
                assert "out of memory" in str(samples)
                replace(span.job)
            elif samples is not None:
                bare.submit([span])
                ((_, expected),) = bare.collect()
                np.testing.assert_allclose(samples, expected, rtol=0, atol=1e-3, equal_nan=False)
                span.job.num_rendered, num_compared = span.end, num_compared + 1
                replace(span.job) if span.last else sliced.pop(span.job, None)
    for job in jobs:
        ours.release(job)
    cache = ours._prefixes
    slabs = cache._arena._slabs + cache._compact_arena._slabs
    assert sum(len(slab.blocks) for slab in slabs) == len(cache._kept.values())
    assert num_compared > 15
