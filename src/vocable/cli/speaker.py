"""The voice that the voice options ask for."""

from pathlib import Path
from typing import TYPE_CHECKING

from vocable.errors import InputError

if TYPE_CHECKING:
    from vocable import Voice


def choose_voice(
    name: str | None, reference: Path | None, transcript: str | None
) -> "Voice | None":
    if name is not None and reference is not None:
        raise InputError("Give either --voice or --reference, not both.")
    if transcript is not None and reference is None:
        raise InputError("--reference-text needs --reference, the clip in which it is said.")
    from vocable.engine.voice import named_voice, open_voice

    if reference is not None:
        return open_voice(reference, transcript)
    return None if name is None else named_voice(name)
