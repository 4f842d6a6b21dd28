"""Keeping what was computed from a voice, within a limit."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from vocable.voices.voice import Voice, key_of

Value = TypeVar("Value")


@dataclass
class _Entry(Generic[Value]):
    """A cached value, and what decides its eviction."""

    value: Value
    named: bool
    used_at: float


class VoiceCache(Generic[Value]):
    """An LRU cache by voice, in which a named voice never makes way for an unnamed one.

    Among equals, an entry used within `hold_s` stays too. Otherwise more voices than fit, taking
    turns, would each push out the next one needed.
    """

    def __init__(self, capacity: int, hold_s: float = 0.0) -> None:
        self._capacity, self._hold_s = capacity, hold_s
        self._entries: OrderedDict[str, _Entry[Value]] = OrderedDict()

    def peek(self, voice: Voice) -> Value | None:
        """As `get`, but it does not count as a use."""
        return entry.value if (entry := self._entries.get(key_of(voice))) else None

    def get(self, voice: Voice) -> Value | None:
        if (entry := self._entries.get(key_of(voice))) is None:
            return None
        self._entries.move_to_end(key_of(voice))
        entry.named |= voice.name is not None
        entry.used_at = time.monotonic()
        return entry.value

    def values(self) -> list[Value]:
        """The least recently used first."""
        return [entry.value for entry in self._entries.values()]

    def evictable(self, voice: Voice) -> Iterator[Value]:
        """Those that make way for this voice, in the order in which they should."""
        return (entry.value for _, entry in self._victims(voice))

    def put(self, voice: Voice, value: Value) -> None:
        self.discard(voice)
        if len(self._entries) >= self._capacity:
            if not (victim := next(self._victims(voice), None)):
                return
            del self._entries[victim[0]]
        self._entries[key_of(voice)] = _Entry(value, voice.name is not None, time.monotonic())

    def discard(self, voice: Voice) -> None:
        self._entries.pop(key_of(voice), None)

    def clear(self) -> None:
        self._entries.clear()

    def _victims(self, voice: Voice) -> Iterator[tuple[str, _Entry[Value]]]:
        named, held_since = voice.name is not None, time.monotonic() - self._hold_s
        for kind in (False, True) if named else (False,):
            for key, entry in list(self._entries.items()):
                if entry.named == kind and (named > kind or entry.used_at <= held_since):
                    yield key, entry
