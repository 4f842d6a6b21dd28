"""The voice encoder: what the engine needs from a clip, computed in batches."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from vocable.audio.features import kaldi_fbank, prompt_mel, tokenizer_mel
from vocable.errors import InputError
from vocable.kernels.packing import upload_written
from vocable.models.checkpoint.parts import FrontEnd
from vocable.models.constants import FRAMES_PER_TOKEN
from vocable.models.voice.backend import load_speaker_model, load_speech_tokenizer
from vocable.models.voice.batching import in_batches
from vocable.models.voice.features import VoiceFeatures, front_end_identity

_BATCH_SAMPLES = 400 * 16_000  # at 16 kHz, padding included; bounds the spectrograms' memory
_MIN_CLIP_SAMPLES = (720, 960)  # three filterbank frames at 16 kHz, and one token at 24 kHz
_MIN_TOKENIZED_SAMPLES = 201  # the tokenizer's mel mirrors 200 samples at each end


class VoiceEncoder:
    """The speech tokenizer and the speaker model of a checkpoint.

    A CPU runs the ONNX files with onnxruntime. Other devices use our batched modules for each
    file on which those have matched it; `torch_on_cpu` applies that rule to a CPU too.
    """

    def __init__(
        self, checkpoint: FrontEnd, device: torch.device, *, torch_on_cpu: bool = False
    ) -> None:
        self._device = device
        self._mel_max_hz = checkpoint.prompt_mel_max_hz
        self._files = checkpoint.speech_tokenizer, checkpoint.speaker_model
        prefer_torch = torch_on_cpu or device.type != "cpu"
        self.speech_tokenizer, tokenizer_backend = load_speech_tokenizer(
            checkpoint.speech_tokenizer, device, prefer_torch, checkpoint.family
        )
        self.speaker_model, speaker_backend = load_speaker_model(
            checkpoint.speaker_model, device, prefer_torch
        )
        self.backends = {"speech tokenizer": tokenizer_backend, "speaker model": speaker_backend}

    @cached_property
    def identity(self) -> str:
        """Features suit any encoder with the same identity. New files take a second to hash."""
        return front_end_identity(*self._files, self._mel_max_hz)

    def encode(self, clips: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[VoiceFeatures]:
        """The features of each clip, given as its mono waves at 16 and 24 kHz.

        Tokens and mel are trimmed to exactly two frames a token. The speaker vector is that of the
        whole clip, so memory grows with a clip's length beyond about 45 s.
        """
        return self.start_encoding(clips)()

    @torch.inference_mode()
    def start_encoding(
        self, clips: Sequence[tuple[np.ndarray, np.ndarray]]
    ) -> Callable[[], list[VoiceFeatures]]:
        """As `encode`, but only the function that it returns waits for the device."""
        for wave16, wave24 in clips:
            if len(wave16) < _MIN_CLIP_SAMPLES[0] or len(wave24) < _MIN_CLIP_SAMPLES[1]:
                raise InputError("the voice clip is too short: it lasts under 45 ms")
        found = in_batches(self._encode, clips, lambda clip: len(clip[0]), _BATCH_SAMPLES)
        return lambda: (
            list(map(_features, *map(_read_back, zip(*found, strict=True)))) if found else []
        )

    @torch.inference_mode()
    def tokenize(self, waves16: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The int32 speech tokens of 16 kHz waves of any length; none for a wave under 13 ms."""
        usable = [wave for wave in waves16 if len(wave) >= _MIN_TOKENIZED_SAMPLES]
        tokens = iter(in_batches(self._tokenize, usable, len, _BATCH_SAMPLES))
        return [
            next(tokens) if len(wave) >= _MIN_TOKENIZED_SAMPLES else np.zeros(0, np.int32)
            for wave in waves16
        ]

    @torch.inference_mode()
    def embed(self, waves16: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The speaker vectors of 16 kHz waves."""
        return in_batches(self._embed, waves16, len, _BATCH_SAMPLES)

    def _embed(self, waves16: list[np.ndarray]) -> list[np.ndarray]:
        return _read_back(self.speaker_model.embed(kaldi_fbank(_upload(waves16, self._device))))

    def _encode(self, clips: list[tuple[np.ndarray, np.ndarray]]) -> list[tuple[Tensor, ...]]:
        waves = _upload([wave for clip in clips for wave in clip], self._device)
        waves16, waves24 = waves[0::2], waves[1::2]
        # The tokenizer's large kernels go first, to run while the host launches CAM++'s small ones.
        tokens = self.speech_tokenizer.tokens(tokenizer_mel(waves16))
        mels = prompt_mel(waves24, self._mel_max_hz)
        return list(zip(tokens, mels, self.speaker_model.embed(kaldi_fbank(waves16)), strict=True))

    def _tokenize(self, waves16: list[np.ndarray]) -> list[np.ndarray]:
        # The mel's floor depends on the whole wave, so a very long one is analysed in host memory.
        fits = max(map(len, waves16)) <= _BATCH_SAMPLES
        mels = tokenizer_mel(_upload(waves16, self._device if fits else torch.device("cpu")))
        return _read_back(self.speech_tokenizer.tokens([mel.to(self._device) for mel in mels]))


def _upload(waves: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    """Move waves to the device in one transfer."""
    sizes = [len(wave) for wave in waves]
    joined = upload_written(sum(sizes), lambda out: np.concatenate(waves, out=out), device)
    return list(joined.split(sizes))


def _features(tokens: np.ndarray, mel: np.ndarray, speaker: np.ndarray) -> VoiceFeatures:
    count = min(len(tokens), len(mel) // FRAMES_PER_TOKEN)
    return VoiceFeatures(tokens[:count], mel[: count * FRAMES_PER_TOKEN], speaker)


def _read_back(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """Fetch tensors that differ only in length in one transfer.

    Each array owns its memory, so that a cached voice does not keep its whole batch alive.
    """
    ends = np.cumsum([tensor.shape[0] for tensor in tensors])
    return [piece.copy() for piece in np.split(torch.cat(list(tensors)).cpu().numpy(), ends[:-1])]
