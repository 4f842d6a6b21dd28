"""The cache of the flow's state for a voice's prompt, which all under the chunked mask share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from weakref import WeakValueDictionary

from vocable.engine.core.arena import Arena
from vocable.engine.core.voice_cache import VoiceCache
from vocable.engine.job import Job
from vocable.models.flow import Flow
from vocable.models.prefix import Prefix
from vocable.voices.voice import Voice

_HOLD_S = 30.0
# Prefixes are filled in full, several in one render. Only memory beyond that holds compact ones.
_UNCOMPRESSED_BYTES, _COMPACT_SHARE = 8 << 30, 0.9
_REMEMBERED_VOICES = 1024


@dataclass
class _Kept:
    """A cached prefix."""

    voice: Voice
    prefix: Prefix
    filling: Job | None  # the job whose render fills it, until that has proved finite
    is_compact: bool = False


class PrefixCache:
    """The prefixes of recent voices, within a number of bytes.

    A prefix is filled as a by-product of a stream or a whole segment: the first, if its voice is
    named or more segments wait in it, and else the second. One that must make way is compressed, if
    the family and the memory allow that. Each render in its voice then expands it step by step.
    """

    def __init__(self, flow: Flow, max_bytes: int) -> None:
        self._flow, self._layout = flow, flow.prefixes
        spare_bytes = max(0, max_bytes - _UNCOMPRESSED_BYTES)
        compact_bytes = int(_COMPACT_SHARE * spare_bytes) if self._layout.is_compressible else 0
        self._arena = Arena(flow.device, max_bytes - compact_bytes)
        self._compact_arena = Arena(flow.device, compact_bytes)
        self._kept: VoiceCache[_Kept] = VoiceCache(_REMEMBERED_VOICES, _HOLD_S)
        self._requested: VoiceCache[bool] = VoiceCache(_REMEMBERED_VOICES)
        self._in_use: WeakValueDictionary[Prefix, Prefix] = WeakValueDictionary()  # by their source

    def warm_up(self) -> None:
        if self._compact_arena.limit.value:
            num_frames = self._flow.chunk_frames
            full, compact = self._layout.new(num_frames), self._layout.new(num_frames, compact=True)
            self._layout.compress(full, compact)
            self._layout.expand(self._layout.unfolded(compact, full.block), 0)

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
            if kept.is_compact:
                return self._unfolded(kept), None
            return None if kept.filling else kept.prefix, None
        if not is_first_span:
            return None, None
        worthwhile = voice.name is not None or job.shares_voice or self._requested.get(voice)
        self._requested.put(voice, True)
        if not (worthwhile and num_frames):
            return None, None
        evictions = chain(self._demotions(), self._evictions(voice))
        if (block := self._arena.take(self._layout.num_bytes(num_frames), evictions)) is None:
            return None, None
        prefix = self._layout.new(num_frames, block)
        self._kept.put(voice, _Kept(voice, prefix, job))
        return None, prefix

    @property
    def spare_bytes(self) -> int:
        """All the memory that compact prefixes do not hold."""
        held = sum(len(kept.prefix.block) for kept in self._kept.values() if kept.is_compact)
        return self._arena.limit.value + self._compact_arena.limit.value - held

    def spare(self, num_frames: int) -> Prefix | None:
        """Room for other frames for a moment, if there is any."""
        size = self._layout.num_bytes(num_frames)
        # Among full prefixes, these small blocks would break up the gaps that a new one needs.
        for arena in self._compact_arena, self._arena:
            if (block := arena.take(size)) is not None:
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

    def _unfolded(self, kept: _Kept) -> Prefix | None:
        if prefix := self._in_use.get(compact := kept.prefix):
            return prefix
        size = self._layout.step_bytes(compact.num_frames)
        if (block := self._compact_arena.take(size)) is None:
            # One full prefix is a small loss, where no compact one could be read without this.
            block = self._arena.take(size, self._demotions(may_lose=kept.voice.name is not None))
        if block is not None:
            prefix = self._in_use[compact] = self._layout.unfolded(compact, block)
        return prefix

    def _demotions(self, may_lose: bool = False) -> Iterator[None]:
        """Compress one prefix after another."""
        for kept in self._kept.values():
            if kept.is_compact or kept.filling:
                continue
            size = self._layout.num_bytes(num_frames := kept.prefix.num_frames, compact=True)
            block = self._compact_arena.take(size, self._evictions(kept.voice, compact=True))
            if block is not None:
                compact = self._layout.new(num_frames, block, compact=True)
                self._layout.compress(kept.prefix, compact)
                kept.prefix, kept.is_compact = compact, True
                yield
            elif may_lose:
                self._forget(kept)
                yield

    def _evictions(self, voice: Voice, compact: bool = False) -> Iterator[None]:
        """Forget one prefix after another that has this form, and makes way for `voice`."""
        for kept in self._kept.evictable(voice):
            if kept.is_compact == compact:
                self._forget(kept)
                yield

    def _forget(self, kept: _Kept) -> None:
        self._kept.discard(kept.voice)
        del kept.prefix  # frees its block now, though a list of candidates still has the entry
