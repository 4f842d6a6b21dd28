"""The three spectral front ends, each for a batch of clips.

Each takes float32 waves [n] on one device and returns features [frames, bins] there. All clips'
frames go through one transform; edges, maxima and means remain each clip's own.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.audio.filters import hann_window, kaldi_filters, povey_window, slaney_filters
from vocable.errors import InputError

TOKENIZER_RATE = 16_000
PROMPT_RATE = 24_000
SPEAKER_RATE = 16_000

_FEW_FFT_ROWS, _MANY_FFT_ROWS = 1024, 8192


def tokenizer_mel(waves: Sequence[Tensor]) -> list[Tensor]:
    """The speech tokenizer's input: 16 kHz waves [n] to Whisper's log mel [n // 160, 128]."""
    if not waves:
        return []
    size, device = 400, waves[0].device
    frames, counts = _frames(waves, size, hop=160, padding=200, num_dropped=1)
    power = _power(frames.mul_(hann_window(size, device)), size)
    mel = _filtered(power, slaney_filters(TOKENIZER_RATE, size, 128, 8000.0, device))
    log_mel = mel.clamp_(min=1e-10).log10_()
    owners = _upload(np.repeat(np.arange(len(counts)), counts), device)
    peaks = log_mel.new_full((len(counts),), -10.0).scatter_reduce_(
        0, owners, log_mel.amax(1), "amax"
    )
    return list(log_mel.clamp_(min=(peaks - 8)[owners, None]).add_(4).div_(4).split(counts))


def prompt_mel(waves: Sequence[Tensor], max_hz: float = 8000.0) -> list[Tensor]:
    """The flow's prompt: 24 kHz waves [n] to log mel [n // 480, 80]."""
    if not waves:
        return []
    size, device = 1920, waves[0].device
    frames, counts = _frames(waves, size, hop=480, padding=720)
    magnitude = _power(frames.mul_(hann_window(size, device)), size).add_(1e-9).sqrt_()
    mel = _filtered(magnitude, slaney_filters(PROMPT_RATE, size, 80, max_hz, device))
    return list(mel.clamp_(min=1e-5).log_().split(counts))


def kaldi_fbank(waves: Sequence[Tensor]) -> list[Tensor]:
    """16 kHz waves [n] to Kaldi's filterbank less its mean over time.

    The shape is [1 + (n - 400) // 160, 80].
    """
    if not waves:
        return []
    size, fft_size, device = 400, 512, waves[0].device
    frames, counts = _frames(waves, size, hop=160, padding=0)
    frames = frames - frames.mean(dim=1, keepdim=True)
    emphasised = frames - 0.97 * torch.cat([frames[:, :1], frames[:, :-1]], dim=1)
    power = _power(emphasised * povey_window(size, device), fft_size)
    energies = _filtered(power, kaldi_filters(SPEAKER_RATE, fft_size, 80, device))
    log_energies = energies.clamp_(min=2.0**-23).log_()
    return [clip - clip.mean(dim=0) for clip in log_energies.split(counts)]


def _frames(
    waves: Sequence[Tensor], size: int, hop: int, padding: int, num_dropped: int = 0
) -> tuple[Tensor, list[int]]:
    """Overlapping frames [frames, size] of waves that are mirrored at both ends, and their counts.

    One gather takes them all, since on a GPU the launches for each wave would cost far more.
    """
    lengths, device = np.array([wave.shape[0] for wave in waves]), waves[0].device
    if lengths.min() < max(padding + 1, size - 2 * padding):
        raise InputError(f"The audio is too short to analyse: {lengths.min()} samples.")
    counts = (lengths + 2 * padding - size) // hop + 1 - num_dropped
    ends, firsts = lengths.cumsum(), counts.cumsum() - counts
    table = np.repeat([-hop * firsts - padding, lengths - 1, ends - 1], counts, 1)
    table[0] += hop * np.arange(counts.sum())
    starts, lasts, joined_lasts = _upload(table.astype(np.int32), device)[:, :, None]
    places = (starts + torch.arange(size, dtype=torch.int32, device=device)).abs_()
    places = places.sub_(lasts).abs_().neg_().add_(joined_lasts)
    return torch.cat(list(waves)).index_select(0, places.view(-1)).view(-1, size), counts.tolist()


def _upload(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def _filtered(spectra: Tensor, filters: Tensor) -> Tensor:
    """Their product. A CPU does without BLAS, whose last bit changes with its number of threads."""
    if not spectra.is_cpu:
        return spectra @ filters
    by_frequency = np.ascontiguousarray(spectra.numpy().T)
    bins = [np.einsum("h,hf->f", one[one > 0], by_frequency[one > 0]) for one in filters.numpy().T]
    return torch.from_numpy(np.stack(bins, axis=1))


def _power(frames: Tensor, fft_size: int) -> Tensor:
    """The power spectra [frames, fft_size / 2 + 1] of frames that zeros extend to `fft_size`."""
    spectra = []
    for block in frames.split(_MANY_FFT_ROWS):
        # cuFFT plans anew for each number of rows, so it only ever sees two.
        num_rows = _FEW_FFT_ROWS if len(block) <= _FEW_FFT_ROWS else _MANY_FFT_ROWS
        num_rows = max(len(block), 256) if frames.is_cpu else num_rows
        padded = F.pad(block, (0, fft_size - block.shape[1], 0, num_rows - len(block)))
        spectrum = torch.fft.rfft(padded)[: len(block)]
        spectra.append(spectrum.real.square() + spectrum.imag.square())
    return torch.cat(spectra)
