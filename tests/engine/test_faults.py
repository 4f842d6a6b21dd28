"""The checks themselves, on real takes with planted faults."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import planting, prose
from vocable import Request
from vocable.engine.faults import Checks, is_misread
from vocable.engine.loops import find_loop, repeats_itself
from vocable.engine.proofreader import heard_otherwise
from vocable.text.duration import speaking_s

FOX = "The quick brown fox jumps over the lazy dog, and then it runs all the way home."


@pytest.fixture(scope="module")
def takes(mini):
    texts = prose.sentences(6)
    requests = [
        Request(t, ("ljspeech", "john")[i % 2], raw=True, seed=i) for i, t in enumerate(texts)
    ]
    segments = [mini._plan(request)[1][0] for request in requests]
    return list(zip(segments, mini.speak_many(requests), strict=True))


def test_ordinary_takes_pass(takes):
    assert [speech.faults for _, speech in takes] == [()] * len(takes)


@pytest.mark.parametrize("kind", planting.FAULTS)
def test_planted_faults_are_caught(takes, kind):
    assert planting.count_caught(kind, takes) >= 48


def speech_like(count, seed=0):
    return np.random.default_rng(seed).choice(6561, count, replace=False).tolist()


@given(st.integers(0, 300), st.integers(1, 150), st.integers(1, 8))
def test_a_loop_is_stopped_where_it_began_however_tokens_arrive(lead, period, burst):
    tokens = speech_like(lead + period)
    tokens += (tokens[-period:] * 200)[:200]
    checks = Checks.of(FOX, Request(FOX), 2000, varies=True)
    stops = (checks.stop_at(tokens[: n + burst], n) for n in range(0, len(tokens), burst))
    slack = 8 if period <= 9 else 0  # so few tokens also count as stuck, which is placed roughly
    assert next(s for s in stops if s is not None) == pytest.approx(lead + period, abs=slack)


def test_a_few_tokens_in_any_order_are_a_loop():
    hush = np.random.default_rng(0).choice([7, 80, 81, 243, 4000], 80).tolist()
    assert find_loop(speech_like(100) + hush, 75, may_repeat=False) == pytest.approx(100, abs=8)


def test_a_pause_is_no_loop():
    assert find_loop(speech_like(80) + [5] * 30 + speech_like(80, 1), 40, False) is None


def test_a_text_that_repeats_itself_may_repeat_its_tokens_but_not_hold_one():
    assert repeats_itself("Row, row, row, row, row, row your boat.")
    assert repeats_itself("我们一起回家吧，我们一起回家吧。")
    assert not repeats_itself(FOX)
    assert find_loop(speech_like(30) * 4, 40, may_repeat=True) is None
    assert find_loop([5] * 60, 40, may_repeat=True) == 1


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        (FOX, 5.2),
        ("今天的天气很好，我们一起去公园散步吧。", 4.1),
        ("오늘은 날씨가 좋아서 공원에 산책하러 갑니다.", 3.6),
        ("きょうはてんきがいいので、さんぽにいきます。", 3.2),
    ],
)
def test_durations_follow_each_scripts_speaking_rate(text, seconds):
    assert speaking_s(text) == pytest.approx(seconds, rel=0.15)


@pytest.mark.parametrize(
    ("heard", "misread"),
    [
        (FOX.upper(), False),
        (FOX.replace("quick", "kwik").replace("all the", "allthe"), False),
        (FOX.replace("over the lazy dog", ""), True),
        (FOX + " runs all the way home", True),
        ("A thick round box dumps under a hazy log, and hen eats buns for a day alone.", True),
        ("", True),
    ],
)
def test_misreading_is_lost_or_changed_words_but_not_spelling(heard, misread):
    assert is_misread(f"[breath]<strong>{FOX}</strong>", heard) == misread


@pytest.mark.parametrize(
    ("language", "text", "heard", "misread"),
    [
        ("en", "Meet me at 5:30.", "Meet me at 5.30.", False),
        ("en", "Meet me at 5:05.", "Meet me at 505.", False),
        ("en", "Room two one four, at 9:15.", "Room 214 at 9.15.", False),
        ("en", "It costs $5.50.", "It costs $5.50.", False),
        ("en", "One thousand nine hundred and ninety.", "1990", False),
        ("en", "Meet me at 5:30.", "Meet me at 9.", True),
        ("en", "Dial one two three four five six.", "Dial 123.", True),
        ("zh", "房间号是三零五。", "房间号是305。", False),
        ("fr", "Il a vingt-cinq ans.", "Il a 25 ans.", False),
        ("fr", "Il a 25 ans.", "Il a vingt-cinq ans.", False),
        ("fr", "Quatre-vingt-dix-sept pour cent.", "97 %", False),
        ("fr", "Il a vingt-cinq ans.", "Il a ans.", True),
        ("fr", "Il a vingt-cinq ans et habite à Paris.", "Il a 25 ans.", True),
        ("fr", "Il en a vingt-cinq dans la grande maison bleue.", "Il en a 25.", True),
        ("fr", "Il habite à Paris.", "Il habite à Paris 1987.", True),
        ("de", "Es war neunzehnhundertsiebenundachtzig.", "Es war 1987.", False),
        ("ko", "사과 스물다섯 개 주세요.", "사과 25개 주세요.", False),
        ("und", "Ему двадцать пять лет.", "Ему 25 лет.", False),
        ("ja", "りんごを二十五個ください。", "リンゴを25個ください。", False),
        (
            "ja",
            "きょうはてんきがいいので、さんぽにいきます。",
            "今日は天気がいいので散歩に行きます",
            False,
        ),
        ("ja", "私は猫が好きです。", "わたしはネコがすきです。", False),
        ("ja", "きょうはてんきがいいので、さんぽにいきます。", "今日は散歩に行きます", True),
    ],
)
def test_numbers_and_kanji_may_be_spelt_otherwise(language, text, heard, misread):
    assert heard_otherwise(text, heard, language) == misread
