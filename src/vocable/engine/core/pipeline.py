"""The stages that a job passes through, put together on one device."""

import gc
from functools import partial

import numpy as np
import torch

from vocable.engine.core import budget
from vocable.engine.core.asr_checker import AsrChecker
from vocable.engine.core.decoder import Decoder
from vocable.engine.core.graphs import GraphRunner
from vocable.engine.core.renderer import Renderer
from vocable.engine.core.reviewer import Reviewer
from vocable.engine.core.scheduler import Scheduler
from vocable.engine.core.voice_encoder_worker import VoiceEncoderWorker
from vocable.engine.core.worker import Worker
from vocable.engine.job import Job, JobState, Piece
from vocable.engine.remote.client import LmServer
from vocable.engine.remote.decoder import RemoteDecoder
from vocable.engine.sources import Convert, Generate, Render
from vocable.kernels import plain
from vocable.models.networks import AudioNetworks, Networks
from vocable.models.runner import Runner

_GPU_PATIENCE_S, _CPU_PATIENCE_S = 120, 3600  # one render can take a slow CPU many minutes


class Pipeline:
    """The device's side of an engine: voice encoder, scheduler, decoder, renderer and reviewer."""

    def __init__(
        self,
        networks: AudioNetworks,
        gpu_memory_gib: float | None,
        warm_up: bool,
        server: LmServer | None = None,
        chunks_whole: bool = False,
    ) -> None:
        """Tokens come from the `server`, if there is one, and else from the networks' own model."""
        self._device, ops = networks.flow.device, networks.flow.ops
        is_cuda = self._device.type == "cuda"
        self._capped = is_cuda and gpu_memory_gib is not None
        self._is_warm = is_cuda and warm_up
        if is_cuda:
            torch.cuda.synchronize(self._device)
            torch.cuda.empty_cache()
        self.networks, self.budget = networks, budget.plan(networks, gpu_memory_gib)
        if self._capped:
            budget.cap_allocator(self._device, gpu_memory_gib)
        # The plain operations read lengths on the host, so they cannot be graphed.
        self.runners = [Runner() if ops is plain else GraphRunner(ops) for _ in range(2)]
        self.decoder: Decoder | RemoteDecoder
        try:
            if server:
                self.decoder = RemoteDecoder(server, self.budget.num_slots)
            else:
                assert isinstance(networks, Networks)
                self.decoder = Decoder(
                    networks.lm, self.runners[0], self.budget.num_slots, self.budget.num_pages
                )
            self.renderer = Renderer(
                networks.flow,
                networks.vocoder,
                self.runners[1],
                max_frames=self.budget.flow_frames,
                vocoder_frames=self.budget.vocoder_frames,
                prefix_bytes=self.budget.prefix_bytes,
                chunks_whole=chunks_whole,
            )
            if warm_up:
                self.renderer.warm_up()
                self.decoder.warm_up()
            if self._is_warm:
                second = np.zeros(16_000, np.float32), np.zeros(24_000, np.float32)
                for count in 1, 24:  # the transforms have a plan for few frames and one for many
                    networks.voice_encoder.encode([second] * count)
        except BaseException:
            self._give_back()
            raise
        self.asr_checker = AsrChecker(self._device, self.renderer.sample_rate)
        reviewer = partial(Reviewer, self.renderer.sample_rate, self.asr_checker)
        self._worker = Worker(Scheduler(self.decoder, self.renderer), reviewer, self._is_warm)
        self.ended = self._worker.ended
        self._voice_worker = VoiceEncoderWorker(
            networks.voice_encoder,
            self._device,
            self.budget.num_clips,
            partial(_route, self._worker),
        )
        if self._is_warm:
            # A full collection would walk all of torch's objects, and stall streams for 0.2 s.
            gc.collect()
            gc.freeze()

    def submit(self, job: Job) -> None:
        self._voice_worker.submit(job)

    def await_room(self) -> None:
        self._voice_worker.await_room()
        self._worker.give_way()

    def stop(self) -> None:
        """Fail whatever is unfinished. Any thread may call this; `close` must follow."""
        self._worker.close()

    def wait_until_stopped(self) -> str:
        """Returns the reason: it was closed, or the device failed or is stuck."""
        is_cuda = self._device.type == "cuda"
        return self._worker.wait_until_stopped(_GPU_PATIENCE_S if is_cuda else _CPU_PATIENCE_S)

    def close(self) -> None:
        """Stop, and free the device's memory."""
        self.stop()
        self._voice_worker.close()
        if isinstance(self.decoder, RemoteDecoder):
            self.decoder.close()
        self.asr_checker.close()
        del self.networks, self.decoder, self.renderer, self.runners
        self._give_back()

    def _give_back(self) -> None:
        if self._is_warm:
            gc.unfreeze()
        if self._device.type == "cuda":
            gc.collect()  # graphs and the stages that own them refer to each other
            torch.cuda.synchronize(self._device)
            torch.cuda.empty_cache()
        if self._capped:
            budget.cap_allocator(self._device, None)


def _route(worker: Worker, job: Job) -> None:
    """Send a job on from the voice encoder, by the kind of its source."""
    match job.segment.source:
        case Generate():
            job.state = JobState.DECODING
        case Render(tokens):
            job.state, job.tokens = JobState.RENDERING, list(tokens)
        case Convert() if job.segment.renders:
            job.state = JobState.RENDERING
        case _:  # the voice encoder has made all that was asked for
            job.state = JobState.FINISHED
            return job.send(Piece(tokens=job.tokens, features=job.features))
    worker.submit(job)
