"""The checks themselves, on real takes with planted faults."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import planting, prose
from vocable import Request
from vocable.engine.faults import Checks, is_misread
from vocable.engine.loops import find_loop, repeats_itself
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
    assert next(stop for stop in stops if stop is not None) == lead + period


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
