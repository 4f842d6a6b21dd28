"""A corpus job that speaks each row. Reading, the engine and writing all run at once."""

from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import tee
from typing import Any, NamedTuple

from vocable.corpus.config import TOKENS, SynthesisConfig
from vocable.corpus.encoders import Encode, encoding, giving_way
from vocable.corpus.recordings import read_prompt
from vocable.corpus.rows import Row, Table
from vocable.corpus.segments import Plan, Recipe, plan_tokens
from vocable.corpus.voice_assigner import AssignedVoice, ReadPrompt, VoiceAssigner
from vocable.engine.frontend.client import EngineClient
from vocable.engine.request import RowRequest
from vocable.engine.speech import Speech, word_records
from vocable.errors import InputError, SynthesisError, VocableError
from vocable.jobs.ahead import ahead, on_threads
from vocable.jobs.progress import warn
from vocable.jobs.readers import Readers
from vocable.jobs.tasks import Result, Status, Task
from vocable.jobs.team import rank_and_size
from vocable.models.constants import TOKENS_PER_S
from vocable.text.duration import without_tags
from vocable.text.lexicon import load_lexicon
from vocable.text.pronunciations import pronunciations_of

_WORTH_WARMING = 64  # rows
_MAX_ENGINE_FAILURES = 32  # in a row; a broken worker would otherwise fail everyone's rows
_MAX_TEXT_BYTES = 100_000  # about two hours of speech, all of which is held in memory

Speak = Callable[[Iterator[Row]], Generator[Result, None, None]]
_Prepared = Callable[[], RowRequest] | VocableError  # calling it waits for the prompt's tokens


