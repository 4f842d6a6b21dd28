"""Dates and times of day."""

import re

from vocable.text.chinese.numbers import count, number, one_by_one
from vocable.text.rules import Match, after, before, rule, when

_SPAN_BEFORE = re.compile("(?:[了有近约达续过]|距今|历经|历时)$")
_SPAN_AFTER = re.compile("年(?:的?历史|之久|[以之]?前)")
_SCORE = re.compile(
    "比分|比例|比率|[以按]$|^ ?(?:的比|获胜|战胜|击败|取胜|险胜|大胜|[胜负]|战平|领先|落后|不敌)"
)


def _date(match: Match) -> str | None:
    year, month, day = match.group("year", "month", "day")
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return None
    return f"{one_by_one(year)}年{number(month)}月{number(day)}日"


def _year(match: Match) -> str | None:
    """A round number of years may be a length of time."""
    is_span = _SPAN_BEFORE.search(before(match)) or _SPAN_AFTER.match(after(match))
    return None if is_span and match[0].endswith("00") else one_by_one(match[0])


def _time(match: Match) -> str | None:
    hour, minute, second = match.groups()
    if not second and any(map(_SCORE.search, (before(match, 4), after(match, 4)))):
        return None
    words = count(str(int(hour))) + "点"
    second = None if second == "00" else second
    if minute != "00" or second:
        words += f"{_two_digits(minute)}分"
    return words + (f"{_two_digits(second)}秒" if second else "")


def _two_digits(digits: str) -> str:
    return "零" * ("00" < digits < "10") + number(digits)


DATES = when(
    r"\d",
    rule(
        r"(?<![\d.])(?P<year>[12]\d{3})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)(?!\.?\d)[日号T]?",
        _date,
    ),
    rule(
        r"(?<![\d.])((?:19|20)\d\d)[-/](0[1-9])(?![\d/-]| ?[年赛学])",
        lambda m: f"{one_by_one(m[1])}年{number(m[2])}月",
    ),
    rule(
        r"(?<![\d.])([12]\d{3}) ?[-–—~/至到] ?([12]\d{3}|\d\d)(?= ?(?:年|赛季|学年|财年|[)）]))",
        lambda m: f"{one_by_one(m[1])}到{one_by_one(m[2])}",
    ),
    rule(r"(?<![\d.,])(?:1\d|2[01])\d\d(?= ?(?:年|届|级|赛季|学年|财年|版|款|[QH][1-4]))", _year),
    rule(
        r"(?<![\d.,])(?:19|20)\d[1-9](?=[春夏秋冬]|[\u4e00-\u9fff]{0,4}(?:大会|奥运|世界杯))", _year
    ),
    rule(r"(?<![\d.])\d\d?(?= ?(?:月|日|号|號))", lambda m: number(m[0])),
)
TIMES = when(
    r"\d[:：]",
    rule(r"(?<![\d.:])(2[0-4]|[01]?\d)[:：]([0-5]\d)(?:[:：]([0-5]\d))?(?!:?\d)分?", _time),
    rule(r"(?<=\d)[:：](?=\d)", "比"),
)
