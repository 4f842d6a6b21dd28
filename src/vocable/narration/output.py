"""Writing a narration: as one file with chapters, or as a file for each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from vocable.audio.encode import Tags, writer
from vocable.audio.mastering import Mastering
from vocable.documents import Chapter
from vocable.engine.speech import Chunk
from vocable.narration.process import consume
from vocable.voices.names import tidied

PLACEHOLDER = "{chapter}"

_MAX_TITLE_BYTES = 120  # in a file's name
_LONG_S = 60  # of audio, that is worth a process's start


@dataclass(frozen=True)
class Output:
    """Where a narration goes, and in what form."""

    path: Path  # with `PLACEHOLDER` in its name, it stands for each chapter's
    codec: str | None
    bit_rate: int | None
    mastering: Mastering
    tags: Tags

    def write(self, chunks: Iterable[tuple[Chapter | None, Chunk]], sample_rate: int) -> list[Path]:
        """Each chunk comes with its chapter, if that is to be marked.

        A long narration is written by another process. FFmpeg hands over the interpreter's lock
        for every packet, which would starve the thread that feeds a GPU.
        """
        chunks, held, held_s = iter(chunks), [], 0.0
        for item in chunks:
            held.append(item)
            if (held_s := held_s + item[1].duration_s) > _LONG_S:
                return consume(partial(self._write, sample_rate), chain(held, chunks))
        return self._write(sample_rate, held)

    def _write(
        self, sample_rate: int, chunks: Iterable[tuple[Chapter | None, Chunk]]
    ) -> list[Path]:
        paths = []
        for own, some in groupby(chunks, lambda item: item[0] if is_split(self.path) else None):
            tags = self.tags
            if own:
                tags = tags._replace(title=title_of(own), album=tags.title, track=own.number)
            paths.append(path_of(self.path, own) if own else self.path)
            options = sample_rate, self.codec
            with writer(paths[-1], *options, bit_rate=self.bit_rate, tags=tags) as file:
                for chapter, group in groupby(some, lambda item: item[0]):
                    if chapter and not own:
                        file.chapter(title_of(chapter))
                    for _, chunk in group:
                        file.write(self.mastering.apply(chunk.samples, chunk.sample_rate))
        return paths


def is_split(path: Path) -> bool:
    return PLACEHOLDER in path.name


def title_of(chapter: Chapter) -> str:
    return chapter.title or f"Chapter {chapter.number}"


def path_of(pattern: Path, chapter: Chapter) -> Path:
    title = tidied(chapter.title.encode()[:_MAX_TITLE_BYTES].decode(errors="ignore"))
    return pattern.with_name(
        pattern.name.replace(PLACEHOLDER, f"{chapter.number:03} {title}".strip())
    )
