"""Encoding mono speech: to a file, in the format that its extension names, or to bytes."""

import io
import os
import struct
import wave
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from vocable.audio.ffmpeg import Chapters, Codec, PcmSink, compressing, kilobit_rates_of, rates_of
from vocable.audio.tags import Tags
from vocable.errors import InputError, VocableError
from vocable.files import check_writable, replacing, reporting

G711 = ("mulaw", "alaw")
UNCOMPRESSED = ("wav", "pcm", *G711)  # these cost next to nothing, and hold nothing back

_G711_RATE = 8000
_UNKNOWN_SIZE = 0xFFFFFFFF
_MAX_WAV_SAMPLES = (0xFFFFFFFF - 36) // 2  # the header counts its bytes in 32 bits
_BLOCK_SAMPLES = 1 << 18  # bounds the working memory; most takes are one block
_UNBUFFERED = {"flush_packets": "1"}
_SHORT_PAGES = {"page_duration": "20000"}  # microseconds; or Ogg withholds over a second

_Path = str | os.PathLike[str]


_CODECS = {
    ".flac": Codec("flac", "flac", None),
    ".mp3": Codec("mp3", "libmp3lame", 96_000),
    ".opus": Codec("ogg", "libopus", 64_000),
    ".ogg": Codec("ogg", "libopus", 64_000),
    ".aac": Codec("adts", "aac", 96_000),
    ".m4a": Codec("ipod", "aac", 96_000),
}
EXTENSIONS = (".wav", *_CODECS)  # of the clips that state their own rate
_CODECS[".m4b"] = _CODECS[".m4a"]._replace(is_audiobook=True)
_HEADERLESS = {".ulaw": "mulaw", ".alaw": "alaw"}
OUTPUT_EXTENSIONS = (".wav", *_CODECS, *_HEADERLESS)


@dataclass
class Writer:
    """An audio file that `writer` has opened, to which samples are appended."""

    path: Path
    sink: PcmSink
    chapters: list[tuple[int, str]]
    num_samples: int = 0

    def write(self, samples: np.ndarray) -> None:
        """Append float samples [n]."""
        with reporting(self.path, VocableError):
            _feed(self.sink, samples)
        self.num_samples += len(samples)

    def chapter(self, title: str) -> None:
        """Begin a chapter here. Only .m4b and .m4a files keep chapters."""
        self.chapters.append((self.num_samples, title))


class StreamEncoder:
    """An encoder that gives bytes for samples as they come.

    A stream's header cannot give its length. The format is an extension without its dot, or one
    without a header: "pcm", "mulaw" or "alaw". Only lossy codecs heed `bit_rate`, in bits a second.
    Dropping an encoder frees its codec.
    """

    def __init__(self, format: str, sample_rate: int, bit_rate: int | None = None) -> None:
        self._ready = [streaming_wav_header(sample_rate)] if format == "wav" else []
        self._stack = ExitStack()
        self._sink: PcmSink = self._ready.append
        if format not in ("wav", "pcm"):
            pipe = SimpleNamespace(write=self._ready.append)  # it cannot seek
            codec = _codec(format, sample_rate, bit_rate)
            options = _UNBUFFERED | (_SHORT_PAGES if codec.container == "ogg" else {})
            self._sink = self._stack.enter_context(compressing(pipe, codec, sample_rate, options))

    def encode(self, samples: np.ndarray) -> bytes:
        _feed(self._sink, samples)
        return self._take()

    def finish(self) -> bytes:
        """What the codec held back."""
        self._stack.close()
        return self._take()

    def _take(self) -> bytes:
        data = b"".join(self._ready)
        self._ready.clear()
        return data


def to_bytes(
    samples: np.ndarray, sample_rate: int, format: str, bit_rate: int | None = None
) -> bytes:
    """A whole file, with its true length in its header. The formats are `StreamEncoder`'s."""
    if format == "pcm":
        return pcm16(samples)
    file = io.BytesIO()
    with _encoding(file, format, sample_rate, bit_rate) as sink:
        _feed(sink, samples)
    return file.getvalue()


def check_rate(format: str, sample_rate: int) -> None:
    """Refuse a rate that the format would change."""
    if format in G711 and sample_rate != _G711_RATE:  # without a header it would play at 8 kHz
        raise InputError(f"{format} cannot have {sample_rate} Hz; ask for {_G711_RATE}.")
    if codec := _CODECS.get(f".{format}"):
        rates = rates_of(codec, sample_rate)
        if sample_rate not in rates:
            listed = ", ".join(map(str, sorted(rates)))
            raise InputError(f"{format} cannot have {sample_rate} Hz; its rates are {listed}.")


def check_bit_rate(format: str, sample_rate: int, bit_rate: int | None) -> None:
    """Refuse a bit rate, in bits a second, that the format would change or ignore."""
    if bit_rate is None:
        return
    codec = _CODECS.get(f".{format}")
    if not codec or not codec.bit_rate:
        raise InputError(f"{format} has no bit rate to choose; mp3, opus, m4a and m4b have.")
    rates = kilobit_rates_of(codec, sample_rate)
    if bit_rate / 1000 not in rates:
        is_range = isinstance(rates, range)
        listed = f"{rates[0]} to {rates[-1]}" if is_range else ", ".join(map(str, rates))
        problem = f"{format} at {sample_rate} Hz cannot have {bit_rate / 1000:g} kbit/s"
        raise InputError(f"{problem}; it takes {listed}.")


