"""The flow's state for the chunks that a stream has solved, so that its next span need not."""

from typing import NamedTuple

from vocable.engine.core.prefixes import PrefixCache
from vocable.engine.job import Job, Span
from vocable.models.flow import Flow
from vocable.models.prefix import Prefix, join

_SHARE = 0.5  # of the prefixes' spare memory, the most that streams take


class _State(NamedTuple):
    """What a stream's spans have kept."""

    start: int  # the frames of the voice's prefix, or 0 if this begins with the prompt
    parts: list[Prefix]  # at most two

    @property
    def end(self) -> int:
        return self.start + sum(part.num_frames for part in self.parts)


class StreamStates:
    """Each stream's whole chunks, while there is room beside the prefixes."""

    def __init__(self, flow: Flow, prefixes: PrefixCache) -> None:
        self._flow, self._prefixes = flow, prefixes
        self._states: dict[Job, _State] = {}

    def num_frames(self, job: Job) -> int:
        """The frames that this job's next chunked span need not compute."""
        shared, state = self._prefixes.num_frames(job), self._states.get(job)
        return state.end if state and state.start in (0, shared) else shared

    def lend(self, span: Span) -> tuple[tuple[Prefix, ...], Prefix | None]:
        """What a chunked span reads, and what it fills."""
        job, prefix = span.job, None
        state = self._states.pop(job, None)
        if not state or state.start:
            is_first = span.start == 0 and (job.segment.opens_stream or not job.playback)
            prefix, to_fill = self._prefixes.lend(job, is_first)
            if to_fill:
                return (), to_fill
            state = state if state and prefix else _State(prefix.num_frames if prefix else 0, [])
        # A span reads at most two pasts.
        if len(state.parts) == 2 and (prefix or not span.last):
            joined = self._prefixes.spare(state.end - state.start)
            state = _State(state.start, [join(state.parts, joined) if joined else state.parts[0]])
        pasts, keep = (prefix, *state.parts) if prefix else tuple(state.parts), None
        if not span.last:
            num_tokens = len(job.voice_features.tokens) + span.end + self._flow.lookahead_tokens
            end = self._flow.prefix_frames(num_tokens)
            if end > state.end and self._has_room(end - state.start):
                keep = self._prefixes.spare(end - state.end)
            if parts := [*state.parts, keep] if keep else state.parts:
                self._states[job] = _State(state.start, parts)
        return pasts, keep

    def release(self, job: Job) -> None:
        self._states.pop(job, None)

    def clear(self) -> None:
        self._states.clear()

    def _has_room(self, num_frames: int) -> bool:
        num_frames += sum(state.end - state.start for state in self._states.values())
        return self._flow.prefixes.num_bytes(num_frames) <= _SHARE * self._prefixes.spare_bytes
