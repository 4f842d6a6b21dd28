"""Deciding what is decoded and what is rendered. Nothing here touches a tensor.

Work goes in this order: listeners about to run dry, newcomers, the rest of the streams by
deadline, then whole requests.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from vocable.engine.job import Job, Piece, Span
from vocable.errors import VocableError

_SLICE_S = 0.045  # the longest render while anyone streams
_DUE_S = 0.3  # a listener with less in hand gets whatever can be rendered
_FRAGILE_S = 1.0  # one with less than this counts against newcomers
_COMMITTED_S = 0.22  # of rendering, promised to fragile listeners and newcomers
_SECOND_SPAN_TOKENS = 75  # a guess, for a stream that has not got there
_BACKLOG_RENDERS = 4  # whole requests are decoded only this far ahead of the renderer
_ROWS_BESIDE_STREAMS = 96


class TokenSource(Protocol):
    @property
    def num_queued(self) -> int: ...

    def advance(self, jobs: Sequence[Job], gently: bool) -> None:
        """Queue more tokens for as many of the first `jobs` as fit; `gently` in short strides."""

    def collect(self) -> Iterable[tuple[Job, list[int] | VocableError, bool]]:
        """New tokens, and whether they are a job's last."""

    def release(self, job: Job) -> None: ...


class SpanRenderer(Protocol):
    num_ahead: int  # tokens that must follow a span, unless it is the last
    sample_rate: int
    frames_per_s: float  # 0 until known

    @property
    def num_queued(self) -> int: ...

    def first_end(self, job: Job) -> int:
        """The fewest tokens that give a listener something to start on."""

    def boundary(self, job: Job, limit: int) -> int:
        """The last place up to `limit` where a span can end and never need revising."""

    def cost(self, job: Job, end: int) -> int:
        """The frames to compute for a span that ends there."""

    def capacity(self, duration_s: float | None) -> int:
        """The frames in one render of that duration, or in the largest."""

    def submit(self, spans: Sequence[Span]) -> bool:
        """False if they did not fit; the capacity is then smaller."""

    def collect(self) -> Iterable[tuple[Span, np.ndarray | VocableError]]: ...

    def release(self, job: Job) -> None: ...


class Scheduler:
    def __init__(self, source: TokenSource, renderer: SpanRenderer) -> None:
        self._source, self._renderer = source, renderer
        self.jobs: dict[Job, None] = {}  # in order of arrival
        self._admitted: set[Job] = set()  # newcomers that have been let in
        self._rendering: set[Job] = set()

    @property
    def busy(self) -> bool:
        return bool(self.jobs or self._source.num_queued or self._renderer.num_queued)

    def add(self, job: Job) -> None:
        self.jobs[job] = None
        if job.playback:
            job.playback.add(job)

    def _fail(self, job: Job, error: VocableError) -> None:
        self._release(job)
        job.output.put(error)

    def collect(self, now: float) -> bool:
        """Take in finished work. Returns whether there was any."""
        progressed = False
        for job, tokens, ended in self._source.collect():
            progressed = True
            if isinstance(tokens, VocableError):
                self._fail(job, tokens)
            else:
                job.tokens += tokens
                job.has_all_tokens = ended
        for span, samples in self._renderer.collect():
            progressed = True
            if span.job in self.jobs:
                self._deliver(span, samples, now)
        return progressed

    def launch(self, now: float) -> None:
        """Queue more work, where there is room for it."""
        for job in [job for job in self.jobs if job.cancelled]:
            self._release(job)
        streams = self._streams_in_order(now)
        whole = sorted((job for job in self.jobs if not job.playback), key=lambda job: job.rank)
        streaming = len(whole) < len(self.jobs)
        capacity = self._renderer.capacity(_SLICE_S if streaming else None)
        backlog = self._render([*streams, *whole], capacity, streaming, now)

        decoding = [job for job in streams if not job.has_all_tokens]
        background = [job for job in whole if not job.has_all_tokens]
        if backlog < _BACKLOG_RENDERS * capacity:
            decoding += background[: _ROWS_BESIDE_STREAMS if streaming else None]
        if decoding and self._source.num_queued < 2:
            self._source.advance(decoding, gently=streaming)

    def _streams_in_order(self, now: float) -> list[Job]:
        """The streamed jobs that may proceed. Newcomers wait while listeners are at risk."""
        ranked, newcomers, committed = [], [], 0
        for job in self.jobs:
            if not job.playback:
                continue
            slack_s, is_next = job.playback.slack_s(job, now), job.playback.is_next(job)
            if not job.playback.started and job not in self._admitted:
                if is_next:
                    newcomers.append(job)
                continue
            if slack_s < _FRAGILE_S and not (job.has_all_tokens and job in self._rendering):
                committed += self._next_cost(job)
            ranked.append((_DUE_S if is_next and not job.playback.started else slack_s, job))
        for job in newcomers:
            cost = self._next_cost(job)
            if committed and committed + cost > _COMMITTED_S * self._renderer.frames_per_s:
                break
            committed += cost
            self._admitted.add(job)
            ranked.append((_DUE_S, job))
        return [job for _, job in sorted(ranked, key=lambda pair: pair[0])]

    def _next_cost(self, job: Job) -> int:
        return self._renderer.cost(job, max(len(job.tokens), _SECOND_SPAN_TOKENS))

    def _render(self, jobs: Sequence[Job], capacity: int, streaming: bool, now: float) -> int:
        """Submit the most urgent spans that fit in one render. Returns the frames left waiting."""
        batch: list[Span] = []
        room, backlog = capacity, 0
        for job in jobs:
            if job in self._rendering or not (span := self._ready_span(job, now)):
                continue
            cost = self._renderer.cost(job, span.end)
            if cost <= room or not batch:
                batch.append(span)
                room -= cost
            else:
                backlog += cost
        # A second render waits behind the first only if it is full and no one could be more urgent.
        depth = 2 if backlog and not streaming else 1
        if batch and self._renderer.num_queued < depth and self._renderer.submit(batch):
            for span in batch:
                span.job.num_rendered = span.end
                self._rendering.add(span.job)
        return backlog

    def _ready_span(self, job: Job, now: float) -> Span | None:
        start, playback = job.num_rendered, job.playback
        usable = len(job.tokens) - self._renderer.num_ahead
        if playback and job.segment.index == start == 0:
            # Its place does not depend on timing, so that a seed always gives the same audio.
            if usable >= (end := self._renderer.first_end(job)):
                return Span(job, 0, end, last=False)
        if job.has_all_tokens:
            return Span(job, start, len(job.tokens), last=True)
        if playback and playback.started and playback.slack_s(job, now) < _DUE_S:
            # Each span computes the earlier ones again, so spans must grow.
            end = self._renderer.boundary(job, usable)
            if end >= max(start + start // 2, self._renderer.first_end(job)):
                return Span(job, start, end, last=False)
        return None

    def _deliver(self, span: Span, samples: np.ndarray | VocableError, now: float) -> None:
        job = span.job
        if isinstance(samples, VocableError):
            self._fail(job, samples)
            return
        self._rendering.remove(job)
        if job.playback:
            job.playback.record(job, len(samples) / self._renderer.sample_rate, span.last, now)
        if span.last:
            self._release(job)
        job.output.put(Piece(samples, job.tokens[span.start : span.end], span.last))

    def _release(self, job: Job) -> None:
        self.jobs.pop(job, None)
        self._admitted.discard(job)
        self._rendering.discard(job)
        self._source.release(job)
        self._renderer.release(job)
