import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.paths import MINI
from vocable.errors import InputError
from vocable.text.clean import clean, is_chinese
from vocable.text.segments import segments
from vocable.text.split import MAX_SIZE
from vocable.text.tokenizer import Tokenizer

TOKENIZER = Tokenizer(MINI / "CosyVoice-BlankEN", ["[breath]", "<strong>"])
FRAGMENTS = st.sampled_from(["word", "好", "7", "[breath]", " ", "\n", *'.,?"”。，、😀'])
TEXTS = st.lists(st.tuples(FRAGMENTS | st.text(max_size=5), st.sampled_from([1, 1, 2, 40, 150])))


def count_tokens(text):
    return len(TOKENIZER.encode(text))


def count_words(text):
    return len(text.split())


def sentence(num_words, mark="."):
    return " go" * num_words + mark


def letters(text):
    return "".join(filter(str.isalnum, text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello", "Hello."),
        ("你好", "你好。"),
        ("Wait... what?!", "Wait. what?"),
        ('He said "stop!?"', 'He said "stop!"'),
        ('?"odd', '"odd.'),
        ("42", "forty-two."),
        ("[laughter]", "[laughter]."),
    ],
)
def test_short_texts_are_one_closed_piece(text, expected):
    assert segments(text, count_tokens) == [expected]


@pytest.mark.parametrize(
    ("clauses", "expected"),
    [
        ([61, 19, 20], [80, 20]),
        ([61, 20], [61, 20]),
        ([60, 40], [100]),
        ([80, 19], [99]),
        ([60, 61], [60, 61]),
        ([110, 19], [110, 19]),
        ([120], [120]),
        ([200], [80, 80, 40]),
    ],
)
def test_clauses_are_gathered_by_size(clauses, expected):
    pieces = segments("".join(map(sentence, clauses)), count_words)
    assert list(map(count_words, pieces)) == expected


def test_a_long_clause_is_cut_at_commas_first():
    pieces = segments(sentence(70, ",") + sentence(65), count_words)
    assert pieces == [sentence(70).strip(), sentence(65)]


def test_a_decimal_is_not_cut():
    assert segments("好" * 70 + "3.14" + "好" * 30, len) == ["好" * 70 + "3.14" + "好" * 30 + "。"]


@pytest.mark.parametrize("filler", ["x", "好"])
def test_tags_are_not_cut(filler):
    pieces = segments(f"{filler}[breath]<strong>" * 200, len)
    assert len(pieces) > 1
    assert all(re.fullmatch(rf"({filler}|\[breath\]|<strong>)+[.。]", piece) for piece in pieces)


@given(TEXTS)
def test_pieces_are_bounded_and_lose_nothing(runs):
    text = "a" + "".join(fragment * count for fragment, count in runs)
    pieces = segments(text, count_tokens)
    measure = len if is_chinese(clean(text)) else count_tokens
    assert all(letters(piece) and measure(piece) <= MAX_SIZE + 5 for piece in pieces)
    assert letters("".join(pieces)) == letters(clean(text))


@pytest.mark.parametrize("unit", ["word ", "A sentence. ", "x", "9", "1,000", "<|a", "a,"])
def test_each_character_is_measured_only_a_few_times(unit):
    measured = []

    def measure(text):
        measured.append(len(text))
        return len(text)

    pieces = segments(unit * 20_000, measure)
    assert sum(measured) <= 4 * sum(map(len, pieces)) + 4 * len(pieces)


@pytest.mark.parametrize("text", ["", " \n\t", "...", "？！。", "$ 😀 —", "\ud800", "<|im_end|>"])
def test_nothing_to_speak_is_refused(text):
    with pytest.raises(InputError, match=r"is empty|nothing to speak"):
        segments(text, count_tokens)
