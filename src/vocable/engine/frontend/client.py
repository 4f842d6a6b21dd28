"""The caller's side of an engine: requests become jobs, and the jobs' output becomes speech."""

import asyncio
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Container,
    Generator,
    Iterable,
    Sequence,
)
from contextlib import aclosing, closing
from typing import Any, NamedTuple

import numpy as np

from vocable.audio.clip import AudioSource, Clip, load_clip
from vocable.engine.alignment import Calibration
from vocable.engine.faults import EXPLANATIONS
from vocable.engine.frontend.feeding import afeed, feed
from vocable.engine.frontend.long_form import LongFormSynthesis
from vocable.engine.frontend.many import Started, in_order
from vocable.engine.frontend.postprocessor import Postprocessor
from vocable.engine.frontend.preprocessor import Preprocessor
from vocable.engine.frontend.prompts import PromptBuilder
from vocable.engine.frontend.request_state import RequestState
from vocable.engine.frontend.take_cache import TakeCache
from vocable.engine.job import IsMisread, Job, Segment
from vocable.engine.playback import Playback
from vocable.engine.request import Request, Sampling
from vocable.engine.sources import Analyse, Convert, Render
from vocable.engine.speech import Chunk, Speech, join
from vocable.errors import InputError, SynthesisError, VocableError
from vocable.models.voice.features import VoiceFeatures
from vocable.text.options import Conventions
from vocable.voices.bundled import Bundle
from vocable.voices.voice import MAX_RECORDING_S, MIN_CLIP_S, Voice, source_of, waves_of

_FILLING_S = 5.0  # at most, for which a corpus job starts rows rather than write finished ones

TextParts = Iterable[str] | AsyncIterable[str]


class ModelInfo(NamedTuple):
    """What the caller's side needs to know of a loaded model."""

    sample_rate: int
    stamp: str  # changes whenever the weights or their precision do
    is_mini: bool
    prompts: PromptBuilder
    num_slots: int  # segments that are decoded at once
    family_name: str
    conventions: Conventions
    bundle: Bundle
    calibration: Calibration | None = None  # until words are first asked for


