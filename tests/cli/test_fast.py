"""`--fast` and `--flow-steps`, in the library and in each command that speaks."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.listening import SENTENCES, word_error_rate
from tests.support.paths import MINI
from vocable import Engine, InputError, Request
from vocable.engine.local import LocalClient
from vocable.errors import ModelError
from vocable.models.flow import Flow

TEXTS = [one["text"] for one in SENTENCES[:4]]


def test_fast_solves_the_clip_once_in_five_steps_and_is_understood(engine, monkeypatch):
    solved, solve = [], Flow.solve

    def watched(flow, batch, run, stride, *rest):
        solved.extend((stride, u.tokens.chunked, bool(u.keep), bool(u.pasts)) for u in batch)
        return solve(flow, batch, run, stride, *rest)

    monkeypatch.setattr(Flow, "solve", watched)
    with Engine.load("mini", device="cpu", fast=True, warm_up=False) as fast:
        takes = [fast.speak(text, seed=0, retries=0) for text in TEXTS[:2]]
        takes += fast.speak_many(Request(text, seed=0, retries=0) for text in TEXTS[2:])
    usual = engine.speak(TEXTS[0], seed=0, retries=0)
    assert solved == [(5, True, True, False), *[(5, True, False, True)] * 3, (10, *[False] * 3)]
    assert np.array_equal(usual.tokens, takes[0].tokens)
    assert word_error_rate(TEXTS, [take.samples for take in takes]) < 0.15


def test_cached_takes_are_kept_apart_by_the_solver(engine):
    def stamp(**options):
        with Engine.load("mini", device="cpu", warm_up=False, **options) as loaded:
            assert loaded.speak("Hi there.", seed=0).duration_s > 0.3
            return loaded._client.info.stamp

    usual = engine._client.info.stamp
    assert stamp(flow_steps=10) == usual
    assert len({usual, stamp(flow_steps=1), stamp(fast=True, flow_steps=1)}) == 3


@pytest.mark.parametrize(
    "options", [{"flow_steps": 0}, {"flow_steps": 2.5}, {"fast": "no"}], ids=str
)
def test_other_values_are_refused(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        Engine.load("mini", **options)


def test_a_job_keeps_its_solver(cli):
    Path("rows.txt").write_text("Good morning.\n")
    job = "synthesize", "rows.txt", "--output-dir=out", "--model=mini", "--device=cpu"
    assert cli(*job, "--fast").status == cli(*job, "--fast", "--flow-steps=5").status == 0
    assert "--fast was true and is now not given" in cli(*job).err
    assert "--flow-steps was 5 and is now 4" in cli(*job, "--fast", "--flow-steps=4").err


@pytest.mark.parametrize(
    "command",
    [
        ("say", "Hi.", "-o", "a.wav"),
        ("convert", MINI / "prompts/john.wav", "-o", "a.wav"),
        ("bench",),
    ],
    ids=lambda command: command[0],
)
def test_commands_pass_them_on(cli, monkeypatch, command):
    def load(*_, **options):
        raise ModelError(json.dumps([options["fast"], options["flow_steps"]]))

    monkeypatch.setattr(LocalClient, "load", load)
    cli(*command, "--model=mini", "--fast", "--flow-steps=3").assert_failed(1, "[true, 3]")
