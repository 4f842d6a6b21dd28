"""The cache of the flow's state for a voice's prompt, which all under the chunked mask share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from vocable.engine.core.arena import Arena
from vocable.engine.core.voice_cache import VoiceCache
from vocable.engine.job import Job
from vocable.models.flow import Flow
from vocable.models.prefix import Prefix
from vocable.voices.voice import Voice

_HOLD_S = 30.0
# A render needs all its voices' prefixes expanded, so only memory beyond this holds compact ones.
_UNCOMPRESSED_BYTES, _COMPACT_SHARE = 12 << 30, 0.75
_REMEMBERED_VOICES = 1024


@dataclass
class _Kept:
    """A cached prefix, in either form or both."""

    voice: Voice
    prefix: Prefix | None
    filling: Job | None  # the job whose render fills it, until that has proved finite
    compact: Prefix | None = None


class PrefixCache:
    """The prefixes of recent voices, within a number of bytes.

    A prefix is filled as a by-product: of a named voice's first stream or whole segment, or
    another's second. One that must make way is compressed, if the family and the memory allow
    that, and expanded when its voice is next heard.
    """

    def __init__(self, flow: Flow, max_bytes: int) -> None:
        self._flow, self._layout = flow, flow.prefixes
        spare_bytes = max(0, max_bytes - _UNCOMPRESSED_BYTES)
        compact_bytes = int(_COMPACT_SHARE * spare_bytes) if self._layout.is_compressible else 0
        self._arena = Arena(flow.device, max_bytes - compact_bytes)
        self._compact_arena = Arena(flow.device, compact_bytes)
        self._kept: VoiceCache[_Kept] = VoiceCache(_REMEMBERED_VOICES, _HOLD_S)
        self._requested: VoiceCache[bool] = VoiceCache(_REMEMBERED_VOICES)

    def warm_up(self) -> None:
        if self._compact_arena.limit.value:
            num_frames = self._flow.chunk_frames
            full, compact = self._layout.new(num_frames), self._layout.new(num_frames, compact=True)
            self._layout.compress(full, compact)
            self._layout.expand(compact, full)

    def num_frames(self, job: Job) -> int:
        """The frames that a chunked span of this job need not compute."""
        kept = self._kept.peek(job.segment.voice)
        # A stream's next span comes after the render that fills it. A whole one may not.
        is_ready = kept and (job.playback or not kept.filling)
        return self._flow.prefix_frames(len(job.voice_features.tokens)) if is_ready else 0

    def lend(self, job: Job, is_first_span: bool) -> tuple[Prefix | None, Prefix | None]:
        """A prefix to read, or else perhaps one to fill."""
        voice = job.segment.voice
        num_frames = self._flow.prefix_frames(len(job.voice_features.tokens))
        if kept := self._kept.get(voice):
            if kept.compact and not kept.prefix:
                # Any other makes way, or prefixes with no compact form could take all the room.
                kept.prefix = self._new(num_frames, self._demotions(may_lose=True))
                if kept.prefix:
                    self._layout.expand(kept.compact, kept.prefix)
            return None if kept.filling else kept.prefix, None
        if not is_first_span:
            return None, None
        worthwhile = voice.name is not None or self._requested.get(voice)
        self._requested.put(voice, True)
        if not (worthwhile and num_frames):
            return None, None
        if prefix := self._new(num_frames, chain(self._demotions(), self._evictions(voice))):
            self._kept.put(voice, _Kept(voice, prefix, job))
        return None, prefix

    @property
    def spare_bytes(self) -> int:
        """All the memory that compact prefixes do not hold."""
        held = sum(len(kept.compact.block) for kept in self._kept.values() if kept.compact)
        return self._arena.limit.value + self._compact_arena.limit.value - held

    def spare(self, num_frames: int) -> Prefix | None:
        """Room for other frames for a moment, if no voice need lose its prefix for that."""
        size = self._layout.num_bytes(num_frames)
        for arena, evictions in (
            (self._arena, ()),
            (self._compact_arena, ()),
            (self._arena, self._demotions()),
        ):
            if (block := arena.take(size, evictions)) is not None:
                return self._layout.new(num_frames, block)
        return None

    def settle(self, job: Job, finite: bool) -> None:
        kept = self._kept.get(job.segment.voice)
        if kept and kept.filling is job:
            kept.filling = None
            if not finite:
                self._kept.discard(job.segment.voice)

    def shrink(self) -> bool:
        """Drop them all, and keep fewer from now on. False if none could be kept anyway."""
        self._kept.clear()
        return self._arena.shrink() | self._compact_arena.shrink()

    def _new(
        self, num_frames: int, evictions: Iterator[None], compact: bool = False
    ) -> Prefix | None:
        arena = self._compact_arena if compact else self._arena
        block = arena.take(self._layout.num_bytes(num_frames, compact), evictions)
        return None if block is None else self._layout.new(num_frames, block, compact)

    def _demotions(self, may_lose: bool = False) -> Iterator[None]:
        """Leave one prefix after another in its compact form alone."""
        for kept in self._kept.values():
            if not kept.prefix or kept.filling:
                continue
            if not kept.compact:
                evictions = self._evictions(kept.voice, compact=True)
                kept.compact = self._new(kept.prefix.num_frames, evictions, compact=True)
                if kept.compact:
                    self._layout.compress(kept.prefix, kept.compact)
                elif may_lose:
                    self._kept.discard(kept.voice)
                else:
                    continue
            kept.prefix = None
            yield

    def _evictions(self, voice: Voice, compact: bool = False) -> Iterator[None]:
        """Forget one voice after another that has this form, and makes way for `voice`."""
        for kept in self._kept.evictable(voice):
            if kept.compact if compact else kept.prefix:
                self._kept.discard(kept.voice)
                kept.prefix = kept.compact = None
                yield
