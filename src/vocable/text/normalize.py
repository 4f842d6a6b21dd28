"""From a clause as it is written to the words that are said."""

from vocable.text import chinese, english, symbols
from vocable.text.reading import Reading
from vocable.text.rules import Span, rewrite
from vocable.text.tags import TAG

_RULES = {"en": english.rules, "zh": chinese.rules}


def normalize(clause: str, language: str, reading: Reading, day_first: bool = False) -> list[Span]:
    """Tags come first, then the lexicon, then the language's rules."""
    tags = [(*tag.span(), tag[0]) for tag in TAG.finditer(clause)]
    entries = [
        (start, end, said)
        for start, end, said in reading.entries.find(clause)
        if not any(start < tag_end and tag_start < end for tag_start, tag_end, _ in tags)
    ]
    rules = _RULES[language](day_first) if language in _RULES else [symbols.PICTURES]
    return rewrite(clause, sorted(tags + entries), rules if reading.normalize else [])
