"""Arithmetic, ranges, symbols and punctuation."""

from vocable.text.abbreviations import table
from vocable.text.characters import HAN
from vocable.text.chinese.numbers import number
from vocable.text.chinese.quantities import UNIT
from vocable.text.rules import one_of, rule, when
from vocable.text.symbols import leftovers

_NAMES = table(
    """= 等于, == 等于, != 不等于, ≠ 不等于, <= 小于等于, ≤ 小于等于, >= 大于等于, ≥ 大于等于,
    ≈ 约等于, + 加, × 乘, ÷ 除以, ± 正负, √ 根号, ∞ 无穷大, π 派, & 和, @ 艾特, ² 平方, ³ 立方,
    → 到, -> 到"""
)
_WIDE = dict(zip(",.?!;:", "，。？！；：", strict=True))
_MINUS = "[-−](?=[\\d.]+"
_AFTER_AMOUNT = f"(?:{UNIT}|[年月日号点时分秒元万亿岁天个人])"

NEGATIVES = when(
    r"[-−]\d",
    rule(rf"(?:[\d\0] ?{_AFTER_AMOUNT}|\d)(?P<it> ?[-–—~] ?)(?={_MINUS} ?[°度]))", "到"),
    rule(rf"[\d\0]{_AFTER_AMOUNT}(?P<it> ?- ?)(?=\d)", "到"),
    rule(rf"(?<![\w%)）]){_MINUS} ?(?:°C|度|摄氏度))", "零下"),
    rule(rf"(?<![\w%)）]){_MINUS}\0[-−]?[\d.\0]+ ?(?:°C|度|摄氏度))", "零下"),
    rule(r"(?<![\w%)）\0])[-−](?=\d)", "负"),
)
OPERATORS = when(
    r"[-–—−~*x×/^]",
    rule(r"(?<=[\d)]) ?[-−] ?(?=[\d.]+(?: ?[-+*×/] ?[\d.]+)* ?(?:=|等于))", "减"),
    rule(r"(?<=[\d)]) ?/ ?(?=[\d.]+ ?(?:=|等于))", "除以"),
    rule(r"(?<=[\w)]) ?\* ?(?=[\w(])|(?<=\d) ?x ?(?=\d)", "乘"),
    rule(r"(?<=\w)\^(\d+)", lambda m: f"的{number(m[1])}次方"),
    rule(r"(?:比分[是为]?|以)\d+(?P<it>-)\d+(?!\d|[个天人元%])", "比"),
    rule(r"\d(?P<it>-)\d+(?:获胜|战胜|击败|取胜|险胜|大胜|战平|领先|落后|不敌)", "比"),
    rule(rf"[\d\0]{_AFTER_AMOUNT}?(?P<it> ?[-–—~] ?)(?=[\d\0])", "到"),
    rule(r"(?<=[周期][一二三四五六日])[-–—~](?=周|星期)", "到"),
    rule(r"~(?=[\d\0])", "约"),
    rule(rf"(?:[\d\0]|[元次人])(?P<it>/)(?=[{HAN}]|{UNIT}\b)", "每"),
)
SIGNS = when(
    rf"[^{HAN}，。]",
    rule(r"(?<=\b[A-G])#", " sharp"),
    rule(r"(?<=[A-Za-z])\+\+", "加加"),
    rule(r"[-=+<>]{4,}", " "),
    rule(r"^ ?\0\0?(?P<it>[.)])", "，"),
    rule(one_of(_NAMES), lambda m: _NAMES[m[0]]),
    rule(r"<(?= ?\0)|(?<= )<(?= )", "小于"),
    rule(r">(?= ?\0)|(?<= )>(?= )", "大于"),
    rule(r"(?:\.{2,}|…+)(?=[\"”’」]* ?$)", "。"),
    rule(r"\.{2,}|…+|—+|--+| [-–] |[（）()【】]", "，"),
    rule(r"(?<![A-Za-z])-|-(?![A-Za-z])|[–·《》〈〉]", " "),
    rule(r"[,?!;:]|\.(?![A-Za-z])|(?<![A-Za-z])\.", lambda m: _WIDE[m[0]]),
    leftovers(number, "，"),
)
