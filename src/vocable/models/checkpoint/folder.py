"""Which files make up a checkpoint, and whether a folder has them whole."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from vocable.errors import ModelError, ModelNameError
from vocable.models.checkpoint.document import Document

MINI = Path(__file__).resolve().parents[2] / "data" / "mini"

SETTINGS = "cosyvoice2.yaml"
OLD_SETTINGS = "cosyvoice.yaml"  # the name in CosyVoice 1, and in early copies of CosyVoice2
COSYVOICE3_SETTINGS = "cosyvoice3.yaml"
TOKENIZER = "CosyVoice-BlankEN"
SPEECH_TOKENIZER = "speech_tokenizer_v2.onnx"
SPEAKER_MODEL = "campplus.onnx"
MERGED_WEIGHTS = "model.safetensors"
MERGED_INDEX = "model.safetensors.index.json"

_TEXT_FILES = ("config.json", "tokenizer_config.json", "vocab.json", "merges.txt")
_LFS_POINTER = b"version https://git-lfs"


def release_files(with_llm: bool) -> list[str]:
    """All that is needed beside the settings. The tokenizer folder's model.safetensors is not."""
    names = ["flow.pt", "hift.pt", SPEECH_TOKENIZER, SPEAKER_MODEL]
    if with_llm:
        names += ["llm.pt", *(f"{TOKENIZER}/{name}" for name in _TEXT_FILES)]
    return names


def settings_file(folder: Path) -> Path:
    is_old = (folder / OLD_SETTINGS).is_file() and not (folder / SETTINGS).is_file()
    return folder / (OLD_SETTINGS if is_old else SETTINGS)


def other_version(path: Path, version: int) -> ModelError:
    return ModelNameError(
        f"{path} is from CosyVoice {version}; Vocable runs only CosyVoice2 models"
    )


def check_version(folder: Path) -> None:
    """Refuse another generation of the model, going by its settings file alone."""
    if (folder / SETTINGS).is_file():
        return
    if (folder / COSYVOICE3_SETTINGS).is_file():
        raise other_version(folder, 3)
    if (old := folder / OLD_SETTINGS).is_file() and b"llm.TransformerLM" in old.read_bytes():
        raise other_version(folder, 1)


def check_release(folder: Path, with_llm: bool) -> None:
    check_version(folder)
    settings = settings_file(folder)
    if not settings.is_file() and any(folder.glob("model*.safetensors")):
        raise ModelNameError(
            f"{folder} has no {SETTINGS}; if it is a language model alone, use --llm"
        )
    check_files(folder, [settings.name, *release_files(with_llm)])
    for name in (SPEECH_TOKENIZER, SPEAKER_MODEL):
        with (folder / name).open("rb") as file:
            if not _is_whole_protobuf(file):
                raise ModelError(f"{folder / name} is damaged or cut short; download it again")


def check_merged(folder: Path) -> None:
    if settings_file(folder).is_file() and not (folder / "tokenizer_config.json").is_file():
        raise ModelNameError(f"{folder} is a whole model, not a merged language model; use --model")
    names = list(_TEXT_FILES)
    if (folder / "tokenizer.json").is_file():  # all that transformers 5 writes
        names = ["config.json", "tokenizer_config.json", "tokenizer.json"]
    check_files(folder, names + merged_weight_files(folder))


def merged_weight_files(folder: Path) -> list[str]:
    if (folder / MERGED_WEIGHTS).is_file() or not (folder / MERGED_INDEX).is_file():
        return [MERGED_WEIGHTS]
    index = Document.from_json(folder / MERGED_INDEX)
    shards = index.get("weight_map")
    if not (isinstance(shards, dict) and shards and all(map(is_file_name, shards.values()))):
        index.refuse("weight_map", "the names of files beside it")
    return sorted(set(shards.values()))


def is_file_name(name: object) -> bool:
    return isinstance(name, str) and Path(name).name == name


def check_files(folder: Path, names: Sequence[str]) -> None:
    if missing := [name for name in names if not (folder / name).is_file()]:
        kind = ModelNameError if len(missing) == len(names) else ModelError
        raise kind(f"{folder} is not a complete model: it lacks {', '.join(missing)}")
    starts = {}
    for name in names:
        with (folder / name).open("rb") as file:
            starts[name] = file.read(len(_LFS_POINTER))
    if pointers := [name for name in names if starts[name] == _LFS_POINTER]:
        raise ModelError(
            f"{folder} has Git LFS pointers in place of {', '.join(pointers)}; "
            "run `git lfs pull` there"
        )
    if empty := [name for name in names if not starts[name]]:
        raise ModelError(f"{folder} has empty files; download them again: {', '.join(empty)}")


def _is_whole_protobuf(file: BinaryIO) -> bool:
    """Whether the top-level fields end where the file does, without reading half a gigabyte.

    An ONNX model has only two kinds of field there: integers, and runs of bytes with a length.
    """
    size = os.fstat(file.fileno()).st_size
    while file.tell() < size:
        key, value = _varint(file), _varint(file)
        if key is None or value is None or key < 8 or key & 7 not in (0, 2):
            return False
        if key & 7 == 2:
            if value > size - file.tell():
                return False
            file.seek(value, os.SEEK_CUR)
    return True


def _varint(file: BinaryIO) -> int | None:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    return None
