import sys

import numpy as np
import pytest
import torch

from vocable import InputError, ModelError
from vocable.audio.decode import decode
from vocable.models.checkpoint.folder import MINI
from vocable.models.whisper import Whisper, _simplified, require_whisper, whisper_language

CPU = torch.device("cpu")
JOHN, RATE = decode(MINI / "prompts/john.wav", max_duration_s=30)
SAID = "We walked along the river until the sun went down."


@pytest.fixture(scope="module")
def whisper():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VOCABLE_WHISPER", "openai/whisper-base")
        return Whisper(CPU)


def test_an_unknown_language_is_detected_without_chatter(whisper, capfd):
    assert whisper.transcribe(JOHN, RATE, "mixed") == SAID
    assert capfd.readouterr() == ("", "")


def test_words_beyond_30_s_are_heard(whisper):
    samples = np.concatenate([JOHN, np.zeros(28 * RATE, np.float32), JOHN])
    assert whisper.transcribe(samples, RATE, "en-GB") == f"{SAID} {SAID}"


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(RATE), np.full(RATE, np.nan)])
def test_silence_has_no_words(whisper, samples):
    assert whisper.transcribe(samples, RATE) == ""


def test_languages_go_by_code_tag_or_name():
    names = "nl", "zh-CN", "French", "auto", None
    assert [*map(whisper_language, names)] == ["nl", "zh", "fr", None, None]


def test_chinese_is_simplified():
    assert _simplified("希望你以後能夠做得比我還好, OK?") == "希望你以后能够做得比我还好, OK?"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"pip install 'vocable\[whisper\]'"):
        require_whisper()


@pytest.mark.parametrize("name", ["missing", "."])
def test_a_folder_without_a_model_is_one_line(name, monkeypatch, tmp_path):
    monkeypatch.setenv("VOCABLE_WHISPER", str(tmp_path / name))
    with pytest.raises(ModelError, match=r"^.*VOCABLE_WHISPER.*\Z"):
        Whisper(CPU)
