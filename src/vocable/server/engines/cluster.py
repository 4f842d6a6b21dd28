"""Sharing jobs among engine processes."""

import threading
from collections.abc import Sequence

from vocable.audio.clip import Clip
from vocable.engine.job import Job
from vocable.engine.request import Request
from vocable.engine.script import Script
from vocable.engine.speaker import Speaker
from vocable.errors import InputError
from vocable.server.engines.link import Link


class Cluster(Speaker):
    """A job goes to the engine with the fewest, except that a stream stays where it began."""

    def __init__(self, links: Sequence[Link]) -> None:
        """The links must have loaded."""
        super().__init__(links[0].loaded.result())
        self._links, self._lock = links, threading.RLock()

    def _submit(self, job: Job) -> None:
        def burden(link: Link) -> tuple[bool, bool, int, bool]:
            elsewhere = job.playback is None or job.playback not in link.streams
            return elsewhere, bool(link.failure), len(link.jobs), not link.knows(job.segment.voice)

        with self._lock:
            min(self._links, key=burden).submit(job)

    def _load_proofreader(self) -> None:
        raise InputError("The server does not verify takes with Whisper.")

    def _script(self, request: Request) -> Script:
        script = super()._script(request)
        voice = script._voice
        if isinstance(voice._source, Clip) and not all(link.knows(voice) for link in self._links):
            _ = voice._waves  # resampled here, off the engine's process, and sent with the voice
        return script
