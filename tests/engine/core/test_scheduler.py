"""The scheduling policy, on a simulated H100 and on a card ten times slower."""

import numpy as np
import pytest

from tests.engine.core.simulation import World
from vocable.engine.core import scheduler
from vocable.engine.core.pace import DecodingPace, Pace


def first_audio_p90_s(world):
    return np.percentile([s.first_audio_s for s in world.streams if s.first_audio_s], 90)


def num_dry(world):
    return sum(stream.silence_s > 0 for stream in world.streams)


def test_a_lone_stream_starts_after_one_small_render():
    world = World()
    world.keep_streaming(1)
    world.run(3)
    assert first_audio_p90_s(world) < 0.07
    assert num_dry(world) == 0


def test_a_launch_tells_when_a_second_burst_could_be_queued():
    world = World()
    assert not world.scheduler.launch(world.now)
    world.stream()
    launches = [(world.scheduler.launch(world.now), world.source.num_queued) for _ in range(3)]
    assert launches == [(True, 1), (False, 2), (False, 2)]


@pytest.mark.parametrize(
    ("slowness", "num_streams", "pauses"), [(0.5, 1, True), (0.5, 2, False), (10, 1, False)]
)
def test_only_a_lone_streams_brief_render_pauses_its_decoding(slowness, num_streams, pauses):
    world = World(slowness)
    streams = [world.stream(length=250) for _ in range(num_streams)]
    while not world.renderer.num_queued:
        world.step()
    num_steps = world.source.num_steps
    while world.renderer.queue.work[0][0] > world.now:
        world.step()
    assert (world.source.num_steps == num_steps) == pauses
    world.finish()
    assert all(stream.total_s and not stream.silence_s for stream in streams)


@pytest.mark.parametrize(("num_callers", "saved_voices"), [(16, False), (32, True), (256, True)])
def test_no_load_makes_streams_run_dry(num_callers, saved_voices):
    world = World(saved_voices=saved_voices)
    world.keep_streaming(num_callers)
    world.run(4)
    assert num_dry(world) == 0
    assert sum(stream.audio_s for stream in world.streams) / 4 > 10 * min(num_callers, 25)


def test_a_crowds_first_takes_wait_to_share_a_render(monkeypatch):
    world, costs = World(), []
    submit, cost = world.renderer.submit, world.renderer.cost

    def noting(spans):
        if all(span.job.num_ahead for span in spans):
            costs.append(sum(cost(span.job, span.end) for span in spans))
        return submit(spans)

    monkeypatch.setattr(world.renderer, "submit", noting)
    world.speak(100)
    world.finish()
    assert 0.85 * 8448 < costs[0] <= 8448  # the bucket that is half of the largest


def steps_for_a_trickle(world):
    """64 rows of a corpus arrive every quarter of a second."""
    callers = []
    for _ in range(8):
        callers.append(world.speak(64, num_ahead=511))
        world.run(0.25)
    world.finish()
    assert all(caller.total_s for caller in callers)
    return world.source.num_steps


def test_rows_that_arrive_late_share_the_steps_of_earlier_ones(monkeypatch):
    num_steps = steps_for_a_trickle(World())
    monkeypatch.setattr(scheduler, "_ARRIVING_S", 0)
    assert num_steps < 0.8 * steps_for_a_trickle(World())


@pytest.mark.parametrize(
    ("newcomer", "is_remote", "waits"),
    [("row", False, True), ("row", True, False), ("speak", False, False), ("stream", False, False)],
)
def test_only_rows_that_no_one_awaits_on_this_device_wait_for_company(newcomer, is_remote, waits):
    world = World()
    world.speak(100, length=100, num_ahead=511)
    while world.renderer.num_queued < 2 or world.source.num_queued:
        world.step()
    if is_remote:
        world.scheduler._decoding = DecodingPace()  # which never learns of a step on the device
    num_steps = world.source.num_steps
    world.speak(num_ahead=511) if newcomer == "row" else getattr(world, newcomer)()
    world.step()
    assert (world.source.num_steps == num_steps) == waits
    world.finish()


def test_64_streams_start_quickly_and_never_run_dry():
    world = World()
    world.keep_streaming(64)
    world.run(8)
    assert num_dry(world) == 0
    assert first_audio_p90_s(world) < 0.5
    assert sum(stream.audio_s for stream in world.streams) / 8 > 520
    assert world.source.num_steps / 8 < 500  # of the 800 that there is time for


