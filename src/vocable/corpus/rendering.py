"""A corpus job that turns a folder of `--format tokens` into audio."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any
from zlib import crc32

from vocable.corpus.encoders import Encode
from vocable.corpus.rows import Row, Table
from vocable.corpus.segments import Plan, Recipe, plan_audio
from vocable.corpus.synthesis import Synthesis
from vocable.corpus.voice_assigner import AssignedVoice, ReadPrompt
from vocable.engine.frontend.client import EngineClient
from vocable.engine.request import check_number
from vocable.engine.speech import Speech
from vocable.errors import InputError, VocableError
from vocable.jobs.folder import MANIFEST
from vocable.jobs.manifests import is_synthesized, read_records
from vocable.jobs.tasks import Result, Status, Task

# Words' times count tokens, and the voice that renders them may be another.
_OF_TOKENS = "tokens", "family", "rendering", "words", "review", "bundled"
_MAX_PAUSE_S = 3600

_Read = tuple[Row, dict[str, Any], Future[AssignedVoice]]


def family_of_tokens(source: str, table: Table) -> str | None:
    """None unless the input is a folder of tokens. Its manifest alone is a table of texts."""
    first = next(table.outline(), None) if is_synthesized(Path(source).expanduser()) else None
    return first.family if first and first.speech_tokens else None


def check_family(made_by: str | None, family: str) -> None:
    if made_by != family:
        raise InputError(
            f"These tokens are {made_by}'s, and mean other sounds to {family}. "
            "Give the --model that made them."
        )


@dataclass(kw_only=True)
class Rendering(Synthesis):
    """The `Work` of `vocable synthesize`, when its rows have their speech tokens already."""

    source: Path

    def task(self, row: Row) -> Task:
        task = super().task(row)
        return task._replace(digest=crc32(ascii(row.speech_tokens).encode(), task.digest))

    def _speak(
        self,
        engine: EngineClient,
        readers: ReadPrompt,
        encode: Encode,
        share: int,
        rows: Iterator[Row],
    ) -> Generator[Result, None, None]:
        records = (one for _, one in read_records(self.source / MANIFEST))
        depth, most = self.pacing.limits(share)
        with closing(self._reading(readers, rows, depth)) as read:
            # Rows come in the manifest's order.
            starting, finishing = tee(
                (row, next((one for one in records if one["id"] == row.id), {}), voice)
                for row, voice in read
            )
            plan = partial(self._plan, engine)
            with closing(engine.speak_rows(starting, most, plan)) as speeches:
                for made, (row, record, voice) in zip(speeches, finishing, strict=True):
                    check_family(row.family or engine.info.family_name, engine.info.family_name)
                    if isinstance(made, VocableError):
                        yield Result.failure(self.task(row), str(made))
                    else:
                        yield self._rendered(row, record, voice.result(), made, encode)

    def _read(self, read: ReadPrompt, row: Row) -> AssignedVoice:
        return super()._read(read, row if row.prompt_audio else row._replace(prompt_text=None))

    def _plan(self, engine: EngineClient, read: _Read) -> Plan:
        row, record, reading = read
        own = reading.result()
        voice = (self.assigner.rendering_voice or own).voice
        recipe = _recipe(record, len(tokens := row.speech_tokens or ()))
        speed = self.config.speed_of(row)
        return plan_audio(engine, tokens, recipe, voice, recipe["speed"] if speed == 1 else speed)

    def _rendered(
        self, row: Row, old: dict[str, Any], assigned: AssignedVoice, speech: Speech, encode: Encode
    ) -> Result:
        task = self.task(row)
        if not len(speech.samples):
            return Result.failure(task, " ".join(("No speech was made.", *speech.warnings)))
        record = {name: value for name, value in old.items() if name not in _OF_TOKENS}
        record |= self._audio_fields(task, speech) | self._voice_fields(assigned)
        for name, more in ("warnings", speech.warnings), ("faults", speech.faults):
            record[name] = [*dict.fromkeys([*old.get(name, ()), *more])]
        status = Status.FLAGGED if record["faults"] else Status.MADE
        content = encode(speech.samples, speech.sample_rate)
        return Result(task, record, status, content, assigned.source_hash)


def _recipe(record: dict[str, Any], num_tokens: int) -> Recipe:
    """A line without one is rendered as one segment."""
    whole = {"length": num_tokens, "pause_s": 0.0, "seed": 0}
    try:
        recipe = {"speed": 1.0, "trims": True, "segments": [whole]} | record.get("rendering", {})
        check_number("Its speed", recipe["speed"], 0.25, 4)
        for part in recipe["segments"]:
            check_number("A segment's length", part["length"], 0, num_tokens, whole=True)
            check_number("A segment's pause", part["pause_s"], 0, _MAX_PAUSE_S)
            check_number("A segment's seed", part["seed"], 0, 2**32 - 1, whole=True)
        if 0 < num_tokens == sum(part["length"] for part in recipe["segments"]):
            return recipe
    except (TypeError, KeyError):
        pass
    raise InputError("The row has no tokens, or they are not as its 'rendering' says.")
