"""Lining a transcript up with its text, and counting the differences."""

from collections.abc import Sequence
from typing import NamedTuple


class Stretch(NamedTuple):
    kind: str  # equal, substitute, delete or insert
    text: Sequence[str]
    heard: Sequence[str]


class Counts(NamedTuple):
    length: int = 0  # of the text
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        return self.errors / self.length

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))


def align(text: Sequence[str], heard: Sequence[str]) -> list[Stretch]:
    """Both are lists of words or of characters, without spaces. `text` must have one at least."""
    import jiwer

    (chunks,) = jiwer.process_words(" ".join(text), " ".join(heard)).alignments
    return [
        Stretch(
            c.type, text[c.ref_start_idx : c.ref_end_idx], heard[c.hyp_start_idx : c.hyp_end_idx]
        )
        for c in chunks
    ]


def count(stretches: Sequence[Stretch]) -> Counts:
    def size(kind: str) -> int:
        return sum(max(len(s.text), len(s.heard)) for s in stretches if s.kind == kind)

    length = sum(len(stretch.text) for stretch in stretches)
    return Counts(length, size("substitute"), size("delete"), size("insert"))
