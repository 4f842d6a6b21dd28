"""The workload as a `synthesize` job: from a table and prompt files to audio files on disk."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from vocable.audio.encode import to_bytes
from vocable.bench.workload import CLIP_RATE, Workload
from vocable.bench.workload import Row as WorkloadRow
from vocable.corpus.config import SynthesisConfig
from vocable.corpus.encoders import Encode
from vocable.corpus.rows import Row
from vocable.corpus.synthesis import Pacing, Synthesis
from vocable.corpus.tables import open_table
from vocable.corpus.voice_assigner import AssignedVoice, ReadPrompt, VoiceAssigner
from vocable.engine.local import LocalClient
from vocable.engine.request import RowRequest
from vocable.files import writing
from vocable.jobs.folder import MANIFEST
from vocable.jobs.run import run_job
from vocable.models.constants import TOKENS_PER_S


def corpus_job(
    engine: LocalClient,
    readers: ReadPrompt,
    encode: Encode,
    format: str,
    workload: Workload,
    rows: list[WorkloadRow],
    folder: Path,
) -> Iterator[float]:
    """Write the input, with new clips. Reading the result runs the job, and gives its durations.

    `encode` must make that `format`.
    """
    table, output = folder / "rows.jsonl", folder / "speech"
    with table.open("w", encoding="utf-8") as file:
        for index, row in enumerate(rows):
            clip = workload.clip(row.prompt_speech_tokens / TOKENS_PER_S)
            # It is synced now, or the job's first sync could wait for all of its input's.
            with writing(folder / f"{index}.wav") as audio:
                audio.write(to_bytes(clip, CLIP_RATE, "wav"))
            texts = {"target_text": row.text_tokens, "prompt_text": row.prompt_text_tokens}
            cells = {name: workload.text(num_tokens) for name, num_tokens in texts.items()}
            print(json.dumps({"id": index, "prompt_audio": f"{index}.wav", **cells}), file=file)

    class WithForcedLengths(Synthesis):
        """A synthesis job with the workload's lengths, whose processes are already running."""

        def open_readers(self, num_rows: int) -> AbstractContextManager[ReadPrompt]:
            return nullcontext(readers)

        def open_encoders(self, num_rows: int) -> AbstractContextManager[Encode]:
            return nullcontext(encode)

        def request(
            self, row: Row, assigned: AssignedVoice, tokens: tuple[int, ...] | None
        ) -> RowRequest:
            usual = super().request(row, assigned, tokens)
            return replace(usual, sampling=rows[int(row.id)].sampling, retries=0)

    def run() -> Iterator[float]:
        config = SynthesisConfig(output, format=format)
        parts = open_table(str(table)), config, VoiceAssigner(), Pacing()
        work = WithForcedLengths(*parts, lambda _: nullcontext(engine))
        run_job(work, output)
        with (output / MANIFEST).open("rb") as lines:
            yield from (json.loads(line)["duration"] for line in lines)

    return run()
