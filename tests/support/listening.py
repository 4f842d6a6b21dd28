"""Judging speech: what recognisers hear, and clicks."""

import json
from functools import cache

import numpy as np
import torch

from tests.support.paths import ROOT
from tests.support.products import onednn_products
from vocable.audio.resample import resample
from vocable.models.teacher import Teacher, describe_teacher

MINI_REFERENCE = json.loads((ROOT / "tests/parity/mini.json").read_text(encoding="utf-8"))
SENTENCES = MINI_REFERENCE["sentences"]
RATE, FRAME = 24_000, 480


@cache
def whisper():
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    name = MINI_REFERENCE["asr"]["model"]
    return WhisperProcessor.from_pretrained(name), WhisperForConditionalGeneration.from_pretrained(
        name
    )


def transcribe(samples):
    processor, model = whisper()
    heard = processor(resample(samples, RATE, 16_000), sampling_rate=16_000, return_tensors="pt")
    with onednn_products():
        ids = model.generate(
            heard.input_features, language="en", task="transcribe", max_new_tokens=64
        )
    return processor.batch_decode(ids, skip_special_tokens=True)[0]


@cache
def _wav2vec2():
    info = describe_teacher("facebook/wav2vec2-base-960h", None)
    return Teacher(info, torch.device("cpu"), whole=True)


def spell(samples):
    """The letters that wav2vec2 hears. It suits speech that is cut off, which Whisper completes."""
    return _wav2vec2().transcribe([resample(samples, RATE, 16_000)])[0].lower()


def word_error_rate(texts, waves):
    """Pooled over the sentences, after Whisper's own normaliser."""
    import jiwer

    normalise = whisper()[0].tokenizer.normalize
    heard = [normalise(transcribe(wave)) for wave in waves]
    return jiwer.wer([normalise(text) for text in texts], heard)


def jolts(samples):
    """For each frame boundary, the sharpest bend within 1 ms over the sharpest within 20 ms of
    that. Speech stays near or below 1; a click stands far above it."""
    bend = np.pad(np.abs(np.diff(samples, 2, prepend=samples[0], append=samples[-1])), FRAME)
    windows = np.lib.stride_tricks.sliding_window_view(bend, 2 * FRAME)[::FRAME]
    near = np.abs(np.arange(2 * FRAME) - FRAME) <= RATE // 1000
    return windows[:, near].max(1) / np.maximum(windows[:, ~near].max(1), 1e-3)


def ending_db(samples):
    """The level of the last 40 ms, relative to full scale."""
    return 20 * np.log10(np.sqrt(np.mean(samples[-2 * FRAME :] ** 2)) + 1e-9)