def choose_rate(format: str, sample_rate: int | None) -> int | None:
    """The rate to ask of the engine: the given one, checked, or else the format's only one."""
    if sample_rate is None:
        return _G711_RATE if format in G711 else None
    check_rate(format, sample_rate)
    return sample_rate


def _codec(format: str, sample_rate: int, bit_rate: int | None) -> Codec:
    if format in G711:
        check_rate(format, sample_rate)
        return Codec(format, f"pcm_{format}", None)
    codec = _CODECS[f".{format}"]
    return codec._replace(bit_rate=bit_rate) if bit_rate and codec.bit_rate else codec


def pcm16(samples: np.ndarray) -> bytes:
    """Float samples [n] as little-endian 16-bit integers, clipped to full scale."""
    samples = np.asarray(samples, dtype=np.float32)
    if samples.ndim != 1 or not np.isfinite(samples).all():
        raise InputError("Only one channel of finite samples can be encoded.")
    return np.rint(samples.clip(-1, 32767 / 32768) * 32768).astype("<i2").tobytes()


def streaming_wav_header(sample_rate: int) -> bytes:
    """What precedes `pcm16` bytes in a WAV stream whose length is not yet known."""
    # The fields: their own size, integer PCM, one channel, rate, bytes a second and a sample, bits.
    layout = struct.pack("<IHHIIHH", 16, 1, 1, sample_rate, 2 * sample_rate, 2, 16)
    size = struct.pack("<I", _UNKNOWN_SIZE)
    return b"RIFF" + size + b"WAVEfmt " + layout + b"data" + size


def format_of(path: _Path | None, codec: str | None = None) -> str:
    """What a file's samples are coded as, or without a path a stream's."""
    extension = ".wav" if path is None else Path(path).suffix.lower()
    format = _HEADERLESS.get(extension, extension[1:])
    if codec not in (None, *G711):
        raise InputError(f"The codec must be {' or '.join(G711)}, not {codec!r}.")
    if codec and format not in ("wav", codec):
        raise InputError(f"A {extension} file cannot hold {codec}; a .wav file can.")
    return codec or format


def check_destination(path: _Path) -> None:
    """Refuse a path that cannot take an audio file, before any work is spent on its content."""
    check_writable(Path(path), OUTPUT_EXTENSIONS)


def save(path: _Path, samples: np.ndarray, sample_rate: int, codec: str | None = None) -> None:
    """Write float samples [n] to a file that appears whole or not at all."""
    with writer(path, sample_rate, codec) as file:
        file.write(samples)


@contextmanager
def writer(
    path: _Path,
    sample_rate: int,
    codec: str | None = None,
    *,
    bit_rate: int | None = None,
    tags: Tags | None = None,
) -> Iterator[Writer]:
    """Write a file piece by piece. It appears when the block ends, and only if that succeeds."""
    check_destination(path)
    target, format = Path(path), format_of(path, codec)
    in_wav = target.suffix.lower() == ".wav"
    check_bit_rate(format, sample_rate, bit_rate)
    chapters: list[tuple[int, str]] = []
    stack = ExitStack()
    try:
        with reporting(target, VocableError):
            scratch = stack.enter_context(replacing(target))
            encoding = _encoding(scratch, format, sample_rate, bit_rate, in_wav, tags, chapters)
            sink = stack.enter_context(encoding)
        yield Writer(target, sink, chapters)
    except BaseException as error:
        # On a full disk closing fails too, which must not hide the first error.
        with suppress(OSError):
            stack.__exit__(type(error), error, error.__traceback__)
        raise
    with reporting(target, VocableError):
        stack.close()


def _feed(sink: PcmSink, samples: np.ndarray) -> None:
    for start in range(0, len(samples), _BLOCK_SAMPLES):
        sink(pcm16(samples[start : start + _BLOCK_SAMPLES]))


def _encoding(
    target: Path | io.BytesIO,
    format: str,
    sample_rate: int,
    bit_rate: int | None = None,
    in_wav: bool = False,
    tags: Tags | None = None,
    chapters: Chapters = (),
) -> AbstractContextManager[PcmSink]:
    if format == "wav":
        return _wav(target, sample_rate)
    # The prefix keeps FFmpeg from taking the start of a folder's name for a protocol.
    place = f"file:{target}" if isinstance(target, Path) else target
    codec = _codec(format, sample_rate, bit_rate)
    codec = codec._replace(container="wav") if in_wav else codec
    return compressing(place, codec, sample_rate, {}, tags, chapters)


@contextmanager
def _wav(target: Path | io.BytesIO, sample_rate: int) -> Iterator[PcmSink]:
    with (
        target.open("wb") if isinstance(target, Path) else nullcontext(target) as file,
        wave.open(file, "wb") as output,
    ):
        output.setnchannels(1)
        output.setsampwidth(2)
        output.setframerate(sample_rate)

        def append(pcm: bytes) -> None:
            if output.tell() + len(pcm) // 2 > _MAX_WAV_SAMPLES:
                raise VocableError("A WAV file holds at most 4 GiB: write FLAC instead.")
            output.writeframesraw(pcm)

        yield append
