"""The rules that read Chinese, in order of priority."""

from vocable.text.acronyms import ACRONYMS
from vocable.text.chinese import codes, dates, quantities, signs
from vocable.text.symbols import FACES

RULES = (
    FACES,
    codes.ADDRESSES,
    dates.DATES,
    codes.CODES,
    quantities.MONEY,
    signs.NEGATIVES,
    quantities.SHARES,
    signs.OPERATORS,
    dates.TIMES,
    quantities.QUANTITIES,
    ACRONYMS,
    signs.SIGNS,
)
