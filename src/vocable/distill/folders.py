"""Folders of plain audio files as subsets: LibriSpeech's, `synthesize`'s, or any other."""

import json
from collections.abc import Iterator
from pathlib import Path

from vocable.audio.folders import is_audio, walk
from vocable.distill.manifests import is_held_out, librispeech, reading
from vocable.distill.utterances import Utterance
from vocable.errors import InputError
from vocable.jobs.folder import MANIFEST

CUTS = "cuts.jsonl.gz"
_TRANSCRIPTS = "*/*/*.trans.txt"  # in a subset: speaker, chapter, file


def utterances_in(folder: Path) -> list[Utterance]:
    """A list, so that files which appear during a job do not shift its rows."""
    with reading(folder):
        if is_synthesized(folder):
            return list(_synthesized(folder))
        if any(folder.glob(_TRANSCRIPTS)):
            return list(_librispeech(folder, coded=True))
        if subsets := [one for one in sorted(folder.iterdir()) if any(one.glob(_TRANSCRIPTS))]:
            return [u for one in subsets for u in _librispeech(one, not is_held_out(one.name))]
        return list(_plain(folder))


def is_synthesized(folder: Path) -> bool:
    if not (folder / MANIFEST).is_file():
        return False
    with (folder / MANIFEST).open("rb") as lines:
        return b'"spoken":' in lines.readline()


def _synthesized(folder: Path) -> Iterator[Utterance]:
    """Flagged takes are left out, since their audio may not be their text."""
    with (folder / MANIFEST).open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            place = f"line {number} of {MANIFEST}"
            match json.loads(line) if line.strip() else None:
                case None | {"faults": [_, *_]}:
                    pass
                case {"id": str(id), "audio": str(name), "spoken": str(text)} as row if (
                    "shard" not in row
                ):
                    speaker = row.get("voice") or row.get("prompt_audio")
                    yield Utterance(id, place, CUTS, text, None, str(folder / name), speaker)
                case _:
                    raise InputError(f"{place} in {str(folder)!r} has no audio file of its own.")


def _librispeech(folder: Path, coded: bool) -> Iterator[Utterance]:
    texts: dict[str, str] = {}
    for path in folder.glob(_TRANSCRIPTS):
        for id, *words in filter(None, map(str.split, path.read_text("utf-8-sig").splitlines())):
            texts[id] = " ".join(words)
    files = {Path(name).stem: name for name in walk(str(folder)) if is_audio(name)}
    for id in sorted(texts.keys() | files.keys()):  # so that a missing file is listed as a failure
        name = files.get(id) or "/".join([*id.split("-")[:2], f"{id}.flac"])
        place, subset, speaker = f"file {name}", librispeech(folder.name), id.partition("-")[0]
        yield Utterance(
            id, place, subset, texts.get(id), None, str(folder / name), speaker, 1.0, coded
        )


def _plain(folder: Path) -> Iterator[Utterance]:
    names = list(walk(str(folder)))
    transcripts = {name[:-4]: name for name in names if name.lower().endswith(".txt")}
    for name in filter(is_audio, names):
        id, text = name.rpartition(".")[0], None
        if id in transcripts:
            with reading(path := folder / transcripts[id]):
                text = " ".join(path.read_text("utf-8-sig").split())
        yield Utterance(id, f"file {name}", CUTS, text, None, str(folder / name))
