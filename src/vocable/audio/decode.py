"""Decoding an audio file, in any format that FFmpeg reads, to mono samples."""

import io
import os
from collections.abc import Generator, Iterator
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
    name = describe(source)
    blocks: list[np.ndarray] = []
    num_samples = sample_rate = 0
    with _open(source, name) as file, closing(_mono_blocks(file, name)) as decoded:
        for block, block_rate in decoded:
            if blocks and block_rate != sample_rate:
                raise InputError(f"{name} changes its sample rate part of the way through.")
            sample_rate = block_rate
            blocks.append(block)
            num_samples += len(block)
            if max_duration_s is not None and num_samples > max_duration_s * sample_rate:
                raise InputError(f"{name} is too long: the limit is {max_duration_s:g} s.")
    if not num_samples:
        raise InputError(f"{name} is empty or damaged: it holds no samples.")
    return np.concatenate(blocks), sample_rate


def to_mono(by_channel: np.ndarray) -> np.ndarray:
    """[channels, n] to a float32 copy [n], with integers scaled to [-1, 1)."""
    with np.errstate(over="ignore", invalid="ignore"):  # a clip's level check reports these
        floats = by_channel.astype(np.float32, order="C")
        samples = floats[0] if len(floats) == 1 else floats.mean(axis=0)
    if by_channel.dtype.kind in "iu":
        samples /= 2.0 ** (8 * by_channel.dtype.itemsize - 1)
    if by_channel.dtype.kind == "u":
        samples -= 1
    return samples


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


def _mono_blocks(
    file: io.BufferedReader, name: str
) -> Generator[tuple[np.ndarray, int], None, None]:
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
                yield to_mono(by_channel), frame.sample_rate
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
