"""Deciding what is decoded and what is rendered. Nothing here touches a tensor.

Work goes in this order: listeners about to run dry, newcomers, the rest of the streams by
deadline, then whole requests. A span that is too long for one render is done in slices, which get
half of the time while anyone else has work.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vocable.engine.core.interfaces import SpanRenderer, TokenDecoder
from vocable.engine.core.pace import DecodingPace
from vocable.engine.core.streams import StreamPlanner
from vocable.engine.job import Job, JobState, Piece, Span
from vocable.errors import VocableError
from vocable.voices.voice import key_of

# While anyone streams: the longest render, and the longest that whole requests may make one. Each
# render has a fixed cost, so shorter ones would be wasteful.
_STREAMS_RENDER_S, _WHOLE_RENDER_S = 0.14, 0.06
_BRIEF_RENDER_S = 0.025  # a lone stream loses nothing if its decoding waits so long
_BACKLOG_RENDERS = 4  # whole requests are decoded only this far ahead of the renderer
_ROWS_BESIDE_STREAMS = 96  # whole requests that are decoded at once while anyone streams
_CROWD, _LEAST_FILL = 32, 0.5  # while so many are decoded, a render waits to be this full
_ARRIVING_S = 0.5  # for so long after a job, more are expected
_MAX_PASSED_OVER = 2  # renders that streams may fill before a whole request gets a place


class _Candidate(NamedTuple):
    """A span that could be rendered, with the renderer's measures of it."""

    span: Span
    cost: int
    is_long: bool


