"""Decoding an audio file, in any format that FFmpeg reads."""

import io
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vocable.errors import InputError

if TYPE_CHECKING:
    import av

AudioFile = str | os.PathLike[str] | bytes

_BLOCK_SAMPLES = 1 << 17


def describe(source: object) -> str:
    """How an error message refers to `source`."""
    if isinstance(source, str | os.PathLike):
        return f"The audio file {os.fspath(source)!r}"
    return "The audio"


def decode(source: AudioFile, *, max_duration_s: float | None = None) -> tuple[np.ndarray, int]:
    """Decode a local file, or a file's bytes, to float32 samples [n] and their rate in Hz.

    Channels are averaged and the gain is left alone.
    """
    return _decode(source, max_duration_s, to_mono)


def decode_channels(source: AudioFile, max_duration_s: float) -> tuple[np.ndarray, int]:
    """As `decode`, but [channels, n]."""
    return _decode(source, max_duration_s, _to_float)


def _decode(
    source: AudioFile, max_duration_s: float | None, convert: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, int]:
    name = describe(source)
    blocks: list[np.ndarray] = []
    num_samples = sample_rate = 0
    with _open(source, name) as file, closing(_blocks(file, name)) as decoded:
        for by_channel, block_rate in decoded:
            block = convert(by_channel)
            if blocks and block_rate != sample_rate:
                raise InputError(f"{name} changes its sample rate part of the way through.")
            if blocks and block.shape[:-1] != blocks[0].shape[:-1]:
                raise InputError(f"{name} changes its channels part of the way through.")
            sample_rate = block_rate
            blocks.append(block)
            num_samples += block.shape[-1]
            if max_duration_s is not None and num_samples > max_duration_s * sample_rate:
                raise InputError(f"{name} is too long: the limit is {max_duration_s:g} s.")
    if not num_samples:
        raise InputError(f"{name} is empty or damaged: it holds no samples.")
    return np.concatenate(blocks, axis=-1), sample_rate


def to_mono(by_channel: np.ndarray) -> np.ndarray:
    """[channels, n] to a float32 copy [n], with integers scaled to [-1, 1)."""
    floats = _to_float(by_channel)
    with np.errstate(over="ignore", invalid="ignore"):  # a clip's level check reports these
        return floats[0] if len(floats) == 1 else floats.mean(axis=0)


def _to_float(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        floats = array.astype(np.float32, order="C")
    if array.dtype.kind in "iu":
        floats /= 2.0 ** (8 * array.dtype.itemsize - 1)
    if array.dtype.kind == "u":
        floats -= 1
    return floats


def _open(source: AudioFile, name: str) -> io.BufferedReader:
    if isinstance(source, bytes):
        return io.BufferedReader(io.BytesIO(source))
    if os.path.isdir(source):
        raise InputError(f"{name} is a folder.")
    try:
        return Path(source).open("rb")
    except (FileNotFoundError, ValueError) as error:  # ValueError: no file can have that name
        raise InputError(f"{name} does not exist.") from error
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from error


def _blocks(file: io.BufferedReader, name: str) -> Generator[tuple[np.ndarray, int], None, None]:
    import av

    # Playlists name other files and addresses. With no protocol allowed, none can be opened.
    options = {"protocol_whitelist": "none"}
    # FFmpeg searches a WAV file's packets for a disguised codec, which takes longer than decoding.
    options["max_probe_packets"] = "1"
    try:
        if not file.peek(1):
            raise InputError(f"{name} is empty.")
        with av.open(file, "r", container_options=options, metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise InputError(f"{name} has no audio stream.")
            # FFmpeg's converter weights the channels, and starts a pool of threads for each file.
            for frame in _joined(_frames(container)):
                array = frame.to_ndarray()
                by_channel = array if frame.format.is_planar else array.reshape(frame.samples, -1).T
                yield by_channel, frame.sample_rate
    except InputError:
        raise
    except (av.FFmpegError, OSError, ValueError) as error:
        raise InputError(f"{name} cannot be decoded: it is damaged or is not audio.") from error


def _joined(frames: Iterator["av.AudioFrame"]) -> Iterator["av.AudioFrame"]:
    """Fewer and longer frames, since converting one costs more than decoding it."""
    import av

    for _, alike in groupby(frames, lambda f: (f.sample_rate, f.format.name, f.layout.name)):
        waiting = av.AudioFifo()
        for frame in alike:
            frame.pts = None
            waiting.write(frame)
            if block := waiting.read(_BLOCK_SAMPLES):
                yield block
        if block := waiting.read():
            yield block


def _frames(container: "av.container.InputContainer") -> Iterator["av.AudioFrame"]:
    import av

    stream = container.streams.audio[0]
    for packet in container.demux(stream):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            # Sound MP3 files often have padding or tags among their frames, which players skip.
            if container.format.name != "mp3":
                raise
