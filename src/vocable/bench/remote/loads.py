"""Sending requests: from callers who each wait for their answer, or as they fall due."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from time import perf_counter

import numpy as np

from vocable.bench.listener import Heard, Listener
from vocable.bench.remote.tally import Tally
from vocable.bench.remote.target import SAMPLE_RATE, AnswerError, Ask, Speak
from vocable.bench.workload import TOKENS_PER_S

_BACK_OFF_S = 0.1  # or a refused caller would spin


async def hear(speak: Speak, ask: Ask, asked_at: float, buffer_s: float = 0.0) -> Heard:
    listener = Listener(asked_at, buffer_s, perf_counter)
    async with aclosing(speak(ask)) as chunks:
        async for chunk_s in chunks:
            if chunk_s:
                listener.hear(chunk_s)
    heard = listener.finish()
    if not heard.duration_s:
        raise AnswerError("The answer holds no audio.")
    if ask.num_tokens and abs(heard.duration_s - ask.num_tokens / TOKENS_PER_S) > 1 / SAMPLE_RATE:
        raise AnswerError("The audio is not as long as min_tokens and max_tokens demand.")
    return heard


async def closed_loop(
    speak: Speak, asks: Iterator[Ask], num_callers: int, duration_s: float
) -> Tally:
    """Nothing is sent after `duration_s`, but what is open then is heard out."""
    tally, started_at = Tally(), perf_counter()

    async def call() -> None:
        for ask in asks:
            if not await _record(tally, speak, ask, perf_counter()):
                await asyncio.sleep(_BACK_OFF_S)
            if perf_counter() >= started_at + duration_s:
                break

    await asyncio.gather(*(call() for _ in range(num_callers)))
    tally.elapsed_s = perf_counter() - started_at
    return tally


def arrivals(count: int, duration_s: float) -> list[float]:
    """A Poisson process, given how many arrive: so the load is the one asked for, exactly."""
    return sorted(np.random.default_rng(0).uniform(0, duration_s, count).tolist())


async def poisson(
    speak: Speak,
    asks: Sequence[Ask],
    duration_s: float,
    gives_up: Callable[[Heard | None], bool] = lambda _: False,
) -> Tally:
    """Latency counts from when a request was due, so a slow client cannot flatter the server.

    `gives_up` is shown each request as it ends, with None for a failure. It may end the run.
    """
    timetable = zip(asks, arrivals(len(asks), duration_s), strict=True)
    tally, started_at = Tally(), perf_counter()

    async def call(ask: Ask, due_at: float) -> None:
        tally.lags_s.append(perf_counter() - due_at)
        if gives_up(await _record(tally, speak, ask, due_at)):
            raise _GaveUpError

    try:
        async with asyncio.TaskGroup() as calls:
            for ask, due_s in timetable:
                while (wait_s := started_at + due_s - perf_counter()) > 0:
                    await asyncio.sleep(wait_s)
                calls.create_task(call(ask, started_at + due_s))
        tally.elapsed_s = max(perf_counter() - started_at, duration_s)
    except* _GaveUpError:
        tally.elapsed_s = perf_counter() - started_at
    return tally


class _GaveUpError(Exception):
    pass


async def _record(tally: Tally, speak: Speak, ask: Ask, asked_at: float) -> Heard | None:
    try:
        heard = await hear(speak, ask, asked_at)
    except AnswerError as error:
        tally.failures[str(error)] += 1
        return None
    tally.heard.append(heard)
    tally.totals_s.append(perf_counter() - asked_at)
    return heard
