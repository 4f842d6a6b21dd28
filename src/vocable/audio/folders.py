"""Finding the audio files in a folder."""

import os
from collections.abc import Iterator

_ENDINGS = (
    *(".wav", ".flac", ".mp3", ".m4a", ".mp4", ".aac", ".ogg", ".oga", ".opus", ".webm"),
    *(".aif", ".aiff", ".wma", ".amr", ".caf", ".au", ".sph", ".mka"),
)


def is_audio(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


def walk(folder: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[str]:
    """The relative paths of all but hidden files, in one order on every machine."""
    if (real := os.path.realpath(folder)) in above:  # a link in a loop
        return
    with os.scandir(folder) as entries:
        found = sorted((entry.name, entry.is_dir()) for entry in entries if entry.name[0] != ".")
    for name, is_folder in found:
        if is_folder:
            yield from walk(os.path.join(folder, name), f"{prefix}{name}/", (*above, real))
        else:
            yield prefix + name
