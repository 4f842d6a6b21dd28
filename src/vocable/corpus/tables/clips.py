"""A folder of audio files."""

import os
from collections.abc import Iterator

from vocable.audio.folders import is_audio
from vocable.corpus.rows import Recording, Row
from vocable.corpus.tables.columns import Fault
from vocable.corpus.tables.parts import Origin, Reader, RecordPart, faults_of


class ClipFolder(RecordPart):
    """Listed once, so that files which appear during a job do not shift its rows."""

    def __init__(self, origin: Origin, files: list[str]) -> None:
        self.origin = origin
        self._clips = [file for file in files if is_audio(file)]
        self._transcripts = {file[:-4]: file for file in files if file.lower().endswith(".txt")}
        for clip in self._clips:
            if not clip.isascii() and clip != clip.encode(errors="replace").decode():
                raise Fault(f"the name {clip!a} is not UTF-8. Rename that file")

    def records(self) -> Iterator[str]:
        return iter(self._clips)

    def reader(self, with_audio: bool) -> Reader:
        def read(clip: str, index: int) -> Row:
            stem, place = clip.rpartition(".")[0], f"file {clip}"
            audio = Recording(clip, os.path.join(self.origin.folder, clip) if with_audio else None)
            if self.origin.needs == "audio":
                return Row(stem, place, audio=audio)
            return Row(stem, place, prompt_text=self._transcript(stem), prompt_audio=audio)

        return read

    def _transcript(self, stem: str) -> str | None:
        if stem not in self._transcripts:
            return None
        path = os.path.join(self.origin.folder, self._transcripts[stem])
        with faults_of(path), open(path, encoding="utf-8-sig") as file:
            return file.read().strip() or None
