"""Which streams may proceed, and which of their tokens to render now.

A listener's *slack* is the audio that they have in hand. A *newcomer* has had none yet.
"""

from collections.abc import Iterable

from vocable.engine.core.interfaces import SpanRenderer
from vocable.engine.job import Job, Span

_URGENT_S = 0.35  # over two renders; a listener with less slack gets whatever can be rendered
_LOW_SLACK_S = 1.0  # the next render for one with less is reserved before a newcomer is admitted
_MAX_RESERVED_S = 0.22  # of rendering
_SLOW_S = 0.1  # a device is slow if its quickest render takes longer
_SAFE_TOKENS = 75  # under load, a listener gets this many at first, and then waits
_MOST_UNRENDERED_TOKENS = 500  # more would make a span too slow for a listener who is running out


class StreamPlanner:
    """The scheduler's policy for streamed jobs."""

    def __init__(self, renderer: SpanRenderer) -> None:
        self._renderer = renderer
        self.admitted: set[Job] = set()  # newcomers that have been let in

    def need_whole_device(self, streams: list[Job], now: float) -> bool:
        """Whether one render for anybody else could outlast a listener's slack."""
        latency_s = self._renderer.pace.latency_s
        least_s = _LOW_SLACK_S + 3 * latency_s  # the listener's own render must follow it
        return latency_s > _SLOW_S and any(
            job.playback and job.playback.started and job.playback.slack_s(job, now) < least_s
            for job in streams
        )

    def in_order(
        self, jobs: Iterable[Job], rendering: set[Job], now: float
    ) -> tuple[list[Job], bool]:
        """The streamed jobs that may proceed, and whether newcomers must wait for listeners."""
        ranked, newcomers, reserved = [], [], 0
        for job in jobs:
            if not job.playback:
                continue
            is_next = job.playback.is_next(job)
            if not job.playback.started and job not in self.admitted:
                if is_next:
                    newcomers.append(job)
                continue
            slack_s = job.playback.slack_s(job, now)
            if slack_s < _LOW_SLACK_S and not (job.has_all_tokens and job in rendering):
                reserved += self._next_cost(job)
            ranked.append((_URGENT_S if is_next and not job.playback.started else slack_s, job))
        for job in newcomers:
            cost = self._next_cost(job)
            if reserved and reserved + cost > _MAX_RESERVED_S * self._renderer.pace.frames_per_s:
                break
            reserved += cost
            self.admitted.add(job)
            ranked.append((_URGENT_S, job))
        held_back = bool(newcomers) and newcomers[-1] not in self.admitted
        return [job for _, job in sorted(ranked, key=lambda pair: pair[0])], held_back

    def _next_cost(self, job: Job) -> int:
        """The frames that will give its listener some seconds in hand."""
        cost, first_end = self._renderer.cost, self._renderer.first_end(job)
        if job.num_rendered > first_end:
            return cost(job, len(job.tokens))
        return cost(job, _SAFE_TOKENS) + (0 if job.num_rendered else cost(job, first_end))

    def spans(self, streams: list[Job], held_back: bool, capacity: int, now: float) -> list[Span]:
        """What to render next. If that is more than `capacity`, first spans are made to last."""
        spans = [span for job in streams if (span := self._ready_span(job, now))]
        wanted = sum(self._renderer.cost(span.job, span.end) for span in spans)
        is_slow = self._renderer.pace.latency_s > _SLOW_S and not self._renderer.is_exact
        if not (held_back or is_slow or wanted > capacity):
            return spans
        ready = {span.job: span for span in spans}
        return [span for job in streams if (span := self._safe_span(job, now) or ready.get(job))]

    def _safe_span(self, job: Job, now: float) -> Span | None:
        """A span that gives a new listener about 3 s, and so saves a render in between."""
        renderer, start, first_end = self._renderer, job.num_rendered, self._renderer.first_end(job)
        assert job.playback
        if start > first_end or job.playback.slack_s(job, now) >= _LOW_SLACK_S:
            return None
        if renderer.is_exact and job.segment.opens_stream and start == 0:
            return None
        end = renderer.boundary(job, min(_SAFE_TOKENS, len(job.tokens) - renderer.lookahead_tokens))
        if job.has_all_tokens and len(job.tokens) < end + end // 2:
            return Span(job, start, len(job.tokens), last=True)
        return Span(job, start, end, last=False) if end >= 2 * first_end else None

    def _ready_span(self, job: Job, now: float) -> Span | None:
        """The first 0.4 s, then all the rest; or what there is, if the listener needs it."""
        start, playback = job.num_rendered, job.playback
        assert playback
        usable = len(job.tokens) - self._renderer.lookahead_tokens
        latency_s = self._renderer.pace.latency_s
        if job.segment.opens_stream and start == 0:
            # Where it ends changes its sound a little, so that must not depend on timing.
            # A slow device waits with it until the next span can follow at once.
            end = self._renderer.first_end(job)
            held = latency_s > _SLOW_S and not job.has_all_tokens and usable < _SAFE_TOKENS
            if usable >= end and not held:
                return Span(job, 0, end, last=False)
        if job.has_all_tokens:
            return Span(job, start, len(job.tokens), last=True)
        is_urgent = playback.slack_s(job, now) < max(_URGENT_S, 4 * latency_s)
        if playback.started and (is_urgent or usable - start > _MOST_UNRENDERED_TOKENS):
            # A span without room for its state computes the earlier ones again, so spans must grow.
            end = self._renderer.boundary(job, usable)
            if end >= max(start + start // 2, self._renderer.first_end(job)):
                return Span(job, start, end, last=False)
        return None
