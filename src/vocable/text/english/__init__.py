"""The rules that read English, in order of priority."""

from vocable.text.acronyms import ACRONYMS
from vocable.text.english import codes, dates, money, quantities, signs, units, words
from vocable.text.symbols import FACES

RULES = (
    FACES,
    codes.ADDRESSES,
    dates.DATES,
    codes.CODES,
    money.MONEY,
    signs.OPERATORS,
    dates.TIMES,
    words.PLACES,
    units.UNITS,
    words.ABBREVIATIONS,
    dates.YEARS,
    quantities.QUANTITIES,
    words.ROMAN,
    ACRONYMS,
    signs.SIGNS,
)
