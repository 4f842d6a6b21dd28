"""An engine in this process: loading a model, and joining its two sides."""

import logging
import os
import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch

from vocable.devices import choose_device, choose_dtype
from vocable.engine import calibration
from vocable.engine.alignment import Calibration
from vocable.engine.core.device_stream import DeviceStream
from vocable.engine.core.pipeline import Pipeline
from vocable.engine.frontend.client import EngineClient, ModelInfo
from vocable.engine.frontend.many import raising
from vocable.engine.frontend.preprocessor import Preprocessor
from vocable.engine.frontend.prompts import PromptBuilder, conventions_of
from vocable.engine.job import IsMisread, Job
from vocable.engine.remote.client import LmServer, checked_url
from vocable.engine.request import Request, Sampling, Solver, check_number
from vocable.errors import ModelError, SynthesisError
from vocable.models.checkpoint.hub import is_url
from vocable.models.checkpoint.load import load_checkpoint
from vocable.models.checkpoint.parts import Checkpoint
from vocable.models.lm import LanguageModel
from vocable.models.networks import AudioNetworks, Networks
from vocable.text.tokenize.tokenizer import Tokenizer
from vocable.voices.bundled import Bundle
from vocable.voices.voice import open_voice


class LocalClient(EngineClient):
    """An `EngineClient` with a `Pipeline` of its own. The public `Engine` wraps one."""

    def __init__(
        self, checkpoint: Checkpoint, tokenizer: Tokenizer, pipeline: Pipeline, precision: str
    ) -> None:
        stamp, prompts = f"{checkpoint.stamp} {precision}", PromptBuilder(checkpoint, tokenizer)
        rate, family = checkpoint.sample_rate, checkpoint.family
        num_slots, conventions = pipeline.budget.num_slots, conventions_of(family)
        is_mini, bundle = checkpoint.is_mini, Bundle(checkpoint.folder)
        super().__init__(
            ModelInfo(rate, stamp, is_mini, prompts, num_slots, family.name, conventions, bundle)
        )
        self.pipeline, self._process_id = pipeline, os.getpid()
        self._lm_files, self._calibrating = _stamps(checkpoint.lm_files), threading.Lock()
        self._close = weakref.finalize(self, pipeline.close)
        fail = weakref.WeakMethod(self._fail_awaiting_text)
        pipeline.ended.add_done_callback(lambda ended: (alive := fail()) and alive(ended.result()))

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
        fast: bool = False,
        flow_steps: int | None = None,
    ) -> Self:
        """See `Engine.load`."""
        place, precision = choose_device(device), choose_dtype(dtype)
        if gpu_memory is not None:
            check_number("gpu_memory", gpu_memory, 0, 10_000)
        solver = Solver.chosen(flow_steps, fast)
        url = checked_url(str(llm)) if is_url(llm) else None
        checkpoint = load_checkpoint(model, llm=None if url else llm)
        if solver != Solver():
            flow = replace(checkpoint.flow, num_steps=solver.num_steps)
            stamp = f"{checkpoint.stamp} {solver.settings()}"
            checkpoint = replace(checkpoint, flow=flow, stamp=stamp)
        for warning in checkpoint.warnings:
            logging.getLogger("vocable").warning(warning)
        vocabulary = checkpoint.lm.vocabulary
        try:
            if url:
                tokenizer = Tokenizer(vocabulary.folder, vocabulary.added)
                checkpoint, server = _with_server(checkpoint, tokenizer, url)
                networks = AudioNetworks.build(checkpoint, place, precision)
            else:
                with ThreadPoolExecutor(1) as pool:
                    loading = pool.submit(Tokenizer, vocabulary.folder, vocabulary.added)
                    networks = Networks.build(checkpoint, place, precision)
                    tokenizer, server = loading.result(), None
            pipeline = Pipeline(networks, gpu_memory, warm_up, server, solver.is_chunked)
            client = cls(checkpoint, tokenizer, pipeline, f"{place.type} {precision}")
        except torch.OutOfMemoryError:
            raise ModelError(f"There is not enough free memory on {place} for the model.") from None
        if warm_up and place.type == "cuda":
            cls._warm_up(client)
        return client

    def close(self) -> None:
        """Free the device. Requests that are still running fail."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, job: Job) -> None:
        if os.getpid() == self._process_id:
            self.pipeline.submit(job)
        else:
            job.send(SynthesisError("An engine does not survive a fork: load it afterwards."))

    def calibrate(self, force: bool = False) -> Calibration:
        """`force`, for benchmarks, takes the best heads however poor, and remembers nothing."""
        with self._calibrating:
            if force or self.info.calibration is None:
                found = Calibration()  # a remote model's attention cannot be seen
                if isinstance(self.pipeline.networks, Networks):
                    lm, files = self.pipeline.networks.lm, list(self._lm_files)
                    # Files that have changed since they were loaded hold another model.
                    if force or _stamps(files) != self._lm_files:
                        files = []
                    learn = partial(self._learn, lm, force)
                    found = calibration.remembered(files, lm, learn, self.info.bundle)
                self.info = self.info._replace(calibration=found)
        assert self.info.calibration is not None
        return self.info.calibration

    def _learn(self, lm: LanguageModel, force: bool) -> Calibration:
        logging.getLogger("vocable").info("Finding the heads that show when words are spoken.")
        info, jobs = self.info, list[Job]()
        for request in calibration.requests(info.bundle):
            made = Preprocessor(request, info.prompts, info.conventions, False, Calibration())
            jobs.append(Job(made.split(request.text)[0], None, len(jobs)))
            self.submit(jobs[-1])
        try:
            good = [job for job in jobs if not job.output.get().faults or force]
            with DeviceStream(lm.placement.device, urgent=False).entered():
                return calibration.calibrate(lm, [calibration.take_of(j, lm) for j in good], force)
        except (SynthesisError, torch.OutOfMemoryError) as error:
            reason = str(error).partition("\n")[0]
            logging.getLogger("vocable").warning("Word times will be estimated: %s", reason)
            return Calibration()
        finally:
            for job in jobs:
                job.cancel()

    def await_room(self) -> None:
        self.pipeline.await_room()

    def _load_asr_checker(self) -> IsMisread:
        self.pipeline.asr_checker.load()
        return self.pipeline.asr_checker

    def _warm_up(self) -> None:
        """Run what lies outside the graphs once, and let the renderer learn its speed."""
        voice = open_voice((np.random.default_rng(0).normal(0, 0.1, 5 * 16_000), 16_000), None)
        length = Sampling(min_tokens=100, max_tokens=100)
        request = Request("Warm.", voice, seed=0, sampling=length, retries=0)
        list(self.stream(replace(request, speed=1.1)))
        list(raising(self.speak_many([request] * 48)))


def _stamps(paths: Iterable[Path]) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}


def _with_server(
    checkpoint: Checkpoint, tokenizer: Tokenizer, url: str
) -> tuple[Checkpoint, LmServer]:
    """The checkpoint with the ids that the server knows, and the server once it has spoken."""
    checkpoint = replace(checkpoint, lm=checkpoint.family.as_merged(checkpoint.lm, tokenizer.size))
    server = LmServer(url, checkpoint)
    prompts = PromptBuilder(checkpoint, tokenizer)
    server.probe(prompts.build("Hello.", "", "", Sampling(max_tokens=2)))
    return replace(checkpoint, stamp=f"{checkpoint.stamp} {url} {server.model}"), server
