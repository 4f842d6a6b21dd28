"""The renderer, which turns spans of speech tokens into samples, many at a time."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vocable.engine.core.device_stream import DeviceStream
from vocable.engine.core.graphs import GraphRunner
from vocable.engine.core.limit import AdaptiveLimit
from vocable.engine.core.pace import Pace
from vocable.engine.core.prefixes import PrefixCache
from vocable.engine.core.stream_states import StreamStates
from vocable.engine.faults import NotFiniteError
from vocable.engine.job import Job, Span
from vocable.errors import SynthesisError, VocableError
from vocable.models.constants import FRAMES_PER_TOKEN, NUM_MELS, SPEAKER_WIDTH
from vocable.models.flow import Flow, FlowInput
from vocable.models.runner import Runner
from vocable.models.speed import stretch
from vocable.models.token_encoder import Tokens
from vocable.models.vocoder.windows import Excerpt, Vocoder

_FIRST_CHUNK_S = 0.4
_MIN_VOCODER_FRAMES = 128
_LONG_FRAMES = 1024, 4096  # a span is long beyond a full render, kept within these bounds
_TABULATED_TOKENS = 768  # a 12 s clip and a whole segment, in 94 MB; fewer in little memory
_TABULATING_S = 1.5  # a slow card gets only the shorter lengths
_VOCODER_SHARE = 0.25  # of a frame's cost


class _Progress(NamedTuple):
    """The state of a stream between its spans."""

    mel: Tensor  # all that the job has so far, before any change of speed
    num_sent: int  # frames, after the change of speed, whose samples are out


class _Batch(NamedTuple):
    """The spans of one render that is queued on the device."""

    spans: Sequence[Span]
    lengths: list[int]  # in frames; none if this is only a slice of the work
    cost: int  # 0 for a slice, whose time says nothing of the device's speed


_Rendering = Iterator[tuple[Tensor, list[int]]]  # the samples and `_Batch.lengths` of each slice


class Renderer:
    """The stage that runs the flow and the vocoder on batches of spans.

    A streamed span is solved under the chunked mask, from where the voice's prefix and the stream's
    own state end. With no room for those, it repeats the work of the prompt and of earlier spans.
    """

    def __init__(
        self,
        flow: Flow,
        vocoder: Vocoder,
        run: Runner,
        *,
        max_frames: int,
        vocoder_frames: int,
        prefix_bytes: int,
        chunks_whole: bool = False,
    ) -> None:
        """With `chunks_whole`, jobs that are not streamed take that mask and prefix too."""
        self._chunks_whole = chunks_whole
        self._flow, self._vocoder, self._run = flow, vocoder, run
        self._max_frames = AdaptiveLimit(max_frames)
        self._vocoder_frames = AdaptiveLimit(vocoder_frames)
        self._device_stream: DeviceStream[_Batch] = DeviceStream(flow.device, urgent=False)
        self._prefixes = PrefixCache(flow, prefix_bytes)
        self._states = StreamStates(flow, self._prefixes)
        self._progress: dict[Job, _Progress] = {}
        self._unfinished: dict[Job, _Rendering] = {}
        self._long_frames = int(np.clip(max_frames, *_LONG_FRAMES))
        self._failed: list[Span] = []
        self.lookahead_tokens, self.sample_rate = flow.lookahead_tokens, vocoder.sample_rate
        self.pace, self.is_exact = Pace(), flow.dtype == torch.float32

    @property
    def num_queued(self) -> int:
        return len(self._device_stream)

    def warm_up(self) -> None:
        if isinstance(self._run, GraphRunner):
            speaker, max_frames = np.ones(SPEAKER_WIDTH, np.float32), self._max_frames.value
            no_prompt = np.zeros((0, NUM_MELS), np.float32)
            utterance = FlowInput(Tokens(np.zeros(4, np.int64), 0, True), no_prompt, speaker)

            def work() -> Tensor:
                (mel,) = self._flow([utterance], self._run)
                next(self._flow.tabulate(1, self._run, max_frames))
                return self._vocoder(
                    [Excerpt(mel, 0, len(mel), 0)], self._run, self._vocoder_frames.value
                )

            with self._device_stream.entered():
                self._prefixes.warm_up()
                self._run.rehearse(work, max_frames)
                most = min(_TABULATED_TOKENS, max_frames // 8)
                deadline = time.monotonic() + _TABULATING_S
                for _ in self._flow.tabulate(most, self._run, max_frames, self._chunks_whole):
                    torch.cuda.current_stream().synchronize()
                    if time.monotonic() > deadline:
                        break

    def first_end(self, job: Job) -> int:
        frames = _FIRST_CHUNK_S * self.sample_rate / self._vocoder.hop + self._vocoder.look_ahead
        speed = job.segment.speed
        return math.ceil((frames * speed + (speed != 1)) / FRAMES_PER_TOKEN)

    def boundary(self, job: Job, limit: int) -> int:
        return limit - (len(job.voice_features.tokens) + limit) % self._flow.chunk_tokens

    def is_chunked(self, job: Job) -> bool:
        return self._chunks_whole or job.playback is not None

    def cost(self, job: Job, end: int) -> int:
        frames = (len(job.voice_features.tokens) + end) * FRAMES_PER_TOKEN + self._flow.context_rows
        if self._takes_chunks(job, is_last=job.has_all_tokens and end == len(job.tokens)):
            frames -= self._states.num_frames(job)
        added = end * FRAMES_PER_TOKEN * max(0, 1 / job.segment.speed - 1)
        return frames + int(_VOCODER_SHARE * added)

    def is_long(self, span: Span) -> bool:
        num_frames = (span.end - span.start) * FRAMES_PER_TOKEN / span.job.segment.speed
        return max(self.cost(span.job, span.end), num_frames) > self._long_frames

    def capacity(self, duration_s: float | None) -> int:
        most = self._max_frames.value
        if duration_s is not None:
            most = min(most, int(duration_s * self.pace.frames_per_s))
        return max((size for size in self._flow.buckets if size <= most), default=max(1, most))

    def submit(self, spans: Sequence[Span], sliced: bool = False) -> bool:
        cost = 0 if sliced else sum(self.cost(span.job, span.end) for span in spans)
        try:
            with self._device_stream.entered():
                rendering = self._unfinished.pop(spans[0].job, None) or self._render(spans, sliced)
                samples, lengths = next(rendering)
                if not lengths:
                    self._unfinished[spans[0].job] = rendering
                self._device_stream.send_back(samples, _Batch(spans, lengths, cost))
            return True
        except torch.OutOfMemoryError:
            narrower = max(_MIN_VOCODER_FRAMES, self._vocoder_frames.value // 2)
            self._states.clear()
            if shrank := self._prefixes.shrink():
                self._unfinished.clear()  # they begin again, as one block holds a whole slab
            shrank |= self._vocoder_frames.lower(narrower)
            if len(spans) > 1:
                self._max_frames.lower(cost // 2)
            elif not shrank:
                self._failed += spans
                return True
            return False

    def collect(self) -> Iterator[tuple[Span, np.ndarray | VocableError | None]]:
        while self._failed:
            yield self._failed.pop(), SynthesisError("The device is out of memory.")
        for frames, batch, duration_s in self._device_stream.arrivals():
            if not batch.lengths:
                yield batch.spans[0], None
                continue
            if batch.cost and all(span.end for span in batch.spans):  # no tokens take no time
                self.pace.record(batch.cost, duration_s)
            parts = np.split(frames, np.cumsum(batch.lengths)[:-1])
            for span, part in zip(batch.spans, parts, strict=True):
                finite = math.isfinite(part.sum())
                if self.is_chunked(span.job):
                    self._prefixes.settle(span.job, finite)
                error = NotFiniteError("The model made samples that are not finite numbers.")
                yield span, part.flatten() if finite else error

    def release(self, job: Job) -> None:
        self._progress.pop(job, None)
        self._states.release(job)
        if self._unfinished.pop(job, None) and self.is_chunked(job):
            self._prefixes.settle(job, False)  # it may have been filling one

    def _render(self, spans: Sequence[Span], sliced: bool) -> _Rendering:
        """If `sliced`, it pauses after each step of the flow and each call of the vocoder."""
        voiced, mels = [span for span in spans if span.end], []
        no_samples = torch.empty(0, self._vocoder.hop, device=self._flow.device)
        if voiced:
            utterances = [self._utterance(span) for span in voiced]
            stride = 1 if sliced else self._flow.num_steps
            solving = self._flow.solve(utterances, self._run, stride, self._max_frames.value)
            for mels in solving:  # noqa: B007
                if sliced:
                    yield no_samples, []
        excerpts, lengths, progress = [], dict.fromkeys(spans, 0), {}
        for span, mel in zip(voiced, mels, strict=True):
            segment, first = span.job.segment, 0
            if before := self._progress.get(span.job):
                num_new = span.end * FRAMES_PER_TOKEN - len(before.mel)
                mel, first = torch.cat([before.mel, mel[len(mel) - num_new :]]), before.num_sent
            elif not span.last:
                mel = mel.clone()  # a view would keep the whole batch's mel alive
            streamed = span.job.playback is not None
            paced = stretch(mel, segment.speed, streamed=streamed, complete=span.last)
            end = len(paced) if span.last else max(first, len(paced) - self._vocoder.look_ahead)
            if end > first:
                excerpts.append(Excerpt(paced, first, end, segment.seed))
            lengths[span] = end - first
            if not span.last:
                progress[span.job] = _Progress(mel, end)
        pieces = [no_samples]
        if excerpts:
            for piece in self._vocoder.pieces(excerpts, self._run, self._vocoder_frames.value):
                pieces.append(piece)
                if sliced:
                    yield no_samples, []
        self._progress |= progress
        yield torch.cat(pieces), list(lengths.values())

    def _utterance(self, span: Span) -> FlowInput:
        job, voice = span.job, span.job.voice_features
        lookahead_tokens = 0 if span.last else self.lookahead_tokens
        ids = np.concatenate([voice.tokens, job.tokens[: span.end + lookahead_tokens]])
        chunked = self._takes_chunks(job, span.last)
        pasts, keep = self._states.lend(span) if chunked else ((), None)
        tokens = Tokens(ids, lookahead_tokens, chunked)
        return FlowInput(tokens, voice.mel, voice.speaker, pasts, keep)

    def _takes_chunks(self, job: Job, is_last: bool) -> bool:
        ends_in_full = job.playback and is_last and job.segment.full_mask_ending
        return self.is_chunked(job) and not ends_in_full
