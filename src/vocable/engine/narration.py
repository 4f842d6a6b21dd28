"""Speaking a whole text of any length, a segment at a time."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from vocable.engine.archive import Archive
from vocable.engine.call import Call
from vocable.engine.editor import Editor
from vocable.engine.job import Piece, Segment
from vocable.engine.speech import Chunk


class Narration:
    """Its progress is counted in the usual durations of the segments that it has to make."""

    def __init__(
        self,
        segments: Sequence[Segment],
        seed: int,
        editor: Editor,
        start: Callable[[Sequence[Segment]], Call],
        archive: Archive | None,
    ) -> None:
        self._segments, self._editor, self._start, self._archive = segments, editor, start, archive
        self._kept = {s for s in segments if archive and s.checks and s in archive}
        self._missing = [segment for segment in segments if segment not in self._kept]
        self.seed, self.num_reused = seed, 0
        self.done_s, self.total_s = 0.0, sum(map(_usual_s, self._missing))

    def chunks(self) -> Generator[Chunk, None, None]:
        with closing(self._start(self._missing)) as call:
            for segment in self._segments:
                if segment in self._kept:
                    take = self._recall(segment)
                else:
                    take = self._receive(call)
                    self.done_s += _usual_s(segment)
                yield from self._editor.chunks(segment, take)
        if self._archive:
            self._archive.prune()

    def _recall(self, segment: Segment) -> Piece:
        if self._archive and (take := self._archive.load(segment)):
            self.num_reused += 1
            return take
        with closing(self._start([segment])) as call:
            return self._receive(call)

    def _receive(self, call: Call) -> Piece:
        segment, take = next(filter(None, iter(call.read, ())))
        if self._archive and segment.checks and len(take.samples):
            self._archive.save(segment, take)
        return take


def _usual_s(segment: Segment) -> float:
    return segment.checks.usual_s if segment.checks else 0.0
