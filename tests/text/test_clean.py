import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocable.text.clean import clean
from vocable.text.numbers import cardinal


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No stop is added", "No stop is added"),
        ("\ufeff Hard\r\nwrap\u00adped\t\0 text\ud800", "Hard wrapped text"),
        ("1,000 or 12,005,000", "one thousand or twelve million, five thousand"),
        ("1,23 or 1,2345", "one,twenty-three or one,two thousand, three hundred and forty-five"),
        ("Pi is 3.14.", "Pi is three point one four."),
        ("Version 1.0.2", "Version one point zero point two"),
        ("An mp3 in 4K", "An mp three in four K"),
        ("２０ or ٣, x²", "twenty or three, x²"),
        ("Say<|endofprompt|>this <|s_12|> 2", "Say this two"),
        ("left <| middle |> right", "left middle right"),
        ("你好\n世界 hello\nworld", "你好世界hello world"),
        ("版本2.0.好，", "版本2.0。好。"),
        ("用四川话说<|endofprompt|>有 2 个", "用四川话说有2个"),
    ],
)
def test_clean(text, expected):
    assert clean(text) == expected


@given(st.lists(st.sampled_from(["<", "|", ">", "<|", "|>", "a", " ", "好", "（", "\u200b"])))
def test_no_marker_survives_or_forms(parts):
    cleaned = clean("".join(parts))
    assert "<|" not in cleaned
    assert "|>" not in cleaned


def test_a_number_too_long_for_a_quantity_is_read_digit_by_digit():
    assert cardinal("1" + "0" * 14) == "one hundred trillion"
    assert cardinal("90" * 5000) == " ".join(["nine zero"] * 5000)


def test_different_numbers_read_differently():
    assert len({cardinal(str(number)) for number in range(12_000)}) == 12_000
