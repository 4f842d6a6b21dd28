"""The job that computes each recording's tokens, mel and speaker vector, and hears its words."""

import hashlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

import safetensors.numpy

from vocable.corpus.extraction import Extraction, Reader, record_of
from vocable.corpus.rows import Row
from vocable.devices import choose_device
from vocable.errors import VocableError
from vocable.jobs.tasks import Result, Task
from vocable.models.checkpoint.identity import model_identity
from vocable.models.judges.whisper import Whisper, usual_batch
from vocable.models.voice.extractor import FeatureExtractor
from vocable.tuning.reading import Recording, read_clip

_USUAL_BYTES = 150_000  # of a row's mel and records


@dataclass
class Preparation(Extraction):
    """The `Work` that comes before tuning. Texts are only carried, so their options may change."""

    transcribes: bool
    language: str | None

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {"the command": "tune", "--model": model_identity(self.model, with_llm=False)}

    def task(self, row: Row) -> Task:
        name = hashlib.sha256(row.id.encode(errors="surrogatepass")).hexdigest()
        file = f"mels/{name[:2]}/{name[2:24]}.safetensors"
        return super().task(row)._replace(file=file, num_bytes=_USUAL_BYTES, extra=row.extra)

    @property
    def reader(self) -> Reader:
        return read_clip

    def perform(self, rows: Iterator[Row], share: int) -> Generator[Result, None, None]:
        yield from super().perform(rows, share)
        vars(self).pop("_whisper", None)  # training needs the device's memory

    def analyse(
        self, extractor: FeatureExtractor, batch: list[tuple[Row, Recording]]
    ) -> Iterator[Result]:
        unheard = {
            row.id: one.clip.waves[0] for row, one in batch if self.transcribes and not row.text
        }
        languages = [self.language or ""] * len(unheard)
        texts = self._whisper.transcribe_all([*unheard.values()], languages) if unheard else []
        heard = dict(zip(unheard, texts, strict=True))
        all_features = extractor.features([one.clip.waves for _, one in batch])
        for (row, (clip, sounding_s)), found in zip(batch, all_features, strict=True):
            if isinstance(found, VocableError):
                yield Result.failure(self.task(row), str(found))
            elif problem := self._problem(row, heard):
                yield Result.failure(self.task(row), problem)
            else:
                task, prompt = self.task(row), row.prompt_audio
                record = record_of(row, clip.duration_s, found.tokens, found.speaker) | {
                    "sounding_s": sounding_s,
                    "heard": heard.get(row.id),
                    "voice": row.voice or (prompt and PurePath(prompt.name).stem),
                    "mel": task.file,
                }
                content = partial(safetensors.numpy.save, {"mel": found.mel})
                yield Result(task, record, content=content)

    def _problem(self, row: Row, heard: dict[str, str]) -> str | None:
        if row.is_flagged:
            return "'vocable synthesize' found fault with this take."
        if row.text or heard.get(row.id):
            return None
        if self.transcribes:
            return "It has no transcript, and Whisper heard no words."
        return "It has no transcript. With --transcribe, Whisper writes one."

    @cached_property
    def _whisper(self) -> Whisper:
        device = choose_device(self.device)
        return Whisper(device, batch_size=usual_batch(device))