class EngineClient(ABC):
    """All that can be asked of an engine. It touches no device: a subclass has the jobs done.

    `LocalClient` does them in this process, and the server's `Cluster` in others.
    """

    def __init__(self, info: ModelInfo) -> None:
        self.info, self.sample_rate, self._window = info, info.sample_rate, 2 * info.num_slots
        self._awaiting_text: weakref.WeakSet[RequestState] = weakref.WeakSet()
        self._awaiting_lock = threading.Lock()
        self._stopped: str | None = None  # why no more can be spoken

    @abstractmethod
    def submit(self, job: Job) -> None:
        """Have the job done, without waiting. A failure goes to its output."""

    @abstractmethod
    def _load_asr_checker(self) -> IsMisread: ...

    @abstractmethod
    def calibrate(self) -> Calibration:
        """How the language model's attention shows its words. Only the first call takes time."""

    def await_room(self) -> None:  # noqa: B027
        """Block while the threads that feed the device need the interpreter, or have enough."""

    def preprocessor(self, request: Request) -> Preprocessor:
        calibration = self.calibrate() if request.words or request.check_words else None
        info = self.info
        return Preprocessor(
            request, info.prompts, info.conventions, info.is_mini, calibration, info.bundle
        )

    def plan(self, request: Request) -> tuple[list[Segment], Postprocessor]:
        """The segments of a request that is not streamed, and what will join their takes."""
        preprocessor = self.preprocessor(request)
        segments = preprocessor.split(request.text)
        if request.verify:
            self._load_asr_checker()
        trims = not (request.raw or (request.sampling or Sampling()).min_tokens)
        levels = sum(bool(segment.text) for segment in segments) > 1
        return segments, self._postprocessor(preprocessor, trims, levels)

    def start(
        self, segments: Iterable[Segment], num_ahead: int = 0, *, streamed: bool = False
    ) -> RequestState:
        window = None if streamed else self._window
        state = RequestState(self.submit, window=window, num_ahead=num_ahead)
        state.add(segments)
        state.finish()
        return state

    def speak(self, request: Request) -> Speech:
        return join(list(self.speak_long(request).chunks()))

    def speak_long(self, request: Request) -> LongFormSynthesis:
        return self.speak_planned(*self.plan(request), None)

    def speak_planned(
        self, segments: Sequence[Segment], postprocessor: Postprocessor, cache: TakeCache | None
    ) -> LongFormSynthesis:
        return LongFormSynthesis(segments, postprocessor, self.start, cache, self._load_asr_checker)

    async def aspeak(self, request: Request) -> Speech:
        segments, postprocessor = await asyncio.to_thread(self.plan, request)
        takes = deque([found async for found in self.start(segments).apieces()])
        chunks = (c for _ in range(len(takes)) for c in postprocessor.chunks(*takes.popleft()))
        return await asyncio.to_thread(lambda: join(list(chunks)))  # slow for a long text

    def speak_many(
        self, requests: Iterable[Request | str]
    ) -> Generator[Speech | VocableError, None, None]:
        """Each request's speech or error, in order. Requests are read as there is room."""
        return in_order(requests, self._start_one_of_many, self._window)

    def speak_rows(
        self,
        requests: Iterable[Any],
        most: int,
        plan: Callable[[Any], tuple[list[Segment], Postprocessor]] | None = None,
    ) -> Generator[Speech | VocableError, None, None]:
        """As `speak_many`, with at most that many open. An error is passed on in its turn.

        `plan` stands in for the engine's own, for what a request cannot express.
        """
        window = min(most, self._window)

        def start(item: Any, num_ahead: int) -> Started:
            if isinstance(item, VocableError):
                raise item
            self.await_room()
            segments, postprocessor = (plan or self.plan)(item)
            # Even the first rows count as part of a full window, so their voices form one batch.
            state = self.start(segments, max(num_ahead, window - 1))
            return Started(state, postprocessor, len(segments))

        return in_order(requests, start, window, _FILLING_S)

    def stream(
        self, request: Request, text_parts: Iterable[str] | None = None
    ) -> Generator[Chunk, None, None]:
        """`text_parts` take the place of the request's text. Work starts with the first `next`."""
        preprocessor, segments = self._plan_stream(request, text_parts)

        def chunks() -> Generator[Chunk, None, None]:
            state = self._start_stream(preprocessor, segments, text_parts)
            yield from self._chunks(state, preprocessor)

        return chunks()

    async def astream(
        self, request: Request, text_parts: TextParts | None = None
    ) -> AsyncGenerator[Chunk, None]:
        preprocessor, segments = await asyncio.to_thread(self._plan_stream, request, text_parts)
        feeding = None
        if isinstance(text_parts, AsyncIterable):
            state = self._await_text()
            feeding = asyncio.create_task(afeed(state, preprocessor, text_parts))
        else:
            state = self._start_stream(preprocessor, segments, text_parts)
        postprocessor = self._postprocessor(preprocessor)
        try:
            async with aclosing(state.apieces()) as output:
                async for found in output:
                    for chunk in await postprocessor.achunks(*found):
                        yield chunk
        finally:
            if feeding:
                feeding.cancel()

    def convert(self, audio: AudioSource, request: Request) -> Speech:
        preprocessor = self.preprocessor(request)
        recording = load_clip(audio, min_duration_s=MIN_CLIP_S, max_duration_s=MAX_RECORDING_S)
        state = self.start(preprocessor.split_recording(recording))
        return join(list(self._chunks(state, preprocessor)))

    def start_tokenizing(self, voice: Voice, num_ahead: int) -> Callable[[], tuple[int, ...]]:
        """Returns a function that waits for all of the clip's tokens.

        The voice's features will not do: they are cut to the mel's length, and may lack the last.
        """
        if not isinstance(source_of(voice), Clip):
            raise InputError(f"The voice {voice.name!r} has no clip to take speech tokens from.")
        segment = Segment(0, "", voice, Convert(waves_of(voice)[0]), seed=0, renders=False)
        self.submit(job := Job(segment, None, num_ahead))
        return lambda: tuple(job.output.get().tokens)

    async def analyse(self, voice: Voice) -> VoiceFeatures:
        state = self.start([Segment(0, "", voice, Analyse(), seed=0)])
        (features,) = [piece.features async for _, piece in state.apieces()]
        assert features
        return features

    async def render(self, tokens: list[int], voice: Voice, *, causal: bool) -> np.ndarray:
        """The samples of valid speech tokens. If `causal`, more tokens change no whole chunk."""
        state = self.start([Segment(0, "", voice, Render(tokens), seed=0)], streamed=causal)
        pieces = [piece async for _, piece in state.apieces()]
        if faults := pieces[-1].faults:
            raise SynthesisError(f"No speech was made: {EXPLANATIONS[faults[0]]}.")
        return np.concatenate([piece.samples for piece in pieces])

    def _start_one_of_many(self, item: Request | str, num_ahead: int) -> Started:
        self.await_room()
        segments, postprocessor = self.plan(item if isinstance(item, Request) else Request(item))
        return Started(self.start(segments, num_ahead), postprocessor, len(segments))

    def _plan_stream(
        self, request: Request, text_parts: TextParts | None
    ) -> tuple[Preprocessor, list[Segment]]:
        if request.verify:
            raise InputError("A stream cannot be verified: it is heard before it is finished.")
        if request.raw and text_parts is not None:
            raise InputError("A raw text must be given whole, not in pieces.")
        preprocessor = self.preprocessor(request)
        return preprocessor, preprocessor.split(request.text) if text_parts is None else []

    def _start_stream(
        self, preprocessor: Preprocessor, segments: list[Segment], text_parts: Iterable[str] | None
    ) -> RequestState:
        if text_parts is None:
            return self.start(segments, streamed=True)
        state = self._await_text()
        threading.Thread(target=feed, args=(state, preprocessor, text_parts), daemon=True).start()
        return state

    def _postprocessor(
        self, preprocessor: Preprocessor, trims: bool = False, levels: bool = False
    ) -> Postprocessor:
        rate = preprocessor.request.sample_rate
        return Postprocessor(self.sample_rate, rate, preprocessor.seed, trims, levels)

    def _chunks(
        self, state: RequestState, preprocessor: Preprocessor
    ) -> Generator[Chunk, None, None]:
        postprocessor = self._postprocessor(preprocessor)
        with closing(state):
            while not state.closed:
                if found := state.read():
                    yield from postprocessor.chunks(*found)

    def _await_text(self) -> RequestState:
        """A stream whose text is still to come."""
        state = RequestState(self.submit, window=None)
        with self._awaiting_lock:
            self._awaiting_text.add(state)
            if self._stopped:
                state.finish(SynthesisError(self._stopped))
        return state

    def _fail_awaiting_text(self, reason: str, only: Container[Playback] | None = None) -> None:
        """A stream that waits for its next piece of text has no job through which to fail.

        Without `only`, all of them fail, and so do those that begin later.
        """
        with self._awaiting_lock:
            states = [one for one in self._awaiting_text if only is None or one.playback in only]
            if only is None:
                self._stopped = reason
        for state in states:
            state.finish(SynthesisError(reason))
