"""The unit of scheduling: one segment on its way from text to audio."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from vocable.engine.alignment import Reading, Script, Timing
from vocable.engine.channel import Channel
from vocable.engine.faults import Checks
from vocable.engine.loops import STUCK_TOKENS
from vocable.engine.playback import Playback
from vocable.engine.sources import Generate, Render, Source
from vocable.models.voice.features import VoiceFeatures
from vocable.text.options import WrittenWord
from vocable.voices.voice import Voice

_MAX_QUIET_TOKENS = 5  # in a row: 0.2 s


@dataclass(frozen=True, eq=False)
class Segment:
    """A stretch of a request that the model says in one go: up to about 18 s of its text."""

    index: int
    text: str
    voice: Voice
    source: Source
    seed: int  # 32 bits
    speed: float = 1.0
    full_mask_ending: bool = False
    warnings: tuple[str, ...] = ()
    checks: Checks | None = None
    written: str = ""
    language: str = "en"
    pause_s: float = 0.0  # before it
    renders: bool = True  # or else its one piece has tokens and no samples
    script: Script | None = None  # these two only if words were asked for
    words: tuple[WrittenWord, ...] = ()

    @property
    def opens_stream(self) -> bool:
        """Whether a listener waits for its first audio, if it is streamed."""
        return self.index == 0 and not isinstance(self.source, Render)


IsMisread = Callable[[Segment, np.ndarray], Future[bool]]


class Piece(NamedTuple):
    """What a job hands back: a whole take, or the next part of a streamed one."""

    samples: np.ndarray = np.zeros(0, np.float32)
    tokens: list[int] = []  # noqa: RUF012 (never changed)
    last: bool = True
    faults: tuple[
        str, ...
    ] = ()  # these three describe the whole take, and come with its last piece
    num_takes: int = 1
    is_incomplete: bool = False  # whether the engine cut the take short, or left part of it out
    features: VoiceFeatures | None = None  # the answer to `Analyse`
    timing: Timing | None = None  # of the whole take so far


class JobState(Enum):
    """What a job waits for. It only moves down this list, except that a retry decodes again."""

    ENCODING = auto()  # its voice's features, and the tokens of a recording
    DECODING = auto()  # more tokens; a stream renders those that it has meanwhile
    RENDERING = auto()  # only audio
    FINISHED = auto()  # nothing: it is done, has failed or was dropped


_DECODED = JobState.RENDERING, JobState.FINISHED  # an enum's members are slow to look up


@dataclass(eq=False)
class Job:
    """A segment in the engine. Its caller only reads `output`, and may `cancel` it."""

    segment: Segment
    playback: Playback | None  # None unless streamed
    num_ahead: int  # segments that its caller already has in the engine
    output: Channel[Piece] = field(default_factory=Channel)
    cancelled: bool = False  # not a state, since the caller's thread sets it
    on_cancel: Callable[[], None] | None = None  # may run inside the garbage collector
    state: JobState = JobState.ENCODING
    rank: int = 0  # among jobs that are not streamed, the lowest goes first
    shares_voice: bool = False  # with the job that came next; neither is streamed
    features: VoiceFeatures | None = None
    drawn: list[int] = field(default_factory=list)  # the language model's tokens
    tokens: list[int] = field(default_factory=list)  # the flow's: those, with long silences cut
    cut: list[int] = field(default_factory=list)  # the places in `drawn` of those left out
    attention: list[np.ndarray] = field(default_factory=list)  # a row for each of `drawn`
    reading: Reading | None = None  # of that attention, as far as it went then
    num_rendered: int = 0  # tokens whose audio is made or being made
    looped: bool = False  # whether it was stopped for that
    powers: list[np.ndarray] = field(default_factory=list)  # of this take's frames so far
    rejected: list[Piece] = field(default_factory=list)  # its earlier takes

    @property
    def has_all_tokens(self) -> bool:
        return self.state in _DECODED

    @property
    def is_read(self) -> bool:
        """Whether `reading` is up to date."""
        read = self.reading
        return bool(
            read and (read.starts[-1], read.is_final) == (len(self.tokens), self.has_all_tokens)
        )

    @property
    def voice_features(self) -> VoiceFeatures:
        """For the stages that follow `ENCODING`."""
        assert self.features
        return self.features

    @property
    def prompt(self) -> Generate:
        """For the stage of `DECODING`."""
        assert isinstance(self.segment.source, Generate)
        return self.segment.source

    def prompt_tokens(self) -> list[int]:
        """The speech tokens that the language model is to continue."""
        if not self.prompt.continues_voice:
            return []
        given = self.prompt.speech
        return self.voice_features.tokens.tolist() if given is None else list(given)

    def extend(self, drawn: list[int]) -> None:
        """Add the language model's next tokens. One that is stuck in silence has `looped`."""
        quiet, checks = self.prompt.quiet_tokens, self.segment.checks
        for token in drawn:
            self.drawn.append(token)
            run = self.drawn[-STUCK_TOKENS:] if token in quiet else []
            if len(run) <= _MAX_QUIET_TOKENS or not quiet.issuperset(run[-_MAX_QUIET_TOKENS - 1 :]):
                self.tokens.append(token)
                continue
            self.cut.append(len(self.drawn) - 1)
            if checks and checks.stops_loops and len(run) == STUCK_TOKENS and quiet.issuperset(run):
                self.looped = True
                return

    def send(self, item: Piece | BaseException) -> None:
        self.output.put(item)

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            if self.on_cancel:
                self.on_cancel()

    def restart(self, segment: Segment) -> None:
        """Begin another take, for the same reader, who is now waiting for it."""
        self.segment, self.state, self.num_ahead = segment, JobState.DECODING, 0
        self.drawn, self.tokens, self.cut, self.attention = [], [], [], []
        self.reading, self.powers, self.num_rendered, self.looped = None, [], 0, False


class Span(NamedTuple):
    """A job's tokens from `start` to `end`, to be rendered."""

    job: Job
    start: int
    end: int
    last: bool
