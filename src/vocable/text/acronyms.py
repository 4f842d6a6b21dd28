"""Telling capitals that are spelt out from those that are a word."""

import re

from vocable.text.abbreviations import words
from vocable.text.characters import LATIN
from vocable.text.rules import Match, after, before, rule, when

_WORDS = words(
    """AH AM AN AS AT BE BY DO GO HA HE HI IF IN IS ME MY NO OF OH ON OR SO TO UP WE ACE ACT ADD AGE
    AGO AID AIM AIR ALL AND ANY ARE ARM ART ASK ATE BEE BUY BYE CRY DIE DRY DUE EAR EAT EGG END EYE
    FEE FLY FRY GUY ICE ILL INK ITS LIE ODD OFF OIL OLD ONE OUR OUT OWN PIE PRO SEA SEE SHE SHY SKY
    SPY TEA THE THY TIE TOO TRY TWO USE WHY YOU HMM SHH JPEG JSON"""
)
_WORDS_IF_SHOUTED = words("IT US WHO")
_SPELT = words(
    """CEO DOD FAQ SOS SUV VIP NIH HIV LED CIS GOP LOL POS SAT SEC NEC PID DIY CET MIT ASAP UCLA
    USDA NCAA IEEE UEFI UUID FDIC YMCA ADHD ACLU NAACP OECD IMDB NYSE AEST CEST ESPN ISBN IAEA"""
)
_ONSET = "[BCDFGHJKLMNPQRSTVWXYZ]|[BCFGPS]L|[BCDFGKPTW]R|[CGKPRSTW]H|S[CKMNPQTW]|[DT]W|[GK]N|PS|MC"
_SAYABLE = re.compile(f"(?:{_ONSET}|S[CHPT]R|SPL|[CPT]HR|SCH)?[AEIOUY].*")
_ONE_SYLLABLE = re.compile("[^AEIOU][AEIOU][BDFGLMNPRSTWXY]")
_SHOUTED_BEFORE, _SHOUTED_AFTER = (
    re.compile(r"\b[A-Z]{2,},? $"),
    re.compile(r"(?:'S)?,? [A-Z]{2,}\b"),
)


def _read(match: Match) -> str | None:
    letters = match[1]
    if letters in _WORDS_IF_SHOUTED:
        is_word = bool(_SHOUTED_BEFORE.search(before(match)) or _SHOUTED_AFTER.match(after(match)))
    elif letters in _SPELT:
        is_word = False
    else:
        shape = _SAYABLE if len(letters) > 3 else _ONE_SYLLABLE
        is_word = letters in _WORDS or shape.fullmatch(letters) is not None
    return None if is_word else " ".join(letters) + match[2]


ACRONYMS = when(
    r"[A-Z](?:[A-Z.&]|hD)",
    rule(r"\bOK\b", "okay"),
    rule(r"\b(?:PhD|[BM]Sc)\b", lambda m: " ".join(m[0].upper())),
    rule(r"\b[A-Z]{1,2}&[A-Z]\b", lambda m: " ".join(m[0]).replace("&", "and")),
    rule(r"\b[A-Z](?:\.[A-Z])+\b\.?", lambda m: " ".join(m[0].replace(".", ""))),
    rule(rf"(?:(?<![{LATIN}])(?<![A-Z]['’])|(?<=[a-z]))([A-Z]{{2,6}})(s?)(?![{LATIN}])", _read),
    rule(r"\bIPv(?![a-z])", "I P V"),
)
