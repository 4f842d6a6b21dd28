"""Delivering speech: to a file, or as a stream on standard output."""

import errno
import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from vocable.cli.exits import drop_output
from vocable.cli.messages import tell
from vocable.errors import InputError, VocableError

if TYPE_CHECKING:
    from vocable import Chunk, Speech


def check_file(output: Path, *inputs: Path | None) -> None:
    from vocable.audio.encode import check_destination

    check_destination(output)
    for source in filter(None, inputs):
        with suppress(OSError):  # a file that is not there cannot be overwritten
            if output.samefile(source):
                raise InputError(f"Cannot write {str(output)!r}: it is also an input.")


def check_stream(as_json: bool) -> None:
    if as_json:
        raise InputError("--json and -o - both need standard output: give only one.")
    if sys.stdout.isatty():
        raise InputError("Audio cannot go to a terminal: pipe it to a player, or give -o FILE.")


def write_file(speech: "Speech", output: Path, as_json: bool) -> None:
    """Save the speech, then print its path, or with `as_json` all that is known about it."""
    for warning in speech.warnings:
        tell("warning", warning)
    speech.save(output)
    if not as_json:
        print_path(output)
        return
    result = {
        "path": str(output),
        "duration_s": speech.duration_s,
        "sample_rate": speech.sample_rate,
        "seed": speech.seed,
        "segments": [segment._asdict() for segment in speech.segments],
        "warnings": speech.warnings,
    }
    print(json.dumps(result))


def print_path(path: Path) -> None:
    """Print the name's own bytes, which standard output's encoding may have no letters for."""
    sys.stdout.buffer.write(os.fsencode(path) + os.linesep.encode())


def write_stream(chunks: Iterable["Chunk"], sample_rate: int) -> None:
    """Send WAV as it is made. A listener who leaves early is no error."""
    from vocable.audio.encode import pcm16, streaming_wav_header

    header = streaming_wav_header(sample_rate)  # held back, so that an early failure sends nothing
    for chunk in chunks:
        for warning in chunk.warnings:
            tell("warning", warning)
        try:
            sys.stdout.buffer.write(header + pcm16(chunk.samples))
            sys.stdout.buffer.flush()
        except OSError as error:
            drop_output()
            if error.errno in (errno.EPIPE, errno.EINVAL):  # the second is Windows' closed pipe
                return
            raise VocableError(f"Cannot write to standard output: {error.strerror}.") from error
        header = b""
