"""Dates, times of day and years."""

import re

from vocable.text.abbreviations import MONTHS
from vocable.text.numbers import in_pairs, number, ordinal, plural, two_digits
from vocable.text.rules import Match, after, before, one_of, rule, when

_NAMES = list(dict.fromkeys(MONTHS.values()))
_MONTH = rf"(?P<month>{one_of(_NAMES)}\b|{one_of(MONTHS.keys() - {'May'})}\b\.?)"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b"
_DAYS = rf"(?P<day>{_DAY})(?: ?[-–] ?(?P<last>{_DAY}))?"
_YEAR = r"(?:(?:,? |(?<=[a-z])-)(?P<year>[12]\d{3})\b)?"
_HALF = r" ?(?P<half>[AaPp])(?:\.[Mm]\b\.?|[Mm]\b)"

_YEAR_CUE = re.compile(
    rf"(?:\b(?:in|since|of|by|from|until|till|before|after|during|year|circa|early|late|mid|spring"
    rf"|summer|autumn|fall|winter|between|and|to|AD|{'|'.join(_NAMES)})[ ,-]+|[(\0] ?)$",
    re.IGNORECASE,
)
_COUNTED = re.compile(
    r" (?:(?!(?:was|is|has|as|his|this|its|does|\w+ss|\w+us)\b)[a-z]+s|people|men|women|children"
    r"|feet|more|million|billion)\b"
)
_ERA = re.compile(r" ?(?:BCE?|AD|CE|B\.C|A\.D)\b|\0")


def _day(written: str) -> str:
    return ordinal(written.rstrip("stndrh"))


def _year(digits: str) -> str:
    return two_digits(digits) if len(digits) == 2 else in_pairs(digits)


def _in_figures(match: Match) -> str | None:
    month, day = int(match["month"]), int(match["day"])
    if month > 12 or (match["sign"] == "." and match.start("month") < match.start("year")):
        month, day = day, month
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    date = f"{_NAMES[month - 1]} {ordinal(str(day))}, {_year(match['year'])}"
    return date + " at " * match[0].endswith("T")


def _named(match: Match) -> str:
    month = match["month"].rstrip(".")
    month = MONTHS.get(month, month)
    days = [_day(day) for day in match.group("day", "last") if day]
    if match.start("month") < match.start("day"):
        date = f"{month} {' to '.join(days)}"
    else:
        article = "" if before(match).lower().endswith("the ") else "the "
        date = f"{article}{' to the '.join(days)} of {month}"
    return date + (f", {_year(match['year'])}" if match["year"] else "")


def _time(match: Match) -> str:
    parts = match.groupdict()
    hour, minute, second, half = map(parts.get, ("hour", "minute", "second", "half"))
    words = number(hour or "")
    if minute and minute != "00":
        words += f" {two_digits(minute)}"
    elif not half:
        words += " o'clock" if 1 <= int(hour or 0) <= 12 else " hundred"
        words = "midnight" if hour in ("0", "00", "24") else words
    if second and second != "00":
        words += f" and {number(second)} second{'s' * (second != '01')}"
    return f"{words} {half.upper()} M" if half else words


def _lone_year(match: Match) -> str | None:
    """Four digits are a quantity if they count something, or if nothing suggests a year."""
    is_likely = match[0] >= "1700" or _YEAR_CUE.search(before(match)) or _ERA.match(after(match))
    is_recent = "1900" < match[0] < "2040" and match[0] != "2000"
    is_dated = is_recent or re.search(r"(?i)\b(?:in|since) $", before(match))
    is_year = is_dated or (is_likely and not _COUNTED.match(after(match)))
    return in_pairs(match[0]) if is_year else None


DATES = when(
    r"\d",
    rule(
        r"(?<![\w./-])(?P<year>[12]\d{3})(?P<sign>[-/.])(?P<month>\d\d?)(?P=sign)(?P<day>\d\d?)"
        r"(?:T(?=\d)|\b(?![-/.]\d))",
        _in_figures,
    ),
    rule(
        r"(?<![\w./-])(?P<month>\d\d?)(?P<sign>[-/.])(?P<day>\d\d?)(?P=sign)"
        r"(?P<year>[12]\d{3}|(?<=/)\d\d)\b(?![/.]\d)",
        _in_figures,
    ),
    rule(rf"(?<![\w.,:$]){_DAYS}(?: of |[ -]){_MONTH}(?! {_DAY}(?!:)){_YEAR}", _named),
    rule(rf"\b{_MONTH} {_DAYS}(?![.,:]\d|%){_YEAR}", _named),
    rule(
        r"\b(?i:on|due|until|since) (?P<it>(1[0-2]|0?[1-9])/(3[01]|[12]\d|0?[1-9]))\b(?!/| of\b)",
        lambda m: f"{_NAMES[int(m[2]) - 1]} {ordinal(m[3])}",
    ),
)
TIMES = when(
    r"\d",
    rule(
        r"(?<![\d.:$])(?P<hour>1[0-2]|0?\d)(?:[:.：](?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?)?"
        + _HALF,
        _time,
    ),
    rule(
        r"(?<![\d.:])(?P<hour>2[0-4]|[01]?\d)[:：](?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?"
        r"(?!:?\d)(?: o['’]clock)?",
        _time,
    ),
    rule(r"(?<=\0)Z\b", "U T C"),
    rule(r"(?<=\d):(?=\d)", " to "),
)
YEARS = when(
    r"\d\d",
    rule(r"(?:\b(\d{3}0)|['’]?\b([1-9]0))['’]?s\b", lambda m: plural(_year(m[1] or m[2]))),
    rule(r"(?<![\w.,#])(?:1\d|20)\d\d\b(?![.,]\d)", _lone_year),
    rule(r"(?<![^ ])['’](\d\d)\b(?!['’])", lambda m: two_digits(m[1])),
)
