"""Comparing our modules with onnxruntime on speech-like sound."""

import functools

import numpy as np
import torch
from torch import Tensor

from vocable.audio.features import kaldi_fbank, tokenizer_mel
from vocable.models.voice.campplus import CamPlusPlus
from vocable.models.voice.runtime import OnnxSpeakerModel, OnnxSpeechTokenizer
from vocable.models.voice.speech_tokenizer import NUM_DIGITS, SpeechTokenizer, digits

_RATE = 16_000
_HOP = 160
# Every remainder of the tokenizer's stride; part of a CAM++ segment, exactly one, and several.
_LENGTHS_FRAMES = (47, 202, 501, 1300)
_LATENT_TOLERANCE = 5e-3  # latents have a spread of about 1
_SPEAKER_TOLERANCE = 1e-3  # relative to the vector's length


def tokenizers_match(module: SpeechTokenizer, reference: OnnxSpeechTokenizer) -> bool:
    """Whether every digit is the same, but for latents so near a boundary that rounding decides."""
    mels = tokenizer_mel(probe_waves())
    latents = torch.cat(module.latents([mel.to(module.device) for mel in mels])).cpu()
    expected = torch.cat(reference.tokens(mels))[:, None] // 3 ** torch.arange(NUM_DIGITS) % 3
    if expected.shape != latents.shape:
        return False
    lowest, highest = digits(latents - _LATENT_TOLERANCE), digits(latents + _LATENT_TOLERANCE)
    return bool((latents.isfinite() & (lowest <= expected) & (expected <= highest)).all())


def speaker_models_match(module: CamPlusPlus, reference: OnnxSpeakerModel) -> bool:
    fbanks = kaldi_fbank(probe_waves())
    vectors = torch.stack(module.embed([fbank.to(module.device) for fbank in fbanks])).cpu()
    expected = torch.stack(reference.embed(fbanks))
    error = (vectors - expected).norm(dim=1) / expected.norm(dim=1)
    return bool((error <= _SPEAKER_TOLERANCE).all())


@functools.cache
def probe_waves() -> tuple[Tensor, ...]:
    """A few 16 kHz clips of babble. Trained networks may answer plain noise with one token."""
    random = np.random.default_rng(0)
    return tuple(torch.from_numpy(_babble(frames * _HOP, random)) for frames in _LENGTHS_FRAMES)


def _babble(num_samples: int, random: np.random.Generator) -> np.ndarray:
    """Harmonics of a gliding pitch under three moving formants, with hiss and pauses."""
    time_s = np.arange(num_samples) / _RATE
    knots_s = np.arange(0, time_s[-1] + 0.2, 0.1)

    def glide(low: float, high: float) -> np.ndarray:
        return np.interp(time_s, knots_s, random.uniform(low, high, len(knots_s)))

    pitch_hz = glide(0.85, 1.15) * random.uniform(100, 220)
    formants_hz = np.stack([glide(300, 800), glide(900, 2200), glide(2400, 3200)])
    phase = 2 * np.pi * np.cumsum(pitch_hz) / _RATE
    voiced = np.zeros(num_samples)
    for harmonic in range(1, 31):
        resonance = (1 / (1 + ((harmonic * pitch_hz - formants_hz) / 100) ** 2)).sum(0)
        voiced += resonance * np.sin(harmonic * phase) / harmonic**0.5
    hiss = np.diff(random.standard_normal(num_samples + 1))
    wave = 0.3 * glide(-0.4, 1).clip(0) * voiced + 0.05 * glide(-2, 1).clip(0.01) * hiss
    return wave.astype(np.float32)
