"""Decoding an audio file, in any format that FFmpeg reads, to mono samples."""

import io
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vocable.errors import InputError

if TYPE_CHECKING:
    import av

AudioFile = str | os.PathLike[str] | bytes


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
            # FFmpeg's own downmix weights the channels, so it only converts the sample type.
            to_float = av.AudioResampler(format="flt")
            for coded in _frames(container):
                for frame in to_float.resample(coded):
                    interleaved = frame.to_ndarray().reshape(frame.samples, -1)
                    yield interleaved.mean(axis=1), frame.sample_rate
    except InputError:
        raise
    except (av.FFmpegError, OSError, ValueError) as error:
        raise InputError(f"{name} cannot be decoded: it is damaged or is not audio.") from error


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
