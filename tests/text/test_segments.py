import random
import re
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocable.errors import InputError
from vocable.text import segments
from vocable.text.clean import without_markers
from vocable.text.duration import speaking_s
from vocable.text.options import TextOptions
from vocable.text.segments import passages, spoken
from vocable.text.split import clauses

WORDS = re.findall(r"\w+", "the old ship left a harbour before sunrise and we followed her north")
FRAGMENTS = st.sampled_from(["word", "好", "の", "ก", "[breath]", " ", "\n", *'.,?"”。，、😀'])
SIGNS = st.sampled_from([*"<|>[]()*_`#-.,:/$%&=^107aAI 好\n", "<|", "|>", "&lt;", "<strong>"])


def read(text, **settings):
    return passages(text, TextOptions(**settings))


def letters(text):
    return "".join(filter(str.isalnum, text))


def sentences(count, stop="."):
    rng = random.Random(0)

    def clause():
        return " ".join(rng.choices(WORDS, k=rng.randint(3, 12)))

    comma = ", " if stop else " "
    return [comma.join(clause() for _ in range(rng.randint(1, 3))) + stop for _ in range(count)]


def assert_speakable(found):
    for text in (part.text for part in found if part.text):
        assert len(text) <= 300
        assert speaking_s(text) <= 20.5
        assert re.search(r'[.?!。？！।؟]["”’」』]*$', text)
        assert not re.search(r"<\||\|>|[\x00-\x1f]", text)


@pytest.mark.parametrize("count", range(45))
def test_the_benchmarks_texts_are_unchanged(count):
    text = "A" + " a" * count + "."
    assert read(text) == [(text, text, "en", 0, (), (), None)]


def test_pauses_follow_the_kind_of_cut():
    clause = " ".join(["sunrise"] * 25)
    found = read(f"{clause}, {clause}. {clause}!\n\nEnd")
    assert [part.pause_s for part in found] == [0, 0.05, 0.2, 0.6]
    assert [part.text for part in found] == [f"{clause}.", f"{clause}.", f"{clause}!", "End."]
    assert found[0].written == f"{clause},"


@pytest.mark.parametrize("unit", ["Dr. Smith", "$1,049.05", "7:05 p.m.", "www.example.org"])
def test_no_cut_falls_inside_a_number_name_or_address(unit):
    found = read(f"with {unit} then " * 60)
    assert len(found) > 1
    assert sum(part.written.count(unit) for part in found) == 60


def test_passages_have_the_length_that_the_model_speaks_best():
    found = read(" ".join(sentences(400)))
    assert 12 <= mean(speaking_s(part.text) for part in found) <= 15
    assert {part.pause_s for part in found[1:]} == {0.2}


@pytest.mark.parametrize("stop", [".", ""])
def test_an_edit_moves_only_the_cuts_near_it(stop):
    book = sentences(150, stop)
    original = {part.text for part in read(" ".join(book))}
    changed = []
    for at in range(0, 150, 10):
        edited = [*book[:at], f"but this one is new and rather longer{stop}", *book[at + 1 :]]
        changed.append(len({part.text for part in read(" ".join(edited))} - original))
    assert mean(changed) <= 3
    assert max(changed) <= 6 < len(original) / 5


@given(st.lists(st.tuples(FRAGMENTS, st.sampled_from([1, 1, 2, 40, 150])), max_size=12))
def test_splitting_keeps_every_word(runs):
    text = "a" + "".join(fragment * count for fragment, count in runs)
    found = read(text)
    assert_speakable(found)
    assert letters("".join(part.text for part in found)) == letters(text)
    assert letters("".join(part.written for part in found)) == letters(text.replace("[breath]", ""))


@given(st.lists(SIGNS | st.text(st.characters(), max_size=8), max_size=60), st.booleans())
def test_no_text_crashes(parts, normalize):
    text = "".join(parts)
    spoken(text, TextOptions(normalize=normalize))
    assert not re.search(r"<\||\|>", without_markers(text))
    assert_speakable(read(f"word {text}", normalize=normalize))


@given(st.lists(st.sampled_from([*WORDS, "I", "A", "it's", "so,", "St", "etc", "Sat"]), min_size=1))
def test_the_short_cut_changes_nothing(words):
    text = " ".join(words).rstrip(",") + "."
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "is_plain", lambda *_: False)
        expected = read(text), spoken(text, TextOptions())
    assert (read(text), spoken(text, TextOptions())) == expected


@pytest.mark.parametrize(
    "unit", ["x", "9", "1,", "[", "](", "<|a", "<a", "*", "a.", "好", "é", " "]
)
def test_hostile_text_is_looked_at_a_few_times_in_short_stretches(unit, monkeypatch):
    seen, cut = [], clauses.ClauseSplitter._cut
    monkeypatch.setattr(
        clauses.ClauseSplitter, "_cut", lambda self, text: seen.append(len(text)) or cut(self, text)
    )
    text = f"word {unit * 5000} end"
    found = read(text)
    assert_speakable(found)
    assert found[-1].written.endswith("end")
    assert max(seen) <= 400
    assert len(seen) <= len(text) / 10


@pytest.mark.parametrize("text", ["", " \n\t", "...", "？！。", "$ 😀 —", "\ud800", "<|im_end|>"])
def test_nothing_to_speak_is_refused(text):
    with pytest.raises(InputError, match=r"is empty|nothing to speak"):
        read(text)
