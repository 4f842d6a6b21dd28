"""Speech recognition with Whisper, from the optional `whisper` extra."""

import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vocable.audio.pauses import cut_at_pauses
from vocable.audio.resample import resample
from vocable.errors import InputError, ModelError, ModelNameError
from vocable.models.checkpoint.hub import fetch

if TYPE_CHECKING:
    import torch

DEFAULT_WHISPER = "openai/whisper-small"

_RATE, _WINDOW_S = 16_000, 30
_SILENT_SWING = 2e-4  # peak to peak; given silence, Whisper invents words
_MAX_TOKENS, _TOKENS_PER_S, _SPARE_TOKENS = 440, 16, 24  # these cut a repeating decoder short
_WRITTEN_WITHOUT_SPACES = ("zh", "yue", "ja", "th")
_FILES = ["*.json", "merges.txt", "model.safetensors", "model-*.safetensors"]
_ADVICE = "set VOCABLE_WHISPER to a hub id or a folder with a Whisper model in safetensors form"


def require_whisper() -> None:
    if find_spec("transformers") is None:
        raise InputError("Whisper is not installed. Install it: pip install 'vocable[whisper]'")


def whisper_language(name: str | None) -> str | None:
    """Whisper's code for a language given by code, tag or English name. None is to detect it."""
    from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

    if name is None or (key := _without_region(name)) == "auto":
        return None
    if (code := TO_LANGUAGE_CODE.get(key, key)) not in LANGUAGES:
        raise InputError(f"Whisper knows no language {name!r}: give a code such as en or zh.")
    return code


def _without_region(language: str) -> str:
    return re.split("[-_]", language.strip().lower())[0]


class Whisper:
    """The model named by `VOCABLE_WHISPER`. It is safe to call from many threads."""

    def __init__(self, device: "torch.device") -> None:
        require_whisper()
        name = os.environ.get("VOCABLE_WHISPER") or DEFAULT_WHISPER
        self._processor, self._model = _load(name, device)
        # An English-only model has no language tokens.
        marked = getattr(self._model.generation_config, "lang_to_id", None) or {}
        self._languages = {token.strip("<|>"): number for token, number in marked.items()}
        self._lock = threading.Lock()

    def transcribe(self, samples: np.ndarray, sample_rate: int, language: str | None = None) -> str:
        """What mono samples of any length say.

        `language` is a code such as "en" or "zh-CN". If Whisper does not know it, or it is None,
        the language is detected.
        """
        code = _without_region(language or "")
        wave = resample(np.nan_to_num(samples, posinf=0, neginf=0), sample_rate, _RATE)
        text = ""
        for window in cut_at_pauses(wave, _RATE, _WINDOW_S):
            if len(window) and np.ptp(window) >= _SILENT_SWING:
                with self._lock, _quiet():
                    text += self._hear(window, code)
        return text.strip()

    def _hear(self, window: np.ndarray, code: str) -> str:
        model = self._model
        inputs = self._processor(window, sampling_rate=_RATE, return_tensors="pt")
        features = inputs.input_features.to(model.device, model.dtype)
        if self._languages and code not in self._languages:
            detected = int(model.detect_language(features)[0])
            code = next(name for name, number in self._languages.items() if number == detected)
        limit = min(_MAX_TOKENS, _SPARE_TOKENS + _TOKENS_PER_S * len(window) // _RATE)
        task = {"language": code, "task": "transcribe"} if self._languages else {}
        ids = model.generate(features, max_new_tokens=limit, **task)
        text = self._processor.batch_decode(ids, skip_special_tokens=True)[0].strip()
        if code == "zh":
            text = _simplified(text)
        return text if code in _WRITTEN_WITHOUT_SPACES else f"{text} "


def _locate(name: str) -> Path:
    """A folder, since given a hub id without safetensors, transformers asks a server for some."""
    if os.path.isdir(folder := os.path.expanduser(name)):
        return Path(folder)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
        raise ModelNameError(f"there is no model folder '{name}'; {_ADVICE}")
    with nullcontext() if sys.stderr and sys.stderr.isatty() else _quiet():  # the download's bar
        return fetch(name, _FILES, _ADVICE)


def _load(name: str, device: "torch.device") -> tuple[Any, Any]:
    source = _locate(name)

    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    dtype = torch.float16 if device.type == "cuda" else torch.float32
    try:
        with _quiet():
            loaded: Any = WhisperForConditionalGeneration.from_pretrained(
                source, dtype=dtype, use_safetensors=True, output_loading_info=True
            )
            model, report = loaded
            # transformers would fill the gaps with random weights.
            if report["missing_keys"]:
                raise ValueError("it lacks some of Whisper's tensors")
            processor = WhisperProcessor.from_pretrained(source, trust_remote_code=False)
            return processor, model.to(device).eval()
    except Exception as error:  # the hub, storage and model libraries share no base class
        reason = re.split(r"\n|\. ", str(error).strip())[0].rstrip(".") or type(error).__name__
        raise ModelError(f"cannot load Whisper from {name} ({reason}); {_ADVICE}") from error


def _simplified(text: str) -> str:
    """Whisper writes Mandarin in either script, by chance."""
    from wetext.utils import preprocess

    return preprocess(text, traditional_to_simple=True)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence transformers' advice and its bar for loading weights, and then restore them."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.CRITICAL)
    with warnings.catch_warnings(action="ignore"):
        logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            if had_bars:
                logging.enable_progress_bar()
