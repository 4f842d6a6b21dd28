"""The worker's loop, and telling a stuck device from one that is idle or slow."""

import threading
from contextlib import closing

import pytest

from tests.engine.helpers import wait_until
from vocable import Engine, Request, Sampling, SynthesisError
from vocable.engine.core import pipeline
from vocable.engine.core.device_stream import DeviceStream
from vocable.engine.job import Job


@pytest.fixture
def own(small_folder):
    with closing(Engine.load(small_folder, device="cpu")) as engine:
        yield engine


@pytest.mark.parametrize("blocks", [False, True])
def test_a_device_that_returns_nothing_is_stuck(own, voice, monkeypatch, blocks):
    let_go, met = threading.Event(), threading.Event()

    def nothing(lane):
        met.set()
        let_go.wait(None if blocks else 0)
        return ()

    monkeypatch.setattr(DeviceStream, "arrivals", nothing)
    monkeypatch.setattr(pipeline, "_CPU_PATIENCE_S", 0.2)
    own._client.submit(
        Job(own._client.preprocessor(Request("Hi.", voice)).split("Hi.")[0], None, 0)
    )
    wait_until(met.is_set)
    reason = own._client.pipeline.wait_until_stopped()
    let_go.set()
    assert reason == "The engine is stuck: its device has finished nothing in 0.2 s."


@pytest.mark.parametrize("is_busy", [False, True])
def test_an_idle_or_working_one_is_not(own, voice, monkeypatch, is_busy):
    """Each look lasts until there is news, as it would with time enough."""
    worker, looks = own._client.pipeline._worker, []
    if is_busy:
        request = Request("Hi.", voice, sampling=Sampling(min_tokens=400, max_tokens=400))
        own._client.submit(job := Job(own._client.preprocessor(request).split("Hi.")[0], None, 0))

    def look(timeout=None):
        looks.append(num_tokens := len(job.tokens) if is_busy else 0)
        if len(looks) == 10:
            monkeypatch.undo()
            worker.close()
        elif is_busy:
            wait_until(lambda: len(job.tokens) > num_tokens + 1)

    monkeypatch.setattr("vocable.engine.core.worker._NUM_LOOKS", 3)
    monkeypatch.setattr(worker._thread, "join", look)
    assert own._client.pipeline.wait_until_stopped() == "The engine is closed."


def test_jobs_with_work_ahead_of_them_enter_in_groups(own, voice, monkeypatch):
    monkeypatch.setattr("vocable.engine.core.worker._GROUP_JOBS", 3)
    monkeypatch.setattr("vocable.engine.core.worker._GROUP_GAP_S", 3600)
    worker = own._client.pipeline._worker
    worker._launches_quickly = True
    request = Request("Hi.", voice, sampling=Sampling(min_tokens=3, max_tokens=3), retries=0)
    (segment,) = own._client.preprocessor(request).split("Hi.")
    jobs = []
    for num_ahead, num_waiting in (5, 1), (5, 2), (5, 0), (5, 1), (0, 0), (5, 1):
        jobs.append(Job(segment, None, num_ahead))
        own._client.submit(jobs[-1])
        wait_until(lambda: worker._group == jobs[len(jobs) - num_waiting :])  # noqa: B023
        wait_until(lambda: all(job.output.ready() for job in jobs[: len(jobs) - num_waiting]))  # noqa: B023
    own.close()
    with pytest.raises(SynthesisError, match="closed"):
        jobs[-1].output.get()
