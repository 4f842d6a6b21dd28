import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocable.text.pieces import Gatherer


def gather(pieces):
    gatherer = Gatherer()
    return [text for piece in pieces for text in gatherer.add(piece)], gatherer.rest()


@pytest.mark.parametrize(
    ("text", "stretches", "rest"),
    [
        ("It rained all day. Then", ["It rained all day."], " Then"),
        ("The value of pi is 3.14 or so", [], "The value of pi is 3.14 or so"),
        ("Hi. It rained all day. ", ["Hi. It rained all day."], ""),
        ('He said, "Go away!" She', ['He said, "Go away!"'], " She"),
        ("A heading alone\n\nThen", ["A heading alone\n\n"], "Then"),
        ("他说：“今天的天气真是很好。”然后", ["他说：“今天的天气真是很好。”"], "然后"),
        ("<|endofprompt|> ... --- ", [], ""),
    ],
)
def test_a_stretch_ends_where_a_sentence_does(text, stretches, rest):
    assert gather(text) == (stretches, rest)


@pytest.mark.parametrize(
    ("unit", "ending"), [("one two three, ", ","), ("word ", "word "), ("字", "字")]
)
def test_text_without_sentences_is_cut_at_the_best_place_there_is(unit, ending):
    stretches, rest = gather((unit * 1000)[:1000])
    assert len(stretches) == 3
    assert all(text.endswith(ending) and len(text) <= 301 for text in stretches)
    assert len(rest) <= 300


@given(st.lists(st.text('ab1 .,!"\n好。', max_size=200), max_size=20))
def test_no_word_is_lost_repeated_or_moved(pieces):
    stretches, rest = gather(pieces)
    said, written = "".join([*stretches, rest]), "".join(pieces)
    assert list(filter(str.isalnum, said)) == list(filter(str.isalnum, written))
    assert all(any(map(str.isalnum, text)) for text in stretches)