def test_streams_without_room_for_their_states_never_run_dry():
    world = World(keeps_states=False)
    world.keep_streaming(64)
    world.run(4)
    assert num_dry(world) == 0


@pytest.mark.parametrize("num_callers", [1, 4, 64])
def test_a_slow_card_starts_late_rather_than_stutter(num_callers):
    world = World(slowness=10)
    world.keep_streaming(num_callers)
    world.run(100)
    assert num_dry(world) == 0
    assert sum(stream.audio_s for stream in world.streams) / 100 > min(1.25 * num_callers, 7)


@pytest.mark.parametrize(("slowness", "num_callers"), [(1, 64), (10, 4)])
def test_streams_of_many_segments_never_run_dry(slowness, num_callers):
    world = World(slowness)
    world.keep_streaming(num_callers, num_segments=8)
    world.run(7 * slowness)
    assert any(stream.total_s for stream in world.streams)
    assert num_dry(world) == 0


@pytest.mark.parametrize(("slowness", "num_callers"), [(1, 64), (10, 4)])
@pytest.mark.parametrize("kind", ["chapter", "corpus"])
def test_whole_requests_progress_beside_streams_without_harming_them(slowness, num_callers, kind):
    world = World(slowness)
    callers = [world.speak(3000)] if kind == "chapter" else [world.speak(4) for _ in range(700)]
    world.run(slowness)
    world.keep_streaming(num_callers)
    world.run(2 * slowness)
    before_s, num_first = sum(caller.audio_s for caller in callers), len(world.streams)
    world.run(4 * slowness)
    assert num_dry(world) == 0
    del world.streams[:num_first]  # they came all at once, and met renders of full size
    assert first_audio_p90_s(world) < 0.6 * slowness
    assert sum(caller.audio_s for caller in callers) - before_s > 50


@pytest.mark.parametrize(("slowness", "num_listeners", "burst"), [(1, 32, 1000), (10, 2, 100)])
def test_a_burst_of_newcomers_waits_and_no_listener_starves(slowness, num_listeners, burst):
    world = World(slowness)
    for _ in range(num_listeners):
        world.stream(8)
    world.run(0.5 * slowness)
    newcomers = [world.stream() for _ in range(burst)]
    world.finish()
    assert num_dry(world) == 0
    assert all(stream.total_s for stream in world.streams)
    assert newcomers[0].first_audio_s < newcomers[burst // 2].first_audio_s
    assert newcomers[burst // 2].first_audio_s < newcomers[-1].first_audio_s


@pytest.mark.parametrize("slowness", [1, 10, 1000])
def test_a_short_request_overtakes_a_book(slowness):
    world = World(slowness)
    book = world.speak(3000)
    world.run(2 * slowness)
    short = world.speak()
    world.run(1.5 * slowness)
    assert short.total_s
    assert not book.total_s


def test_a_flood_of_short_requests_does_not_stop_a_book():
    world = World()
    book = world.speak(200)

    def ask():
        world.speak(then=ask)

    for _ in range(600):
        ask()
    world.run(8)
    assert book.total_s


def test_long_spans_finish_beside_streams_without_harming_them():
    world = World()
    callers = [world.speak(3, length=2048) for _ in range(4)] + [world.stream(length=2500)]
    world.keep_streaming(32)
    world.run(12)
    assert all(caller.total_s for caller in callers)
    assert num_dry(world) == 0


def test_a_callers_many_long_spans_do_not_hold_up_anothers():
    world = World()
    book = world.speak(200, length=2048)
    world.run(3)
    other = world.speak(length=2048)
    world.run(4)
    assert other.total_s
    assert 0 < book.audio_s < 100 * 2048 / 25


def test_a_flood_of_long_spans_does_not_stop_a_callers_second():
    world = World()

    def ask():
        world.speak(then=ask, length=2048)

    for _ in range(40):
        ask()
    caller = world.speak(2, length=2048)
    for _ in range(20):
        if not caller.total_s:
            world.run(1)
    assert caller.total_s


def test_one_wrong_timing_does_not_fix_the_pace_for_ever():
    pace = Pace()
    pace.record(5000, 1e-5)
    for _ in range(200):
        pace.record(5000, 0.05)
    assert pace.frames_per_s == pytest.approx(100_000, rel=0.01)