class Scheduler:
    """The queue of jobs. `launch` starts work, `collect` takes it in, `deliver` passes it on."""

    def __init__(self, decoder: TokenDecoder, renderer: SpanRenderer) -> None:
        self._decoder, self._renderer = decoder, renderer
        self.jobs: dict[Job, None] = {}  # in order of arrival
        self._streams, self._decoding = StreamPlanner(renderer), DecodingPace()
        self._rendering: set[Job] = set()
        # Thousands may wait, so they are measured again only when a render may have moved a prefix.
        self._whole: dict[Job, _Candidate] = {}
        self._long: deque[Span] = deque()  # they take turns, a slice at a time
        self._sliced_at = self._next_slice_at = self._added_at = 0.0
        self._front = 0  # the rank that whole requests have reached
        self._outbox: list[tuple[Job, Piece | VocableError]] = []
        self._passed_over = 0  # renders in a row that left out the first whole request

    @property
    def busy(self) -> bool:
        return bool(self.jobs or self._decoder.num_queued or self._renderer.num_queued)

    def add(self, job: Job, now: float) -> None:
        if (last := next(reversed(self.jobs), None)) and not (last.playback or job.playback):
            last.shares_voice |= key_of(last.segment.voice) == key_of(job.segment.voice)
        self.jobs[job], self._added_at = None, now
        if job.playback:
            job.playback.add(job)
        else:
            # Fair queuing: a caller's nth open segment ranks n behind the front, so a short request
            # overtakes a book. Each one that does moves the front, so the book's turn still comes.
            self._front += not job.num_ahead
            job.rank = self._front + job.num_ahead

    def _fail(self, job: Job, error: VocableError, now: float) -> None:
        self._release(job)
        if job.playback:
            job.playback.record(job, 0.0, True, now)  # the stream may go on without it
        self._outbox.append((job, error))

    def collect(self, now: float) -> bool:
        """Take in finished work. Returns whether there was any."""
        progressed, num_steps = False, 0
        for job, tokens, ended in self._decoder.collect():
            progressed = True
            if isinstance(tokens, VocableError):
                self._fail(job, tokens, now)
            else:
                self._extend(job, tokens, ended)
                num_steps = max(num_steps, len(tokens))
        self._decoding.record(num_steps, self._decoder.num_queued > 0, now)
        for span, samples in self._renderer.collect():
            progressed = True
            self._whole.clear()
            if samples is None:
                # Wait as long as this slice took, so that slices get half of the time. Up to
                # _WHOLE_RENDER_S of earlier waiting counts towards that.
                owed_from = max(self._next_slice_at, self._sliced_at - _WHOLE_RENDER_S)
                self._next_slice_at = owed_from + 2 * (now - self._sliced_at)
            elif span.job in self.jobs:
                self._take_in(span, samples, now)
        return progressed

    def deliver(self, send: Callable[[Job, Piece | VocableError], None] = Job.send) -> None:
        """Pass on what `collect` took in."""
        while self._outbox:
            send(*self._outbox.pop(0))

    def _extend(self, job: Job, tokens: list[int], ended: bool) -> None:
        checks, num_before = job.segment.checks, len(job.tokens)
        job.extend(tokens)
        if checks and (end := checks.stop_at(job.tokens, num_before)) is not None:
            del job.tokens[max(end, job.num_rendered + self._renderer.lookahead_tokens) :]
            job.looped = True
        if job.looped:
            ended = True
            self._decoder.release(job)
        if ended and job.segment.renders:
            job.state = JobState.RENDERING
        elif ended:
            self._release(job)
            self._outbox.append((job, Piece(tokens=job.tokens)))

    def launch(self, now: float) -> bool:
        """Queue more work, where there is room for it. Returns whether more could follow now."""
        for job in [job for job in self.jobs if job.cancelled]:
            self._release(job)
        streams, held_back = self._streams.in_order(self.jobs, self._rendering, now)
        whole = sorted((job for job in self.jobs if not job.playback), key=lambda job: job.rank)
        if whole:
            self._front = max(self._front, whole[0].rank)
        streaming = len(whole) < len(self.jobs)
        capacity = self._capacity(_WHOLE_RENDER_S if streaming else None)
        if self._streams.need_whole_device(streams, now):
            whole = []
        is_slice_due = bool(self._long) and now >= self._next_slice_at
        idle = [] if self._renderer.num_queued else [j for j in streams if j not in self._rendering]
        spans = self._streams.spans(idle, held_back, self._capacity(_STREAMS_RENDER_S), now)
        backlog = self._render(spans, whole, streaming, now, may_submit=not is_slice_due)

        decoding = [job for job in streams if not job.has_all_tokens]
        background = [job for job in whole if not job.has_all_tokens]
        if backlog >= _BACKLOG_RENDERS * capacity:
            # Rendering is behind, so decode only each caller's first segment. Beside streams, also
            # decode the jobs that rank before the first decoded one, which its caller awaits.
            next_up = next((job.rank for job in whole if streaming and job.has_all_tokens), 0)
            while background and background[-1].num_ahead and background[-1].rank >= next_up:
                background.pop()
        decoding += background[: _ROWS_BESIDE_STREAMS if streaming else None]
        has_room = bool(decoding) and self._decoder.num_queued < 2
        if may_decode := has_room and not self._is_paused(decoding, streaming, now):
            self._decoder.advance(decoding, gently=streaming)
            self._decoding.record(0, self._decoder.num_queued > 0, now)
        if self._long and not self._renderer.num_queued and (is_slice_due or not decoding):
            self._long.rotate(-1)
            self._sliced_at = now
            self._renderer.submit([self._long[-1]], sliced=True)
        return may_decode and self._decoder.num_queued == 1

    def _awaits_company(self, jobs: list[Job], now: float) -> bool:
        """A step costs the device much the same for any number of rows. So while requests arrive,
        only as many are decoded as keep the renderer busy, and the rest share later steps."""
        may_gain = self._decoding.step_s > 0 and now < self._added_at + _ARRIVING_S
        return may_gain and self._renderer.num_queued > 1 and all(job.num_ahead for job in jobs)

    def _is_paused(self, decoding: list[Job], streaming: bool, now: float) -> bool:
        """Whether decoding gives way to a render, which it would slow."""
        if not streaming and self._awaits_company(decoding, now):
            return True
        is_brief = 0 < self._renderer.pace.latency_s < _BRIEF_RENDER_S and not self._long
        is_awaited = is_brief and len(decoding) == 1 and self._rendering == set(decoding)
        return bool(self._renderer.num_queued) and (is_awaited or now < self._decoding.resumes_at)

    def _capacity(self, render_s: float | None) -> int:
        return self._renderer.capacity(
            render_s and max(render_s, 2 * self._renderer.pace.latency_s)
        )

    def _render(
        self, streamed: list[Span], whole: list[Job], streaming: bool, now: float, may_submit: bool
    ) -> int:
        """Submit the most urgent spans that fit in one render. Returns the frames left waiting."""
        batch: list[Span] = []
        for_streams = self._capacity(_STREAMS_RENDER_S)
        for_whole = self._capacity(_WHOLE_RENDER_S if streaming else None)
        used = backlog = 0
        ready = [job for job in whole if job.has_all_tokens and job not in self._rendering]
        waiting = [self._whole.get(job) or self._measure_whole(job) for job in ready]
        early = int(self._passed_over >= _MAX_PASSED_OVER)
        waiting[early:early] = map(self._measure, streamed)
        for span, cost, is_long in waiting:
            if is_long:
                # One caller's long spans are done in turn, so that they do not crowd out others'.
                may_wait = span.job.num_ahead and not span.job.playback and span.job is not whole[0]
                if self._long and may_wait:
                    backlog += cost
                else:
                    self._long.append(span)
                    self._begin(span)
            elif used + cost <= (for_streams if span.job.playback else for_whole) or not batch:
                batch.append(span)
                used += cost
            else:
                backlog += cost
        # A second render waits behind the first only if it is full and no one could be more urgent.
        depth = 2 if backlog and not streaming else 1
        has_room = may_submit and self._renderer.num_queued < depth
        if not (batch and has_room):
            return backlog
        is_early = not streaming and len(whole) - len(ready) - len(self._rendering) >= _CROWD
        if is_early and not backlog and all(span.job.num_ahead for span in batch):
            # The crowd will soon fill more renders, so this one need be neither small nor padded.
            bucket = self._renderer.capacity(used / (self._renderer.pace.frames_per_s or 1))
            if bucket < _LEAST_FILL * for_whole:
                return backlog
            while used > bucket and len(batch) > 1:
                used -= self._measure(batch.pop()).cost
        self._whole.clear()
        if self._renderer.submit(batch):
            for span in batch:
                self._begin(span)
            if streamed and (frames_per_s := self._renderer.pace.frames_per_s):
                self._decoding.pause(used / frames_per_s, now)
            left_out = ready and ready[0] not in self._rendering
            self._passed_over = self._passed_over + 1 if left_out else 0
        return backlog

    def _measure(self, span: Span) -> _Candidate:
        cost = self._renderer.cost(span.job, span.end)
        return _Candidate(span, cost, self._renderer.is_long(span))

    def _measure_whole(self, job: Job) -> _Candidate:
        self._whole[job] = self._measure(Span(job, 0, len(job.tokens), last=True))
        return self._whole[job]

    def _begin(self, span: Span) -> None:
        span.job.num_rendered = span.end
        self._rendering.add(span.job)

    def _end(self, job: Job) -> None:
        self._rendering.discard(job)
        if self._long:
            self._long = deque(span for span in self._long if span.job is not job)

    def _take_in(self, span: Span, samples: np.ndarray | VocableError, now: float) -> None:
        job = span.job
        if isinstance(samples, VocableError):
            self._fail(job, samples, now)
            return
        self._end(job)
        if job.playback:
            job.playback.record(job, len(samples) / self._renderer.sample_rate, span.last, now)
        if span.last:
            self._release(job)
        self._outbox.append((job, Piece(samples, job.tokens[span.start : span.end], span.last)))

    def _release(self, job: Job) -> None:
        job.state = JobState.FINISHED
        self.jobs.pop(job, None)
        self._whole.pop(job, None)
        self._streams.admitted.discard(job)
        self._end(job)
        self._decoder.release(job)
        self._renderer.release(job)
