"""From a model's name to a complete folder, by way of the Hugging Face hub if need be."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vocable.errors import ModelError, ModelNameError
from vocable.models.checkpoint import folder as files

DEFAULT_MODEL = "FunAudioLLM/CosyVoice2-0.5B"

_MODEL_ADVICE = "use a copy on disk with --model FOLDER, or the tiny built-in one with --model mini"
_LLM_ADVICE = "use a copy on disk with --llm FOLDER"
_MERGED_FILES = [
    "generation_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "chat_template.jinja",
    files.MERGED_INDEX,
    files.MERGED_WEIGHTS,
    "model-*.safetensors",
    "config.json",
]


def locate(model: str | os.PathLike[str] | None = None, *, with_llm: bool = True) -> Path:
    """The folder of a model: None for the release, "mini", a folder or a hub id.

    Without `with_llm`, the language model and its tokenizer are neither fetched nor required.
    """
    if model == "standin":
        raise ModelNameError("standin is generated in memory, and has no files")
    source = files.MINI if model == "mini" else DEFAULT_MODEL if model is None else _source(model)
    with reading():
        folder = source if isinstance(source, Path) else _download_release(source, with_llm)
        files.check_release(folder, with_llm)
    return folder


def is_url(llm: object) -> bool:
    return isinstance(llm, str) and re.match(r"\w+://", llm) is not None


def is_folder(given: str | os.PathLike[str]) -> bool:
    """As against a hub id. What is neither is refused."""
    return isinstance(_source(given), Path)


def locate_llm(llm: str | os.PathLike[str]) -> Path:
    """The folder of a language model in the merged Hugging Face form: a folder or a hub id."""
    if is_url(llm):
        raise ModelNameError("this needs the language model's weights: give a folder, not a URL")
    source = _source(llm)
    with reading():
        folder = source if isinstance(source, Path) else fetch(source, _MERGED_FILES, _LLM_ADVICE)
        files.check_merged(folder)
    return folder


def _source(given: str | os.PathLike[str]) -> Path | str:
    """An existing folder, or else a hub id."""
    text = os.fspath(given)
    path = os.path.expanduser(text)
    if os.path.isdir(path):
        return Path(path).absolute()  # the ONNX files are opened later, perhaps after a chdir
    if os.path.exists(path):
        raise ModelNameError(f"{text} is a file; give the folder that holds the model")
    is_hub_id = isinstance(given, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text, re.ASCII)
    # `models/cosy` has the form of a hub id, but is a mistyped path if `models` is a folder here.
    if not is_hub_id or (os.path.isdir(os.path.dirname(text)) and text != DEFAULT_MODEL):
        raise ModelNameError(
            f"there is no model folder '{text}' (a hub id looks like {DEFAULT_MODEL})"
        )
    return text


def _download_release(repo_id: str, with_llm: bool) -> Path:
    # The settings come first, so that the wrong model is refused before gigabytes are spent.
    names = [files.SETTINGS, files.OLD_SETTINGS, files.COSYVOICE3_SETTINGS]
    folder = fetch(repo_id, names, _MODEL_ADVICE)
    files.check_version(folder)
    if not files.settings_file(folder).is_file():
        raise ModelNameError(f"{repo_id} is not a CosyVoice2 model: it has no {files.SETTINGS}")
    # A snapshot's folder is named after its commit.
    return fetch(repo_id, files.release_files(with_llm), _MODEL_ADVICE, revision=folder.name)


def fetch(repo_id: str, patterns: list[str], advice: str, revision: str | None = None) -> Path:
    from huggingface_hub import errors, snapshot_download  # slow, and folders do without it

    try:
        return Path(snapshot_download(repo_id, revision=revision, allow_patterns=patterns))
    except Exception as error:  # the HTTP and storage clients beneath share no base class
        is_unknown = type(error) is errors.RepositoryNotFoundError  # a gated one is a subclass
        kind = ModelNameError if is_unknown else ModelError
        raise kind(f"cannot fetch {repo_id}: {_reason(error)}; {advice}") from error


def _reason(error: BaseException) -> str:
    from huggingface_hub import errors

    # The library wraps the true cause in a paragraph about its cache.
    if isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, errors.GatedRepoError):
        return "the hub wants you to accept its terms and log in"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "it is not a folder here, nor a model that the hub will show you"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "it is not in the cache, and HF_HUB_OFFLINE is set"
    if isinstance(error, errors.HfHubHTTPError):
        return f"the hub answered with status {error.response.status_code}"
    detail = str(error).strip().partition("\n")[0] or type(error).__name__
    return f"it is not in the cache, and the download failed ({detail})"


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"cannot read {error.filename}: {error.strerror}") from error
