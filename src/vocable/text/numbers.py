"""Reading numbers aloud in British English."""

import re

_SMALL = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten",
    "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen",
    "nineteen",
)  # fmt: skip
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = ("", " thousand", " million", " billion", " trillion")
_NUMBER = re.compile(r"(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?P<decimals>(?:\.\d+)*)")


def spell_numbers(text: str) -> str:
    """Replace each number in `text` by words, with its thousands separators and decimals."""
    return _NUMBER.sub(_spell_match, text)


def cardinal(digits: str) -> str:
    """A run of digits as a quantity, or digit by digit if it is too long to be one."""
    if len(digits) > 3 * len(_SCALES):
        return _one_by_one(digits)
    number = int(digits)
    words = ""
    for power, scale in reversed(list(enumerate(_SCALES))):
        if group := number // 1000**power % 1000:
            if words:
                words += " and " if power == 0 and group < 100 else ", "
            words += _below_thousand(group) + scale
    return words or _SMALL[0]


def _spell_match(match: re.Match[str]) -> str:
    decimals = map(_one_by_one, match["decimals"].split(".")[1:])
    words = " point ".join([cardinal(match["whole"].replace(",", "")), *decimals])
    # Without a space "mp3" would become one unknown word.
    before = " " if match.string[max(match.start() - 1, 0) : match.start()].isalpha() else ""
    after = " " if match.string[match.end() : match.end() + 1].isalpha() else ""
    return before + words + after


def _one_by_one(digits: str) -> str:
    return " ".join(_SMALL[int(digit)] for digit in digits)


def _below_thousand(number: int) -> str:
    if number < 20:
        return _SMALL[number]
    if number < 100:
        tens, units = divmod(number, 10)
        return _TENS[tens - 2] + (f"-{_SMALL[units]}" if units else "")
    hundreds, rest = divmod(number, 100)
    return f"{_SMALL[hundreds]} hundred" + (f" and {_below_thousand(rest)}" if rest else "")