class Pacing(NamedTuple):
    """How many rows a synthesis job has in hand."""

    max_open: int | None = None  # requests in the engine; by default, what fills it
    num_readers: int = 4
    prefetch: int = 16  # rows for each reader

    def limits(self, share: int) -> tuple[int, int]:
        """The rows to read ahead and those to keep in the engine, of a `share` in hand at once."""
        return min(self.num_readers * self.prefetch, share // 4), min(share, self.max_open or share)


@dataclass
class Synthesis:
    """The `Work` of `vocable synthesize`."""

    table: Table
    config: SynthesisConfig
    assigner: VoiceAssigner
    pacing: Pacing
    open_engine: Callable[[bool], AbstractContextManager[EngineClient]]  # True to warm it up
    other_settings: Callable[[], Mapping[str, Any]] = dict
    _met_foreign_tokens: bool = field(default=False, init=False)
    _warned: set[str] = field(default_factory=set, init=False)

    @cached_property
    def settings(self) -> dict[str, Any]:
        own = self.config.settings() | self.assigner.settings()
        return {"the command": "synthesize", **own, **self.other_settings()}

    def task(self, row: Row) -> Task:
        is_foreign = row.foreign_tokens and row.prompt_tokens is None
        if is_foreign and (row.prompt_audio or row.voice) and not self._met_foreign_tokens:
            self._met_foreign_tokens = True
            if rank_and_size()[0] == 0:  # the leader surveys every row, so it speaks for all
                warn(
                    f"{row.foreign_tokens} mean other sounds to this model: "
                    "a row's own clip or voice is used instead."
                )
        return self.config.task(row)

    def source_hash(self, row: Row) -> str:
        return self.assigner.source_hash(row, self.config.seed)

    def perform(self, rows: Iterator[Row], share: int) -> Generator[Result, None, None]:
        with self.speaking(share) as speak:
            yield from speak(rows)

    @contextmanager
    def speaking(self, share: int) -> Iterator[Speak]:
        """A function from rows to their results, in order, that can be called again and again."""
        with (
            self.open_readers(share) as readers,  # they start while the model loads
            self.open_encoders(share) as encode,
            self.open_engine(share >= _WORTH_WARMING) as engine,
        ):
            yield partial(
                self._speak, engine, readers, giving_way(encode, engine.await_room), share
            )

    def _speak(
        self,
        engine: EngineClient,
        readers: ReadPrompt,
        encode: Encode,
        share: int,
        rows: Iterator[Row],
    ) -> Generator[Result, None, None]:
        (depth, most), failures = self.pacing.limits(share), 0
        with closing(self._reading(readers, rows, depth)) as read:
            starting, finishing = tee(read)
            prepared = (self._prepare(engine, row, voice, depth) for row, voice in starting)
            if self._needs_prompt_tokens:
                prepared = ahead(prepared, depth)  # so that clips are tokenised in batches
            with closing(self._speeches(engine, map(_request_of, prepared), most)) as speeches:
                for (made, recipe), (row, voice) in zip(speeches, finishing, strict=True):
                    if isinstance(made, VocableError):
                        failures += isinstance(made, SynthesisError)
                        if failures == _MAX_ENGINE_FAILURES:
                            self._check_engine(engine)
                            failures = 0
                        yield Result.failure(self.task(row), str(made))
                        continue
                    failures = 0
                    for warning in () if made.faults else set(made.warnings) - self._warned:
                        self._warned.add(warning)
                        warn(warning)
                    yield self._result(row, voice.result(), made, recipe, engine, encode)

    def _speeches(
        self, engine: EngineClient, requests: Iterator[RowRequest | VocableError], most: int
    ) -> Generator[tuple[Speech | VocableError, Recipe], None, None]:
        """Each with what is needed to render it later, if it has only tokens."""
        starting, finishing = tee((request, Recipe()) for request in requests)
        if self.config.format == TOKENS:
            speeches = engine.speak_rows(starting, most, partial(_plan, engine))
        else:
            speeches = engine.speak_rows((request for request, _ in starting), most)
        with closing(speeches):
            yield from zip(speeches, (recipe for _, recipe in finishing), strict=True)

    def open_readers(self, num_rows: int) -> AbstractContextManager[ReadPrompt]:
        return closing(Readers(read_prompt, self.pacing.num_readers, num_rows))

    def open_encoders(self, num_rows: int) -> AbstractContextManager[Encode]:
        return encoding(self.config.format, self.config.sample_rate, num_rows)

    def request(
        self, row: Row, assigned: AssignedVoice, tokens: tuple[int, ...] | None
    ) -> RowRequest:
        has_own = row.prompt_audio or row.prompt_tokens is not None
        config, renders = self.config, self.config.format != TOKENS
        if row.instruction and config.template.as_chat:
            raise InputError("Measuring a language model takes no instruction.")
        return replace(
            config.template,
            text=row.text or "",
            voice=(self.assigner.rendering_voice or assigned).voice,
            seed=config.seed_of(row),
            instruction=row.instruction or config.template.instruction,
            language=row.language or config.template.language,
            prompt_text=row.prompt_text if has_own else assigned.voice.transcript,
            prompt_tokens=tokens,
            speed=config.speed_of(row) if renders else 1.0,  # words keep the tokens' time
            renders=renders,
        )

    def _check_engine(self, engine: EngineClient) -> None:
        """The rows may be at fault instead, as a rerun meets all earlier failures together."""
        renders = self.config.format != TOKENS
        easy = replace(self.config.template, text="Hello.", seed=0, renders=renders)
        (made,) = engine.speak_rows([easy], 1)
        if isinstance(made, VocableError):
            raise SynthesisError(f"Row after row is failing: {made}")

    def _reading(
        self, readers: ReadPrompt, rows: Iterator[Row], depth: int
    ) -> Generator[tuple[Row, Future[AssignedVoice]], None, None]:
        return on_threads(partial(self._read, readers), rows, self.pacing.num_readers, depth)

    def _read(self, read: ReadPrompt, row: Row) -> AssignedVoice:
        if row.problem or not row.text:
            raise InputError(row.problem or "The text is empty.")
        if len(row.text.encode(errors="replace")) > _MAX_TEXT_BYTES:
            raise InputError(
                f"The text has over {_MAX_TEXT_BYTES:,} bytes. Split the row, or use 'vocable say'."
            )
        config = self.config
        at_16_khz, renders = config.template.as_chat, config.format != TOKENS
        return self.assigner.assign(row, config.seed, read, at_16_khz=at_16_khz, renders=renders)

    @property
    def _needs_prompt_tokens(self) -> bool:
        return bool(self.assigner.rendering_voice or self.config.template.as_chat)

    def _prepare(
        self, engine: EngineClient, row: Row, reading: Future[AssignedVoice], depth: int
    ) -> _Prepared:
        try:
            assigned = reading.result()
            if row.prompt_tokens is None and self._needs_prompt_tokens:
                tokens = engine.start_tokenizing(assigned.voice, depth)
                return lambda: self.request(row, assigned, tokens())
            return lambda: self.request(row, assigned, row.prompt_tokens)
        except VocableError as error:
            return error

    def _result(
        self,
        row: Row,
        assigned: AssignedVoice,
        speech: Speech,
        recipe: Recipe,
        engine: EngineClient,
        encode: Encode,
    ) -> Result:
        task, config = self.task(row), self.config
        if speech.faults and not len(speech.tokens):
            return Result.failure(task, " ".join(("No speech was made.", *speech.warnings)))
        if config.format == TOKENS:
            made = {"tokens": speech.tokens.tolist(), "duration": len(speech.tokens) / TOKENS_PER_S}
            made["family"] = engine.info.family_name
            made["rendering"] = {"speed": config.speed_of(row)} | recipe
        else:
            made = self._audio_fields(task, speech)
        record: dict[str, Any] = {
            "id": row.id,
            "text": row.text,
            "spoken": self._label(row, assigned, speech, engine),
            **made,
            "seed": speech.seed,
            **self._voice_fields(assigned),
            "warnings": speech.warnings,
            "faults": speech.faults,
        }
        if config.template.words:
            record["words"] = word_records(speech.words, record["duration"])
        if config.format == TOKENS and row.prompt_tokens and not (row.prompt_audio or row.voice):
            # The row's own tokens were continued, and no voice was heard.
            record |= {"voice": None, "prompt_text": row.prompt_text, "prompt_audio": None}
            record.pop("bundled", None)
        own = {"instruction": row.instruction, "speed": row.speed, "language": row.language}
        record |= {name: value for name, value in own.items() if value}
        record |= {"extra": dict(row.extra)} if row.extra else {}
        status = Status.FLAGGED if speech.faults else Status.MADE
        content = encode(speech.samples, speech.sample_rate) if task.file else None
        return Result(task, record, status, content, assigned.source_hash)

    def _audio_fields(self, task: Task, speech: Speech) -> dict[str, Any]:
        rate = self.config.sample_rate
        num_samples = -(-len(speech.samples) * rate // speech.sample_rate)
        return {"audio": task.file, "duration": round(num_samples / rate, 6), "sample_rate": rate}

    def _voice_fields(self, assigned: AssignedVoice) -> dict[str, Any]:
        voice, clip, _ = self.assigner.rendering_voice or assigned
        fields = {"voice": voice.name, "prompt_text": voice.transcript, "prompt_audio": clip}
        # Without the model, its name would mean no voice, or a saved or built-in one.
        is_bundled = voice.name and voice.name in self.assigner.bundle
        return fields | {"bundled": True} if is_bundled else fields

    def _label(
        self, row: Row, assigned: AssignedVoice, speech: Speech, engine: EngineClient
    ) -> str:
        """What was said, without expressive tags. Punctuation that only they had is nothing."""
        sounds = pronunciations_of(engine.info.conventions.pronunciations)
        said = " ".join(part.text for part in speech.segments)
        if (lexicon := self.config.template.lexicon) and sounds.are_in(said):
            # A word labels its sound better than a spelling that is made up from its tokens.
            lexicon = load_lexicon(lexicon).keeping_words(sounds.are_in)
            request = replace(self.request(row, assigned, row.prompt_tokens), lexicon=lexicon)
            said = " ".join(part.text for part in engine.preprocessor(request).split(request.text))
        words = " ".join(without_tags(sounds.respelt(said)).split())
        return words if any(map(str.isalnum, words)) else ""


def _plan(engine: EngineClient, item: tuple[RowRequest | VocableError, Recipe]) -> Plan:
    request, recipe = item
    if isinstance(request, VocableError):
        raise request
    return plan_tokens(engine, request, recipe)


def _request_of(prepared: _Prepared) -> RowRequest | VocableError:
    try:
        return prepared if isinstance(prepared, VocableError) else prepared()
    except VocableError as error:
        return error
