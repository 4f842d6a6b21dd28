"""The front door."""

import asyncio
import logging
import os
import threading
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, cast, overload

import numpy as np
import torch

from vocable.audio.clip import AudioSource, load_clip
from vocable.engine.archive import Archive
from vocable.engine.call import Call
from vocable.engine.editor import Editor
from vocable.engine.feeding import afeed, feed
from vocable.engine.job import Segment
from vocable.engine.many import Started, in_order
from vocable.engine.narration import Narration
from vocable.engine.pipeline import Pipeline
from vocable.engine.prompts import Prompts
from vocable.engine.request import Request, Sampling, check_number
from vocable.engine.script import Script
from vocable.engine.speech import Chunk, Speech, join
from vocable.engine.voice import MIN_CLIP_S, Voice, open_voice
from vocable.errors import InputError, ModelError, VocableError
from vocable.models.checkpoint.load import load_checkpoint
from vocable.models.checkpoint.parts import Checkpoint
from vocable.models.networks import Networks, choose_device, choose_dtype
from vocable.text.tokenizer import Tokenizer

_MAX_RECORDING_S = 3600
_Pieces = Iterable[str] | AsyncIterable[str]


@dataclass(frozen=True)
class _Planned:
    segments: list[Segment]


class Engine:
    """A loaded model. Any number of threads and tasks may call it; they share its batches.

    The methods that speak take a `Request`, or a text followed by the request's other fields.
    """

    def __init__(self, checkpoint: Checkpoint, tokenizer: Tokenizer, pipeline: Pipeline) -> None:
        """Not public: use `load`."""
        self.sample_rate = checkpoint.sample_rate
        self._stamp = f"{checkpoint.stamp} {pipeline.networks.lm.placement.dtype}"
        self._is_mini, self._prompts = checkpoint.is_mini, Prompts(checkpoint, tokenizer)
        self._pipeline, self._window = pipeline, 2 * pipeline.budget.num_slots
        self._close = weakref.finalize(self, pipeline.close)

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] | None = None,
        *,
        llm: str | os.PathLike[str] | None = None,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        gpu_memory: float | None = None,
        warm_up: bool = True,
    ) -> Self:
        """Load the released CosyVoice2, or `model`: a folder, a hub id, "mini" or "standin".

        `llm` replaces its language model with one in the merged Hugging Face form. `gpu_memory`
        limits the whole process's use of the card, in GiB. Without `warm_up` loading is quicker,
        and the first requests of each size are slower.
        """
        place, precision = choose_device(device), choose_dtype(dtype)
        if gpu_memory is not None:
            check_number("gpu_memory", gpu_memory, 0, 10_000)
        checkpoint = load_checkpoint(model, llm=llm)
        for warning in checkpoint.warnings:
            logging.getLogger("vocable").warning(warning)
        vocabulary = checkpoint.lm.vocabulary
        try:
            with ThreadPoolExecutor(1) as pool:
                loading = pool.submit(Tokenizer, vocabulary.folder, vocabulary.added)
                networks, tokenizer = Networks.build(checkpoint, place, precision), loading.result()
            engine = cls(checkpoint, tokenizer, Pipeline(networks, gpu_memory, warm_up))
        except torch.OutOfMemoryError:
            raise ModelError(f"There is not enough free memory on {place} for the model.") from None
        if warm_up and place.type == "cuda":
            engine._rehearse()
        return engine

    def close(self) -> None:
        """Free the device. Requests that are still running fail."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def voice(self, source: AudioSource, transcript: str | None = None) -> Voice:
        """A voice from its name, an audio file, a file's bytes or a pair (samples, rate in Hz).

        The clip must last 0.5 to 30 s. With its `transcript` the likeness is closer.
        """
        return open_voice(source, transcript)

    def speak(
        self, text: str | Request, voice: Voice | str | None = None, **options: Any
    ) -> Speech:
        narration = self._narrate(_request(text, voice, options))
        return join(list(narration.chunks()), narration.seed)

    async def aspeak(
        self, text: str | Request, voice: Voice | str | None = None, **options: Any
    ) -> Speech:
        script, segments = await asyncio.to_thread(self._plan, _request(text, voice, options))
        chunks = _achunks(self._start(segments), self._editor(script, segments))
        return join([chunk async for chunk in chunks], script.seed)

    @overload
    def speak_many(
        self, requests: Iterable[Request | str], *, return_errors: Literal[False] = False
    ) -> Generator[Speech, None, None]: ...

    @overload
    def speak_many(
        self, requests: Iterable[Request | str], *, return_errors: bool
    ) -> Generator[Speech | VocableError, None, None]: ...

    def speak_many(
        self, requests: Iterable[Any], *, return_errors: bool = False
    ) -> Generator[Speech | VocableError, None, None]:
        """Read `requests` as there is room, and yield their speech in the same order.

        A request that fails raises in its turn, or with `return_errors` yields its error.
        """
        if isinstance(requests, str):
            raise InputError("speak_many takes several requests; speak takes one text.")

        def start(item: Request | str, num_ahead: int) -> Started:
            script, segments = self._plan(_request(item, None, {}))
            call, editor = self._start(segments, num_ahead), self._editor(script, segments)
            return Started(call, editor, script.seed, len(segments))

        with closing(in_order(requests, start, self._window)) as results:
            for result in results:
                if isinstance(result, VocableError) and not return_errors:
                    raise result
                yield result

    def stream(
        self, text: str | Iterable[str] | Request, voice: Voice | str | None = None, **options: Any
    ) -> Generator[Chunk, None, None]:
        """Yield audio as it is made. `text` may come in pieces, as a chat model yields them.

        Work starts with the first `next`, and stops when the generator is closed.
        """
        script, source = self._plan_stream(text, voice, options)
        if isinstance(source, AsyncIterable):
            raise InputError("An asynchronous iterator of text needs astream.")

        def chunks() -> Generator[Chunk, None, None]:
            yield from _chunks(self._start_stream(script, source), Editor(self.sample_rate))

        return chunks()

    async def astream(
        self, text: str | _Pieces | Request, voice: Voice | str | None = None, **options: Any
    ) -> AsyncGenerator[Chunk, None]:
        """As `stream`. The pieces may also come from an asynchronous iterator."""
        script, source = await asyncio.to_thread(self._plan_stream, text, voice, options)
        feeding = None
        if isinstance(source, AsyncIterable):
            call = Call(self._pipeline.submit, window=None)
            feeding = asyncio.create_task(afeed(call, script, source))
        else:
            call = self._start_stream(script, source)
        try:
            async with aclosing(_achunks(call, Editor(self.sample_rate))) as chunks:
                async for chunk in chunks:
                    yield chunk
        finally:
            if feeding:
                feeding.cancel()

    def convert(
        self,
        audio: AudioSource,
        voice: Voice | str | None = None,
        *,
        speed: float = 1.0,
        seed: int | None = None,
    ) -> Speech:
        """Say a recording of up to an hour again in another voice, with the same timing."""
        script = self._script(Request("", voice, speed=speed, seed=seed))
        recording = load_clip(audio, min_duration_s=MIN_CLIP_S, max_duration_s=_MAX_RECORDING_S)
        chunks = _chunks(self._start(script.repeat(recording)), Editor(self.sample_rate))
        return join(list(chunks), script.seed)

    def _script(self, request: Request) -> Script:
        return Script(request, self._prompts, self._is_mini)

    def _plan(self, request: Request) -> tuple[Script, list[Segment]]:
        script = self._script(request)
        segments = script.speak(request.text)
        if request.verify:
            self._pipeline.proofreader.load()
        return script, segments

    def _editor(self, script: Script, segments: list[Segment]) -> Editor:
        raw, sampling = script.request.raw, script.request.sampling or Sampling()
        several = sum(bool(segment.text) for segment in segments) > 1
        return Editor(self.sample_rate, trims=not (raw or sampling.min_tokens), levels=several)

    def _narrate(self, request: Request, keep_in: Path | None = None) -> Narration:
        """With a folder to `keep_in`, takes that are already there are not made again."""
        script, segments = self._plan(request)
        archive = Archive(keep_in, self._stamp) if keep_in else None
        editor = self._editor(script, segments)
        return Narration(segments, script.seed, editor, self._start, archive)

    def _start(self, segments: Iterable[Segment], num_ahead: int = 0) -> Call:
        call = Call(self._pipeline.submit, window=self._window, num_ahead=num_ahead)
        call.add(segments)
        call.finish()
        return call

    def _plan_stream(
        self, text: str | _Pieces | Request, voice: Voice | str | None, options: dict[str, Any]
    ) -> tuple[Script, _Planned | _Pieces]:
        in_pieces = isinstance(text, Iterable | AsyncIterable) and not isinstance(text, str)
        request = _request("" if in_pieces else text, voice, options)
        if request.verify:
            raise InputError("A stream cannot be verified: it is heard before it is finished.")
        if request.raw and in_pieces:
            raise InputError("A raw text must be given whole, not in pieces.")
        script = self._script(request)
        if in_pieces:
            return script, cast(_Pieces, text)
        return script, _Planned(script.speak(request.text))

    def _start_stream(self, script: Script, source: _Planned | Iterable[str]) -> Call:
        call = Call(self._pipeline.submit, window=None)
        if isinstance(source, _Planned):
            call.add(source.segments)
            call.finish()
        else:
            threading.Thread(target=feed, args=(call, script, source), daemon=True).start()
        return call

    def _rehearse(self) -> None:
        """Run what lies outside the graphs once, and let the renderer learn its speed."""
        voice = self.voice((np.random.default_rng(0).normal(0, 0.1, 5 * 16_000), 16_000))
        length = Sampling(min_tokens=100, max_tokens=100)
        request = Request("Warm.", voice, seed=0, sampling=length, retries=0)
        list(self.stream(replace(request, speed=1.1)))
        list(self.speak_many([request] * 48))


def _request(text: Any, voice: Voice | str | None, options: dict[str, Any]) -> Request:
    if not isinstance(text, Request):
        return Request(text, voice, **options)
    return replace(text, voice=text.voice if voice is None else voice, **options)


def _chunks(call: Call, editor: Editor) -> Generator[Chunk, None, None]:
    with closing(call):
        while not call.closed:
            if found := call.read():
                yield from editor.chunks(*found)


async def _achunks(call: Call, editor: Editor) -> AsyncGenerator[Chunk, None]:
    with closing(call):
        while not call.closed:
            await call.wait()
            if found := call.read():
                for chunk in editor.chunks(*found):
                    yield chunk
