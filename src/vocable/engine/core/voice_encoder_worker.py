"""Computing the features of new voices, and the tokens of recordings to convert."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

from vocable.engine.core.device_stream import DeviceStream
from vocable.engine.core.limit import AdaptiveLimit
from vocable.engine.core.voice_cache import VoiceCache
from vocable.engine.job import Job
from vocable.engine.sources import Convert
from vocable.errors import InputError, SynthesisError, VocableError
from vocable.models.voice.encoder import VoiceEncoder
from vocable.models.voice.features import VoiceFeatures
from vocable.voices.voice import Voice, key_of, source_of, waves_of

_CLOSED = "The engine is closed."
_GATHERING_S = 0.12  # that a batch waits for one more job: longer than a caller gives way
_CACHED_VOICES = 2048  # about 100 kB of host memory each


class VoiceEncoderWorker:
    """The thread that runs the voice encoder on batches of jobs, and caches its features.

    The encoder waits for the device, which the scheduler's thread must never do.
    """

    def __init__(
        self,
        encoder: VoiceEncoder,
        device: torch.device,
        max_clips: int,
        forward: Callable[[Job], None],
    ) -> None:
        self._encoder, self._max_clips, self._forward = encoder, AdaptiveLimit(max_clips), forward
        self._lane: DeviceStream[None] = DeviceStream(device, urgent=True)
        self._cache: VoiceCache[VoiceFeatures] = VoiceCache(_CACHED_VOICES)
        self._identity: str | None = None  # the encoder's, once an imported voice has needed it
        self._changed = threading.Condition()
        self._waiting: list[Job] = []  # until forwarded
        self._closed = self._is_at_work = False
        self._thread = threading.Thread(target=self._serve, name="vocable-voices", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        with self._changed:
            # A stream's jobs must reach the scheduler in order.
            behind = job.playback and any(j.playback is job.playback for j in self._waiting)
            if self._closed:
                job.send(SynthesisError(_CLOSED))
            elif not behind and self._is_ready(job):
                self._forward(job)
            else:
                self._waiting.append(job)
                self._changed.notify_all()

    def await_room(self) -> None:
        """Wait while the thread is at work, as `Worker.give_way` does, or has two batches."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._has_room())

    def _has_room(self) -> bool:
        # With batches of one, as on a CPU, a corpus's rows then reach the scheduler in order.
        return not self._is_at_work and len(self._waiting) < 2 * self._max_clips.value - 1

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _is_ready(self, job: Job) -> bool:
        voice = job.segment.voice
        source = source_of(voice)
        known = source if isinstance(source, VoiceFeatures) else self._cache.get(voice)
        if known and known.encoder_id and known.encoder_id.front_end != self._identity:
            return False
        if known:
            job.features = known
        return known is not None and not isinstance(job.segment.source, Convert)

    def _serve(self) -> None:
        while batch := self._next_batch():
            errors = self._prepare(batch)
            with self._changed:
                self._waiting = [job for job in self._waiting if job not in errors]
                for job, error in errors.items():
                    if error:
                        job.send(error)
                    else:
                        self._forward(job)
                self._changed.notify_all()
        for job in self._waiting:
            job.send(SynthesisError(_CLOSED))
        del self._encoder  # and with it the device's memory

    def _next_batch(self) -> list[Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            while not self._has_batch() and self._changed.wait(_GATHERING_S):
                pass
            streamed = [job for job in self._waiting if job.playback]
            return [] if self._closed else (streamed or self._waiting)[: self._max_clips.value]

    def _has_batch(self) -> bool:
        """A batch of one costs the host nearly as much as a full one, and holds up its other
        threads. So a job waits for company, if its caller has plenty of work ahead of it."""
        wanted = min((0 if j.playback else j.num_ahead // 4 for j in self._waiting), default=0)
        return self._closed or len(self._waiting) >= min(wanted, self._max_clips.value)

    def _prepare(self, batch: Sequence[Job]) -> dict[Job, VocableError | None]:
        """A batch that fails is tried again in halves, so that only the job at fault fails."""
        try:
            with self._lane.entered():
                self._encode([job for job in batch if not job.cancelled])
            return {job: _cancelled(job) for job in batch}
        except Exception as error:
            if len(batch) == 1 and isinstance(error, InputError):
                return {batch[0]: error}
            if len(batch) == 1:
                reason = str(error).partition("\n")[0]
                return {batch[0]: SynthesisError(f"The audio could not be analysed: {reason}")}
            if isinstance(error, torch.OutOfMemoryError):
                self._max_clips.lower(len(batch) // 2)
        return self._prepare(batch[: len(batch) // 2]) | self._prepare(batch[len(batch) // 2 :])

    def _check_encoder_id(self, voice: Voice) -> None:
        source = source_of(voice)
        if isinstance(source, VoiceFeatures) and (made_by := source.encoder_id):
            self._identity = self._encoder.identity
            if made_by.front_end != self._identity:
                raise InputError(
                    f"The voice {voice.name!r} was imported for the model {made_by.model}, and "
                    "this one analyses voices differently. Use that model, or add the voice from a "
                    "clip."
                )

    @contextmanager
    def _going_first(self) -> Iterator[None]:
        self._is_at_work = True
        try:
            yield
        finally:
            with self._changed:
                self._is_at_work = False
                self._changed.notify_all()

    def _encode(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self._check_encoder_id(job.segment.voice)
        with self._changed:
            jobs = [job for job in jobs if not self._is_ready(job)]
        unknown = [job for job in jobs if job.features is None]
        voices = {key_of(job.segment.voice): job.segment.voice for job in unknown}
        with self._going_first():
            finish = self._encoder.start_encoding([waves_of(voice) for voice in voices.values()])
        self._lane.wait()
        with self._going_first():
            features = dict(zip(voices, finish(), strict=True))
        with self._changed:
            for job in unknown:
                job.features = features[key_of(job.segment.voice)]
                self._cache.put(job.segment.voice, job.voice_features)
        waves = {job: s.wave for job in jobs if isinstance(s := job.segment.source, Convert)}
        for job, tokens in zip(waves, self._encoder.tokenize(list(waves.values())), strict=True):
            job.tokens = tokens.tolist()


def _cancelled(job: Job) -> VocableError | None:
    return SynthesisError("The request was cancelled.") if job.cancelled else None
