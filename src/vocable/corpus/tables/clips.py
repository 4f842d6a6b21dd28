"""A folder of audio files."""

import os
from collections.abc import Iterator

from vocable.corpus.rows import Recording, Row
from vocable.corpus.tables.columns import Fault
from vocable.corpus.tables.parts import Origin, Reader, RecordPart, faults_of

_ENDINGS = (
    *(".wav", ".flac", ".mp3", ".m4a", ".mp4", ".aac", ".ogg", ".oga", ".opus", ".webm"),
    *(".aif", ".aiff", ".wma", ".amr", ".caf", ".au", ".sph", ".mka"),
)


def is_audio(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


def walk(folder: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[str]:
    """The relative paths of all but hidden files, in one order on every machine."""
    if (real := os.path.realpath(folder)) in above:  # a link in a loop
        return
    with os.scandir(folder) as entries:
        found = sorted((entry.name, entry.is_dir()) for entry in entries if entry.name[0] != ".")
    for name, is_folder in found:
        if is_folder:
            yield from walk(os.path.join(folder, name), f"{prefix}{name}/", (*above, real))
        else:
            yield prefix + name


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
