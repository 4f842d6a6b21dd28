"""How long a text takes to say, from ordinary speaking rates."""

import re
import unicodedata

_SPAN_TAG, _SOUND_TAG = re.compile(r"</?[a-z]{1,24}>"), re.compile(r"\[[a-z_-]{1,24}\]")
# Seconds for each match. Mandarin runs at about 4.5 syllables a second, Korean at 5.5, and
# Japanese at 7 morae.
_RATES = (
    (_SPAN_TAG, 0.0),
    (_SOUND_TAG, 0.5),
    (re.compile(r"[\u3400-\u9fff\U00020000-\U0003134f]"), 0.22),
    (re.compile(r"[\uac00-\ud7a3]"), 0.18),
    (re.compile(r"[\u3041-\u30fa\u30fc]"), 0.14),
    (re.compile(r"\d"), 0.35),
    (re.compile(r"(?<![^\W\d_])[A-Z]{2,5}(?![^\W\d_])"), 0.5),  # often spelt out
    (re.compile(r"[,.;:?!，。；：？！、…]+"), 0.2),
)
_WORD = re.compile(r"[^\W\d_]+")
_WORD_S, _LETTER_S = 0.1, 0.05  # with its pauses, English then has about 165 words a minute


def speaking_s(text: str) -> float:
    """The usual duration. Real speech lies between about half and twice this."""
    text, total = unicodedata.normalize("NFC", text), 0.0
    for pattern, seconds in _RATES:
        text, count = pattern.subn(" ", text)
        total += count * seconds
    return total + sum(_WORD_S + _LETTER_S * len(word) for word in _WORD.findall(text))


def without_tags(text: str) -> str:
    """The words alone, without the likes of `[laughter]` and `<strong>`."""
    return _SOUND_TAG.sub(" ", _SPAN_TAG.sub("", text))
