"""From the text that a user wrote to the passages that are spoken."""

from dataclasses import replace

from vocable.errors import InputError
from vocable.text.clean import without_markers
from vocable.text.language import UNKNOWN, language_by_words, possible_languages
from vocable.text.normalize.rules import Rewrite
from vocable.text.options import Passage, TextOptions
from vocable.text.places import places_of
from vocable.text.prefix import PastedPrefix, after_prefix, marker_warnings
from vocable.text.split.clauses import Gap
from vocable.text.split.parts import parts_of
from vocable.text.split.plain import is_plain
from vocable.text.split.punctuation import tidy
from vocable.text.split.reader import ClauseReader, kanji_warnings
from vocable.text.split.writer import PassageWriter
from vocable.text.words import plain_words, words_of

_SAMPLE = 2000  # characters that are enough to tell a language


def language_of(text: str, options: TextOptions | None = None) -> str:
    """The language that most of `text` is in, by its script: "en" if it has no letters.

    For a multilingual model its words count too, and so does a named language that it could be in.
    """
    if not (options and options.conventions.is_multilingual):
        return (*possible_languages(text[:_SAMPLE]), "en")[0]
    text = options.pronunciations.stand_ins(text[:_SAMPLE])
    found, named = possible_languages(text) or ("en",), options.language
    shown = language_by_words(text) if found[0] == "en" else found[0]
    if named not in (None, "en", "zh") and (named in found or shown in (None, UNKNOWN)):
        return str(named)
    return shown or "en"


def spoken(text: str, options: TextOptions) -> str:
    """A short text as it is said, uncut and with no stop added. It may be empty."""
    return _spoken(text, options)[0]


def as_transcript(text: str, options: TextOptions, *, raw: bool) -> tuple[str, list[str]]:
    """A transcript as the model is given it, and any warnings. The language is the request's."""
    conventions, unnamed = options.conventions, replace(options, language=None)
    text, warnings = after_prefix(text, conventions.prefix, "transcript")
    # These two have scripts of their own, so the request's naming them is no evidence.
    shown = language_of(text, unnamed if options.language in ("ja", "ko") else options)
    if not (conventions.is_multilingual and shown == options.language):
        options = unnamed
    if raw:
        said = without_markers(text)
        more = marker_warnings(text, conventions.prefix) + _raw_warnings(said, options)
    else:
        said, more = _spoken(text, options)
    return said, warnings + more


def _spoken(text: str, options: TextOptions) -> tuple[str, list[str]]:
    if is_plain(text, options):
        return text, []
    clauses = ClauseReader(options).add(text, last=True)
    said = without_markers(
        "".join(
            " " * (clause.gap >= Gap.SENTENCE) + "".join(span.said for span in clause.spans)
            for clause in clauses
        )
    )
    said = tidy(said, clauses[0].language) if clauses and options.normalize else said
    return said, [warning for clause in clauses for warning in clause.warnings]


def passages(text: str, options: TextOptions) -> list[Passage]:
    """Normalise `text` and cut it into one or more passages."""
    if is_plain(text, options):
        return [Passage(text, text, "en", 0.0, (), plain_words(text) if options.words else ())]
    reader, writer = ClauseReader(options), PassageWriter(options)
    clauses = reader.add(text, last=True)
    parts = [part for clause in clauses for part in parts_of(clause, options)]
    return writer.write(parts) + writer.finish(reader.pause_s, is_empty=not text.strip())


def verbatim(text: str, options: TextOptions | None = None) -> Passage:
    """All of `text`, untouched but for the model's internal markers and a pasted prefix."""
    options = options or TextOptions()
    prefix = PastedPrefix(options.conventions.prefix)
    places = places_of(text) if options.words else []
    if not (kept := without_markers(prefix.add(text, places, last=True), places)):
        raise InputError("The text is empty.")
    warnings = (*prefix.warnings, *_raw_warnings(kept, options))
    written = options.pronunciations.respelt(kept)
    words = words_of([Rewrite(kept, kept)], places, options) if options.words else ()
    return Passage(kept, written, language_of(kept, options), 0.0, warnings, tuple(words))


def _raw_warnings(text: str, options: TextOptions) -> list[str]:
    kanji = kanji_warnings(text, language_of(text, options), options)
    return options.pronunciations.settle(text)[1] + kanji
