"""Bringing written text into the form that the model was trained to speak."""

import re

from vocable.text.numbers import spell_numbers

_HAN = re.compile(r"[\u4e00-\u9fff]")
_MARKER = re.compile(r"<\|[^\s<>|]*\|>")
_MARKER_END = re.compile(r"<\||\|>")
_INVISIBLE = re.compile(r"[\u00ad\u200b\ufeff]")  # soft hyphen, zero-width space, byte order mark
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")

_SPACE_BESIDE_NON_ASCII = re.compile(r"(?<![!-~]) | (?![!-~])")
_FULL_STOP = re.compile(r"(?<!\d)\.|\.(?!\d)")  # any dot but a decimal point
_CHINESE_SYMBOLS = str.maketrans({"²": "平方", "³": "立方"})
_CHINESE_BRACKETS = str.maketrans("", "", "（）【】`")


def is_chinese(text: str) -> bool:
    """Whether `text` has any Chinese character, as Japanese with kanji also has."""
    return _HAN.search(text) is not None


def clean(text: str) -> str:
    """Tidy white space and punctuation, drop `<|...|>` markers, and spell out numbers.

    In Chinese the model reads digits for itself. No final stop is added.
    """
    text = without_markers(text)
    # Deleted brackets can leave further markers.
    return without_markers(_clean_chinese(text) if is_chinese(text) else spell_numbers(text))


def without_markers(text: str) -> str:
    """Drop `<|...|>` markers and invisible characters, and tidy white space."""
    text = _MARKER.sub(" ", _INVISIBLE.sub("", text))
    return _tidy_blanks(_MARKER_END.sub(" ", text))  # a space for each end undoes any nesting


def _tidy_blanks(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()


def _clean_chinese(text: str) -> str:
    text = _SPACE_BESIDE_NON_ASCII.sub("", text).translate(_CHINESE_SYMBOLS)
    text = _FULL_STOP.sub("。", text).replace(" - ", "，")
    text = text.translate(_CHINESE_BRACKETS).replace("——", " ")
    trimmed = text.rstrip("，,、")
    return text if trimmed == text else trimmed + "。"
